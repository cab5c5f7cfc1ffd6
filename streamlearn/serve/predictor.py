"""One saved model, answering JSON records."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamlearn.checkpoint.run import Checkpoint
from streamlearn.fields.decoder import Decoder
from streamlearn.learner.batches import BatchSteps
from streamlearn.records.batch import NO_LABEL
from streamlearn.run import models
from streamlearn.run.options import ModelOptions, RunOptions
from streamlearn.stream import Json, Predictions


class Predictor:
    """For one thread at a time. The checkpoint must hold our perceptron."""

    def __init__(self, saved: Checkpoint, run_options: RunOptions, id_field: str | None) -> None:
        model_options = ModelOptions.restored(saved.options)
        reading = replace(model_options.reading, id=id_field or model_options.reading.id)
        self._decoder = Decoder(reading, saved.fields, training=False)
        self._model, self._run_options = models.build(model_options, saved), run_options
        self._model.learner.serve_from(run_options.threshold or 0.0)
        self.records, self.loaded_at = saved.report.records, time.time()
        # The first record compiles kernels and fills the model's index, which no caller waits for.
        self.answer([b'{"": 1, " ": "a"}'])

    def answer(self, messages: Sequence[bytes]) -> tuple[list[Json], dict[int, str]]:
        """A prediction for each message, and by row the causes of those that mean nothing.

        No answer depends on another message, here or earlier.
        """
        batch, faults = self._decoder.read_apart(messages)
        learner, top, count = self._model.learner, self._run_options.top, len(messages)
        columns = learner.model.line.state.labels if top else 0
        steps = BatchSteps(learner, batch.features, label_columns=columns)
        steps.advance(0, count)
        outcomes, labels = steps.outcomes, learner.labels.values
        figures = outcomes.served, outcomes.probabilities, outcomes.scores, outcomes.by_label
        objects = _objects(Predictions(batch, np.arange(count), labels, *figures, top))
        most = self._run_options.explain
        for row, one in enumerate(objects if most else ()):
            one["reasons"] = self._model.explain_one(batch.record_as_learned(row), most)
        return objects, faults


def _objects(made: Predictions) -> list[Json]:
    """As `json_lines` has them, without a position. Its polars query costs more than a request."""
    labels, objects = [*made.labels, None], list[Json]()
    figures = np.array((made.probabilities, made.scores)).round(6).tolist()
    for served, probability, score in zip(made.served.tolist(), *figures, strict=True):
        one = {"prediction": labels[served], "probability": probability, "score": score}
        if served == NO_LABEL:
            one["probability"] = one["score"] = None
        elif score != score:
            del one["score"]
        objects.append(one)
    if made.batch.ids is not None:
        objects = [{"id": name} | one for name, one in zip(made.batch.ids, objects, strict=True)]
    for one, top in zip(objects, made.tops() if made.top else (), strict=False):
        one["top"] = top
    return objects
