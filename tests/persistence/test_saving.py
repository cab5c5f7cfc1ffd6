"""`save` on the library's models. One run in Python over all the records is the oracle."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from river import preprocessing

import streamlearn
from streamlearn import Monitor, Perceptron
from tests import kafka_support as kafka
from tests.cli_support import encoded, noisy_records, on, refused, run, without, write_lines

AS_COMMANDS = {"standardize": True, "average": True, "curves": True, "balance": True}
KINDS = [
    {},
    AS_COMMANDS,
    {"standardize": True},
    {"average": True, "learning_rate": 0.25},
    {"curves": True, "seed": -3},
    {"standardize": True, "margin": 0.5, "hidden": 8, "max_features": 5},
]


def table(count=600):
    """Its label is rare, one of its categories seldom repeats, and another looks like numbers."""
    frame, rng = pd.DataFrame(noisy_records(count)), np.random.default_rng(0)
    frame["label"] = rng.normal(size=count)  # a feature
    frame["shop"] = [f"s{number}" for number in rng.permutation(count) % (count - 50)]
    frame["plan"] = pd.Categorical(rng.integers(1, 4, count))
    frame["when"] = pd.date_range("2024-05-01", periods=count, freq="7h")
    frame["user"] = [{"tags": list("a1b2"[at % 3 :]), "age": at % 9} for at in range(count)]
    frame.loc[::7, "b"] = np.nan
    return frame, (frame["a"] + (frame["plan"] == 2) > 1.8).to_numpy()


def messages(frame, labels):
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("datetime"), str))
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return [row | {"Churn": label} for row, label in zip(rows, labels, strict=True)]


def assert_same_model(model, other, frame):
    assert (model.weights, model.intercept) == (other.weights, other.intercept)
    assert np.array_equal(model.predict_proba_many(frame), other.predict_proba_many(frame))


@pytest.mark.parametrize("wrap", [lambda model: model, Monitor])
@pytest.mark.parametrize("kind", KINDS)
def test_saving_and_loading_changes_no_later_result(kind, wrap):
    (frame, labels), model = table(), wrap(Perceptron(**kind))
    model.learn_many(frame[:300], labels[:300])
    model.save("model.ckpt")
    loaded = streamlearn.load(Path("model.ckpt"))
    assert type(loaded) is type(model) and repr(loaded) == repr(model)
    for one in model, loaded:
        one.learn_many(frame[300:], labels[300:])
    assert_same_model(loaded, model, frame)
    assert wrap is not Monitor or loaded.report() == model.report()


def seeded(kind, frame, labels, *options, spelled=None):
    """The model of a replay that goes on from Python, and that of one run."""
    model, whole = Perceptron(**kind), Perceptron(**kind)
    model.learn_many(frame[:300], labels[:300])
    model.save("seed.ckpt")
    whole.learn_many(frame, labels)
    records = messages(frame, spelled or np.asarray(labels).tolist())
    unlabelled = write_lines("all.jsonl", [without(record, "Churn") for record in records])
    lines = run("predict seed.ckpt", unlabelled).lines
    assert [line["prediction"] for line in lines] == list(model.predict_many(frame))
    for stop in 450, 600:  # the second resumes
        write_lines("rest.jsonl", records[300:stop])
        run("replay rest.jsonl --init-from seed.ckpt --checkpoint on.ckpt --label Churn", *options)
    return streamlearn.load("on.ckpt"), whole


@pytest.mark.parametrize("kind", KINDS)
def test_a_replay_goes_on_as_python_would(kind):
    frame, labels = table()
    if "max_features" in kind:  # hashed categories have no names, which would show them as such
        frame = frame.drop(columns=["plan", "shop", "user"])
    assert_same_model(*seeded(kind, frame, labels), frame)


@pytest.mark.parametrize(
    "spell",
    [
        lambda y: y.astype(np.int8),
        lambda y: y.astype(np.float32),
        lambda y: y.astype(int).astype(str),
        lambda y: pd.Series(y).map({True: "Yes", False: "No"}).astype("category"),
        lambda y: np.where(y, "7", np.resize(["3", "other"], len(y))),
    ],
)
def test_labels_of_any_type_meet_those_of_records(spell):
    frame, labels = table()
    assert_same_model(*seeded(AS_COMMANDS, frame, spell(labels)), frame)


def test_numbered_columns_meet_the_fields_of_records():
    frame, labels = table()
    frame.columns = np.arange(frame.shape[1])
    assert_same_model(*seeded(AS_COMMANDS | {"hidden": 4}, frame, labels), frame)
    assert "2=x" in run("inspect on.ckpt").lines[0]["weights"]


def test_a_table_is_matched_to_the_fields_or_refused():
    frame, labels = table(200)
    frame = frame[["a", "b", "town"]]

    def predictions(names):
        frame.set_axis(names, axis=1).to_csv("new.csv", index=False)
        return [line["prediction"] for line in run("predict seed.ckpt new.csv").lines]

    for trained, written in (["a", "b", "town"], ["A", "b", "TOWN"]), (range(3), range(3)):
        model = Perceptron(**AS_COMMANDS)
        model.learn_many(own := frame.set_axis(trained, axis=1), labels)
        model.save("seed.ckpt")
        assert predictions(written) == list(model.predict_many(own))
        frame.set_axis(list("xyz"), axis=1).to_csv("other.csv", index=False)
        assert "lacks" in refused("predict seed.ckpt other.csv")
    frame.to_csv("bare.csv", index=False, header=False)
    assert "count from 0" in refused("replay bare.csv --label 3 --init-from seed.ckpt")


def test_positive_may_stand_for_true_and_contradictions_are_refused():
    frame, labels = table()
    spelled = np.where(labels, "left", "stayed").tolist()
    assert_same_model(*seeded({}, frame, labels, "--positive left", spelled=spelled), frame)
    replay = "replay rest.jsonl --label Churn --init-from"
    assert "--hidden" in refused(replay, "seed.ckpt --hidden 4")
    assert "--init-from" in refused("replay rest.jsonl --checkpoint seed.ckpt")
    model = Perceptron()
    model.learn_many(frame, spelled)
    model.save("named.ckpt")
    assert "without --positive" in refused(replay, "named.ckpt --positive left")


@pytest.mark.parametrize("group", [False, True])
def test_a_daemon_goes_on_from_pandas(broker, new_topic, group):
    (frame, labels), topic = table(), new_topic()
    model, whole = Monitor(Perceptron(0.5, **AS_COMMANDS)), Perceptron(0.5, **AS_COMMANDS)
    model.learn_many(frame[:300], labels[:300])
    model.save("seed.ckpt")
    whole.learn_many(frame, labels)
    kafka.produce(broker, topic, encoded(messages(frame, labels.tolist())[300:]))
    where = f"--group {topic}" if group else "--checkpoint on.ckpt"
    run("consume --until-end --label Churn --init-from seed.ckpt", on(broker, topic), where)
    if group:
        run("inspect --save on.ckpt", where, "--bootstrap-server", broker.address)
    assert_same_model(streamlearn.load("on.ckpt"), whole, frame)


@pytest.mark.parametrize(
    ("model", "x", "y", "cause"),
    [
        (Monitor(preprocessing.StandardScaler() | Perceptron()), {"a": 1}, 1, "standardize=True"),
        (Perceptron(), {"a": 1}, (1, 2), r"label \(1, 2\)"),
        (Perceptron(), {("a", "b"): 1}, True, r"field \('a', 'b'\)"),
        (Perceptron(), {0: 1, "1": 1}, True, "all alike"),
    ],
)
def test_what_a_checkpoint_cannot_hold_is_refused(model, x, y, cause):
    model.learn_one(x, y)
    with pytest.raises(ValueError, match=cause):
        model.save("model.ckpt")
    assert not Path("model.ckpt").exists()


def test_a_monitor_passes_on_weights_and_explanations():
    model, x = Monitor(Perceptron()), {"links": 3}
    model.learn_one(x, True)
    assert (model.weights, model.intercept) == ({"links": 3.0}, 1.0)
    model.learn_many(*table(100))
    assert model.explain_one(x, 1) == model.model.explain_one(x)[:1] != []
    assert model.debug_one(x, decimals=1) == model.model.debug_one(x, 1)
