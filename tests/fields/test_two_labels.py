import pickle

import pytest
from river import linear_model, preprocessing

from streamlearn.errors import BadRecord
from streamlearn.run.two_labels import with_own_labels


def test_a_third_label_is_refused_before_any_step_learns():
    model = with_own_labels(preprocessing.StandardScaler() | linear_model.LogisticRegression())
    model = pickle.loads(pickle.dumps(model))
    model.learn_one({"x": 1.0}, "cat")
    model.learn_one({"x": 3.0}, "dog")
    with pytest.raises(BadRecord, match="--positive"):
        model.learn_one({"x": 100.0}, "dgo")
    assert model["StandardScaler"].means == {"x": 2.0}
    assert model.predict_one({"x": 9.0}) == "dog"
