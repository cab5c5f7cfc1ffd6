"""One stream's learning: chunks in, events and predictions out, and all that a checkpoint holds."""

import heapq
import logging
import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from itertools import chain

from streamlearn.errors import StreamlearnError, quoted
from streamlearn.fields.decoder import Chunk, Decoder
from streamlearn.formats.origins import reject_at
from streamlearn.monitor.classifier import Monitor
from streamlearn.monitor.verdict import CONVERGED, CYCLING, LEARNING
from streamlearn.records.batch import Batch, Label, Reject
from streamlearn.records.labels import label_text
from streamlearn.run import models
from streamlearn.run.late_labels import LateLabels
from streamlearn.run.options import Conduct, Recipe
from streamlearn.run.rejects import Rejects
from streamlearn.run.rivals import Rival
from streamlearn.run.teaching import Classroom, OneByOne
from streamlearn.run.usable import FeatureSearch, why_unusable
from streamlearn.stream import Json, Messages, Sink

log = logging.getLogger(__name__)


def next_report(records: int, every: int | None) -> int:
    """By default every 100 records, growing tenfold with the run, up to 100,000."""
    every = every or min(max(10 ** (len(str(records)) - 2), 100), 100_000)
    return int((records // every + 1) * every)


def _knows_expired_label(saved: Json, text: str | None, label: Label) -> bool:
    if label_text(label) in saved["report"].get("labels", ()):
        return True
    # A model that was carried on with --init-from has learned more than its report shows.
    late = saved.get("late_labels") or {}
    return bool(late.get("answering")) and saved["recipe"]["expired_label"] == text


class Session:
    """Resumes from `saved`; or, with `model_only`, takes just its model and how it read fields."""

    def __init__(
        self,
        recipe: Recipe,
        conduct: Conduct,
        sinks: Sequence[Sink],
        saved: Json | None = None,
        *,
        model_only: bool = False,
    ) -> None:
        self.recipe, self.conduct, self.sinks = recipe, conduct, sinks
        self.decoder = Decoder(
            recipe.reading, saved and saved["decoder"], training=conduct.learning
        )
        self.monitor = Monitor(models.build(recipe, saved and saved["model"]), recipe.window)
        self.watch = self.monitor.watch
        resumed = {} if model_only or not saved else saved
        if resumed:
            self.watch.labels.reset(resumed["labels"])
            self.watch.load(resumed["watch"])
        elif conduct.learning:
            self._freeze_scaler(False)
        self.watch.verdict.by_pass = conduct.epochs is not None
        self.rejects = Rejects(sinks, conduct.strict, resumed.get("rejected", 0))
        self.rows = 0
        """Good records that this process has taken, labelled or not."""
        self._repeated: int = resumed.get("repeated", 0)
        """The records of a file that an earlier pass has read, and whose rejects it has named."""
        self._pass_ended: bool = resumed.get("pass_ended", False)
        self._search = FeatureSearch(**resumed.get("feature_search", {"found": bool(resumed)}))
        self._said_hashing = self._said_no_id = False
        self._late_labels = None
        if recipe.late_labels:
            text = recipe.expired_label
            expired = None if text is None else self.decoder.label_value(text)
            if expired is not None:  # or a record that spells it otherwise would be another label
                self.decoder.labels.adopt(expired)
            saved_late = resumed.get("late_labels")
            self._late_labels = LateLabels(recipe.late_max, recipe.late_age, expired, saved_late)
            if saved and _knows_expired_label(saved, text, expired):
                self._late_labels.answering = True
        self._rivals = [Rival(name, recipe.window) for name in conduct.compare]
        if self._rivals and saved:
            log.info("The --compare models are not saved, so they start afresh.")
        self._reported = self._counts()

    def _totals(self) -> dict[str, int]:
        """The report's counts that only rise."""
        tally, late = self.watch.tally, self._late_labels.counts() if self._late_labels else {}
        late.pop("waiting", None)
        counts = {"records": tally.records, "updates": tally.updates}
        return counts | {"unlabelled": tally.unlabelled, "rejected": self.rejects.count} | late

    def _counts(self) -> tuple[object, ...]:
        waiting = self._late_labels and self._late_labels.counts()
        return self.records, self.watch.tally.unlabelled, self.rejects.count, waiting

    @property
    def records(self) -> int:
        return self.watch.tally.records

    @property
    def featureless(self) -> bool:
        """No record has had a usable feature, since the start or since a field was left out."""
        return not self._search.found

    def state(self) -> Json:
        """Valid between chunks."""
        report = self.report()
        report.pop("compare", None)
        return {
            "recipe": self.recipe.to_json(),
            "decoder": self.decoder.state(),
            "model": models.state(self.recipe, self.monitor.model),
            "labels": list(self.watch.labels.values),
            "watch": self.watch.state(),
            "rejected": self.rejects.count,
            "repeated": self._repeated,
            "pass_ended": self._pass_ended,
            "feature_search": asdict(self._search),
            "late_labels": self._late_labels and self._late_labels.state(),
            "report": report,
        }

    def report(self) -> Json:
        report = self.watch.report()
        report |= {"labels": models.by_text(report["labels"]), "rejected": self.rejects.count}
        if self.featureless and self.records:
            # Records without features contradict each other, which says nothing of the data.
            message = f"There is no verdict: {self.why_nothing()}."
            report |= {"state": LEARNING, "message": message, "witness": None, "period": None}
            report["margin_bound"] = None
        if self._rivals:
            report["compare"] = {rival.name: rival.rolling_accuracy for rival in self._rivals}
        if self._late_labels:
            report["late_labels"] = self._late_labels.counts()
        return report

    def emit(self, event: Json) -> None:
        for sink in self.sinks:
            sink.event(event)

    def emit_report(self, only_news: bool = False) -> None:
        reported, self._reported = self._reported, self._counts()
        if only_news and reported == self._reported:
            return
        report = self.report()
        del report["witness"], report["period"]  # long, and the state event has them
        self.emit({"event": "report"} | report)

    def take(self, *chunks: Chunk) -> None:
        """Late labels meet the chunks of different partitions in time order, as a live run does."""
        steps, before = map(self._steps, chunks), self._totals()
        for _ in heapq.merge(*steps) if self._late_labels else chain.from_iterable(steps):
            pass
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
            counts = {"epoch": watch.passes, "epoch_updates": watch.tally.updates - updates}
            self.emit({"event": "epoch"} | counts | self.report())
        return watch.verdict.state in (CONVERGED, CYCLING)

    def why_nothing(self) -> str:
        if self.featureless and self.records:
            return why_unusable(self.decoder.left_out())
        if self.rows and self.rejects.count >= self.rows and self.recipe.model:
            return f"{self.recipe.model} could take none of the records, for the causes above"
        return self.decoder.why_nothing()

    def repeat_input(self, records: int) -> None:
        """Another pass begins, over a file of this many records."""
        self._heed(self.decoder.end_pass())
        self._repeated, self._pass_ended = records, False
        self._freeze_scaler(True)
        self.watch.verdict.pass_began = [self.records, self.watch.tally.updates]

    def _freeze_scaler(self, frozen: bool) -> None:
        """Moving with a sorted file, it would give the labels away and so fake a clean pass."""
        if self.watch.learner:
            self.watch.learner.model.frozen = frozen

    def _heed(self, batch: Batch) -> None:
        for notice in batch.notices:
            log.info("%s", notice)
        for field in batch.left_out:
            self.watch.forget(field)
            self._search = FeatureSearch()
        if self._late_labels and not self._said_no_id and None in (batch.ids or ()):
            self._said_no_id = True
            log.warning(
                "Some records lack %s, so no late label can find them. Check --id.",
                quoted(self.recipe.reading.id),
            )

    def _steps(self, chunk: Chunk) -> Iterator[float]:
        """Learns a chunk. Before each row that is taught singly, it pauses and yields its time."""
        for batch in self.decoder.decode(chunk):
            self._heed(batch)
            yield from self._batch_steps(batch, chunk)
            self._mention_hashing()

    def _batch_steps(self, batch: Batch, chunk: Chunk) -> Iterator[float]:
        horizon = chunk.horizon if isinstance(chunk, Messages) else math.inf
        wanting = [sink for sink in self.sinks if sink.wants_predictions]
        own_model = self.recipe.model is not None
        reject = partial(self._reject_at, chunk)
        room = Classroom(
            self.monitor, self._rivals, self._late_labels, own_model, bool(wanting), reject
        )
        teaching = room.begin(batch, horizon)
        rejects = list(reversed(batch.rejects))
        end = rejects[-1].row if rejects and self.conduct.strict else len(batch)
        start = 0
        try:
            while start < end:
                singly = isinstance(teaching, OneByOne)
                if singly:
                    yield -math.inf if batch.times is None else min(horizon, batch.times[start])
                due = next_report(self.records, self.conduct.every)
                stop = min(end, start + due - self.records) if self.conduct.learning else end
                stop = start + 1 if singly else stop
                if self.featureless:
                    out = self.decoder.left_out() if self._repeated else batch.withheld
                    stop = self._search.look(batch, start, stop, out)
                while rejects and rejects[-1].row < stop:
                    self._reject(rejects.pop())
                teaching.advance(start, stop)
                self._emit_findings()
                if self.records >= due:
                    self.emit_report()
                start = stop
        finally:
            predictions = teaching.finish()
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

    def _reject_at(self, chunk: Chunk, offset: int, cause: str) -> None:
        self._reject(reject_at(chunk, bisect_left(chunk.offsets, offset), cause))

    def _mention_hashing(self) -> None:
        learner = self.watch.learner
        if learner and learner.model.hashing and not self._said_hashing:
            self._said_hashing = True
            log.info(
                "The model has reached its limit of %s features, so new ones are hashed into "
                "shared weights. --max-features sets the limit.",
                f"{learner.model.limit - 1 - learner.model.hidden:,}",
            )
