"""One stream's learning: chunks in, events and predictions out, and all that a checkpoint holds."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import convert

from streamlearn.checkpoint.run import Checkpoint, SavedOptions, SavedProgress, SavedReport
from streamlearn.errors import StreamlearnError, WrongCall, quoted
from streamlearn.fields.decoder import Chunk, Decoder
from streamlearn.formats.origins import reject_at
from streamlearn.monitor.classifier import Monitor
from streamlearn.monitor.verdict import CONVERGED, CYCLING, LEARNING
from streamlearn.records.batch import Batch, Reject
from streamlearn.records.labels import label_text
from streamlearn.run import models
from streamlearn.run.compared import Compared
from streamlearn.run.late_labels import LateLabels
from streamlearn.run.options import ModelOptions, RunOptions
from streamlearn.run.rejects import Rejects
from streamlearn.run.scaling_notices import ScalingNotices
from streamlearn.run.training import OneByOne, Training
from streamlearn.run.usable import FeatureSearch, why_unusable
from streamlearn.stream import Json, Messages, Sink, merged

log = logging.getLogger(__name__)


def next_report(records: int, every: int | None) -> int:
    """By default every 100 records, growing tenfold with the run, up to 100,000."""
    every = every or min(max(10 ** (len(str(records)) - 2), 100), 100_000)
    return int((records // every + 1) * every)


def report_event(report: Json) -> Json:
    """Without the fields that are long, and told elsewhere."""
    event = {"event": "report"} | report
    del event["witness"], event["period"], event["suspects"]
    return event


class Session:
    """Resumes from `saved`; or, with `model_only`, takes just its model and how it read fields."""

    def __init__(
        self,
        model_options: ModelOptions,
        run_options: RunOptions,
        sinks: Sequence[Sink],
        saved: Checkpoint | None = None,
        *,
        model_only: bool = False,
    ) -> None:
        self.model_options, self.run_options, self.sinks = model_options, run_options, sinks
        if run_options.explain and model_options.model:
            raise WrongCall("--explain gives our perceptron's reasons, which --model replaces.")
        fields = saved.fields if saved else None
        self.decoder = Decoder(model_options.reading, fields, training=run_options.learning)
        if model_only:
            self.decoder.reopen()
        self.monitor = Monitor(models.build(model_options, saved), model_options.window)
        self.watch = self.monitor.watch
        if run_options.threshold and not model_options.model:
            self.monitor.model.learner.serve_from(run_options.threshold)
        self._scaling = ScalingNotices()
        self.rows = 0
        """Good records that this process has taken, labelled or not."""
        self._repeated = 0
        """The records of a file that an earlier pass has read, and whose rejects it has named."""
        self._pass_ended = self._said_hashing = self._said_threshold = self._said_no_id = False
        self._search = FeatureSearch()
        self._late_labels = self._new_late_labels(saved) if model_options.late_labels else None
        resumed = None if model_only else saved
        if resumed and resumed.progress:
            self._resume(resumed.progress)
        self.watch.verdict.by_pass = run_options.epochs is not None
        self.rejects = Rejects(sinks, run_options.strict, resumed.report.rejected if resumed else 0)
        self._compared = [Compared(name, model_options.window) for name in run_options.compare]
        if self._compared and saved:
            log.info("The --compare models are not saved, so they start afresh.")
        self._reported = self._counts()

    def _new_late_labels(self, saved: Checkpoint | None) -> LateLabels:
        text = self.model_options.expired_label
        expired = None if text is None else self.decoder.label_value(text)
        late = LateLabels(self.model_options.late_max, self.model_options.late_age, expired)
        if expired is not None:  # or a record that spells it otherwise would be another label
            self.decoder.labels.adopt(expired)
        if saved:
            # A model that was carried on with --init-from has learned more than its report shows.
            earlier = saved.progress and saved.progress.late_labels
            late.answering |= label_text(expired) in saved.report.labels
            late.answering |= bool(
                earlier and earlier.answering and saved.options.expired_label == text
            )
        return late

    def _resume(self, progress: SavedProgress) -> None:
        self.watch.load(progress.watch)
        self._repeated, self._pass_ended = progress.repeated, progress.pass_ended
        self._search = FeatureSearch(progress.feature_found, progress.last_stray)
        self.watch.left_out = tuple(sorted(self.decoder.left_out())) if self._repeated else ()
        if self._late_labels and progress.late_labels:
            self._late_labels.load(progress.late_labels)

    def _totals(self) -> dict[str, int]:
        """The report's counts that only rise."""
        tally = self.watch.tally.state
        late = self._late_labels.counts() if self._late_labels else {}
        late.pop("waiting", None)
        counts = {"records": tally.records, "updates": tally.updates}
        return counts | {"unlabelled": tally.unlabelled, "rejected": self.rejects.count} | late

    def _counts(self) -> tuple[object, ...]:
        waiting = self._late_labels and self._late_labels.counts()
        return self.records, self.watch.tally.state.unlabelled, self.rejects.count, waiting

    @property
    def records(self) -> int:
        return self.watch.records

    @property
    def featureless(self) -> bool:
        """No record has had a usable feature, since the start or since a field was left out."""
        return not self._search.found

    def saved(self) -> Checkpoint:
        """All but the position and the outputs. It holds only until the next chunk is taken."""
        report = self.report()
        report.pop("compare", None)
        report.pop("compared", None)
        late, search = self._late_labels.saved() if self._late_labels else None, self._search
        progress = SavedProgress(
            self.watch.saved(),
            self._repeated,
            self._pass_ended,
            search.found,
            search.last_stray,
            late,
        )
        learner, pickled = models.saved(self.model_options, self.monitor.model)
        options, fields = SavedOptions(**self.model_options.flat()), self.decoder.state()
        return Checkpoint(options, fields, learner, pickled, convert(report, SavedReport), progress)

    def report(self) -> Json:
        report = self.watch.report()
        report |= {"labels": models.by_text(report["labels"]), "rejected": self.rejects.count}
        if self.featureless and self.records:
            # Records without features contradict each other, which says nothing of the data.
            message = f"There is no verdict: {self.why_nothing()}."
            report |= {"state": LEARNING, "message": message, "witness": None, "period": None}
            report["margin_bound"] = None
        if self._compared:
            compared = report["compared"] = {
                other.name: other.figures() for other in self._compared
            }
            report["compare"] = {name: own["rolling_accuracy"] for name, own in compared.items()}
        if self._late_labels:
            report["late_labels"] = self._late_labels.counts()
        return report

    def emit(self, event: Json) -> None:
        for sink in self.sinks:
            sink.event(event)

    def emit_report(self, only_news: bool = False) -> None:
        reported, self._reported = self._reported, self._counts()
        if not only_news or reported != self._reported:
            self.emit(report_event(self.report()))

    def take(self, *chunks: Chunk) -> None:
        """Learn these. Those of several partitions are met in time order, as in a live run."""
        before = self._totals()
        if len(messages := [c for c in chunks if isinstance(c, Messages)]) > 1:
            chunks = (merged(messages),)
        for chunk in chunks:
            for batch in self.decoder.decode(chunk):
                self._apply_changes(batch)
                self._take_batch(batch, chunk)
                self._mention_hashing()
                self._mention_threshold()
        counts = {name: total - before[name] for name, total in self._totals().items()}
        for sink in self.sinks:
            sink.counted(counts)

    def end_pass(self) -> bool:
        """Close a pass over the file, and tell if its verdict is final.

        What is added to the file after a pass has ended is no pass, and leaves the verdict open.
        """
        watch = self.watch
        records, updates = watch.verdict.pass_began
        if self._pass_ended and self.records > records:
            return False
        if not self._pass_ended:
            if self.records == records and watch.passes:
                raise StreamlearnError(
                    "A further pass found no labelled record, so the file has changed. "
                    "Put it back, or start over with --fresh."
                )
            self._pass_ended = True
            watch.end_pass()
            self._emit_findings()
            counts = {"epoch": watch.passes, "epoch_updates": watch.tally.state.updates - updates}
            self.emit({"event": "epoch"} | counts | self.report())
        return watch.verdict.state in (CONVERGED, CYCLING)

    def mention_fields(self) -> None:
        """At the input's end, log what is still to be said about its fields."""
        for notice in self.decoder.finish():
            log.info("%s", notice)

    def why_nothing(self) -> str:
        if self.featureless and self.records:
            return why_unusable(self.decoder.left_out())
        if self.rows and self.rejects.count >= self.rows and self.model_options.model:
            return (
                f"{self.model_options.model} could take none of the records, for the causes above"
            )
        return self.decoder.why_nothing()

    def repeat_input(self, records: int) -> None:
        """Another pass begins, over a file of this many records."""
        self._apply_changes(self.decoder.end_pass(records))
        self._repeated, self._pass_ended = records, False
        self.watch.left_out = tuple(sorted(self.decoder.left_out()))
        self.watch.begin_pass()

    def _apply_changes(self, batch: Batch) -> None:
        for notice in batch.notices:
            log.info("%s", notice)
        for field in batch.left_out:
            if self.watch.learner:
                self.watch.learner.forget(field)
            self.watch.collect_anew()
            self._search = FeatureSearch()
        if self._late_labels and not self._said_no_id and None in (batch.ids or ()):
            self._said_no_id = True
            log.warning(
                "Some records lack %s, so no late label can find them. Check --id.",
                quoted(self.model_options.reading.id),
            )

    def _take_batch(self, batch: Batch, chunk: Chunk) -> None:
        horizon = chunk.horizon if isinstance(chunk, Messages) else math.inf
        wanting = [sink for sink in self.sinks if sink.wants_predictions]
        own_model = self.model_options.model is not None
        reject = partial(self._reject_at, chunk)
        training = Training(
            self.monitor,
            self._compared,
            self._late_labels,
            own_model,
            self.run_options if wanting else replace(self.run_options, top=0, explain=0),
            bool(wanting),
            reject,
            self._scaling,
        )
        steps = training.begin(batch, horizon)
        rejects = list(reversed(batch.rejects))
        end = rejects[-1].row if rejects and self.run_options.strict else len(batch)
        repeats = int(batch.offsets.searchsorted(self._repeated, "right")) if self._repeated else 0
        start = 0
        try:
            while start < end:
                due = next_report(self.records, self.run_options.every)
                stop = min(end, start + due - self.records) if self.run_options.learning else end
                stop = start + 1 if isinstance(steps, OneByOne) else stop
                if self.run_options.learning:
                    self.watch.repeat(start < repeats)
                    stop = min(stop, repeats) if start < repeats else stop
                if self.featureless:
                    out = self.decoder.left_out() if self._repeated else batch.withheld
                    stop = self._search.look(batch, start, stop, out)
                while rejects and rejects[-1].row < stop:
                    self._reject(rejects.pop())
                steps.advance(start, stop)
                self._emit_findings()
                if self.records >= due:
                    self.emit_report()
                start = stop
        finally:
            predictions = steps.finish()
        self.rows += end
        if predictions and len(predictions.served):
            for sink in wanting:
                sink.predictions(predictions)
        while rejects:
            self._reject(rejects.pop())

    def _emit_findings(self) -> None:
        while self.watch.events and not self.featureless:
            self.emit(self.watch.events.popleft())

    def _reject(self, reject: Reject) -> None:
        if reject.position.get("record", math.inf) > self._repeated:
            self.rejects.add(reject)

    def _reject_at(self, chunk: Chunk, batch: Batch, row: int, cause: str) -> None:
        here = np.equal(chunk.offsets, batch.offsets[row])
        if isinstance(chunk, Messages):
            here &= chunk.partitions == batch.partitions[row]
        self._reject(reject_at(chunk, int(here.argmax()), cause))

    def _mention_threshold(self) -> None:
        labels = self.watch.labels.values
        if self.run_options.threshold and len(labels) > 2 and not self._said_threshold:
            self._said_threshold = True
            log.warning(
                "There are more than two labels. --threshold holds for %s, and only while those "
                "after the first two are rare strays. --positive makes two labels of any number.",
                quoted(labels[1]),
            )

    def _mention_hashing(self) -> None:
        learner = self.watch.learner
        if learner and learner.model.index.state.hashing and not self._said_hashing:
            self._said_hashing = True
            log.info(
                "The model has reached its limit of %s features, so new ones are hashed into "
                "shared weights. %s",
                f"{learner.feature_limit:,}",
                "--max-features sets the limit."
                if learner.feature_limit >= self.model_options.max_features
                else f"More labels lower the limit, and there are {len(learner.labels.values):,}.",
            )
