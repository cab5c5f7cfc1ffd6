"""Chunks in, batches out: what a record means, whichever way it came."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from streamlearn.checkpoint.fields import SavedDecoder
from streamlearn.errors import listed, quoted
from streamlearn.fields.chunk_reader import Read
from streamlearn.fields.codes import leading_zeros
from streamlearn.fields.contents import Contents
from streamlearn.fields.familiarity import Familiarity
from streamlearn.fields.labels import Labels
from streamlearn.fields.matching import Matching
from streamlearn.fields.repeats import Change
from streamlearn.fields.state import State
from streamlearn.fields.survey import SURVEYED_RECORDS, Survey
from streamlearn.fields.terms import Terms
from streamlearn.fields.times import read_times
from streamlearn.fields.timestamps import split_timestamps
from streamlearn.fields.weights import read_weights
from streamlearn.formats.cells import NO_INTS, Cells, Unread
from streamlearn.formats.chunks import Chunk, Table
from streamlearn.formats.dialect import Dialect
from streamlearn.formats.origins import rejects_of
from streamlearn.jit import Ints
from streamlearn.records.batch import NO_LABEL, NO_PARTITION, Batch, Label, describe
from streamlearn.records.options import Reading
from streamlearn.stream import Messages, Unreadable

__all__ = ["Chunk", "Decoder", "trained_dialect"]

_MOST_CHANGE_NOTICES = 20
_DELETE = Unreadable.because("it is a delete, which holds no record")


def trained_dialect(state: SavedDecoder) -> Dialect:
    """How the input of a saved decoder was laid out, or would be as CSV."""
    saved = State.restore(state)
    dialect = saved.dialect or Dialect(",", [], True, False, [])
    return replace(dialect, names=saved.columns or list(saved.survey.profiles))


class Decoder:
    """Turns chunks into batches, the same wherever the chunks end.

    With `training=False`, fields are read as the saved state says, and labels are ignored.
    """

    def __init__(
        self, reading: Reading, state: SavedDecoder | None = None, *, training: bool = True
    ):
        self._fields = Matching(reading, State.restore(state) if state else None, training)
        self._state, self._training = self._fields.state, training
        self._good = self._rejected = 0
        self._is_repeat = bool(self._state.repeated)
        """Whether an earlier pass has counted the latest record."""
        self._first_reject = ""
        self._notices: list[str] = []
        """For the next batch."""
        needed = [] if training else self._fields.needed()
        timestamps = () if training else self._state.timestamps or ()
        self._familiar = Familiarity(self._state.survey.profiles, needed, timestamps)

    @property
    def labels(self) -> Labels:
        return self._fields.labels

    def read_apart(self, messages: Sequence[bytes]) -> tuple[Batch, dict[int, str]]:
        """Each JSON record as if it were the only one, without its label. No state changes.

        The batch has a row for every message. The causes say, by row, which must not be used.
        """
        chunk, envelopes = (
            Messages(NO_PARTITION, range(len(messages)), messages),
            self._state.envelopes,
        )
        chunk = replace(envelopes).open(chunk, self._state.reading.root, root_needed=False)
        if len(chunk.values) < len(messages):
            records = dict(zip(chunk.offsets, chunk.values, strict=True))
            chunk.values = [records.get(row, _DELETE) for row in range(len(messages))]
        read, out = self.read(chunk, slice(None)), self.left_out()
        if read.timestamps:
            orders = dict(self._state.timestamps or {})
            read.cells, _ = split_timestamps(read.cells, read.timestamps, orders, Survey(), True)
        cells, (contents, unusable) = read.cells, read.contents
        for row, name, cause in unusable:
            if name not in out:
                cells.faults.setdefault(row, cause)
        batch = _batch_of(contents.without(out), np.full(len(messages), NO_LABEL), ())
        batch.ids = cells.ids
        return batch, cells.faults

    def decode(self, chunk: Chunk) -> Iterator[Batch]:
        """At least one batch. The state is whole only when all have been taken."""
        if not isinstance(chunk, Table):
            root = self._state.reading.root
            chunk = self._state.envelopes.open(chunk, root, root_needed=self._training)
        self._notices += self._fields.meet(chunk)
        survey, count, zeros = self._state.survey, len(chunk.offsets), {}
        if self._training and survey.records < SURVEYED_RECORDS:
            looked = survey.records + self._rejected
            zeros = leading_zeros(chunk, self._fields.names, 2 * SURVEYED_RECORDS - looked)
        start = 0
        # A record that may show a field to be codes is read alone, since the next may read anew.
        for row, values in zeros.items():
            if any(map(self._fields.may_be_code, values)):
                yield from self._batches(chunk, range(start, row))  # which may rule that out
                codes = {name: values[name] for name in filter(self._fields.may_be_code, values)}
                yield from self._try_as_codes(chunk, row, codes)
                start = row + 1
        yield from self._batches(chunk, range(start, count + 1))

    def state(self) -> SavedDecoder:
        return self._state.saved()

    def left_out(self) -> set[str]:
        """The fields that are left out now, because their values do not repeat."""
        return self._fields.repeats.left_out()

    def end_pass(self, records: int) -> Batch:
        """Judge the fields by a file of this many records, which are not counted a second time.

        Records that are added to the file are counted, and may bring a field back.
        """
        changes, self._state.repeated = self._fields.repeats.judge(), records
        self._is_repeat = True
        self.labels.end_pass()
        terms = Terms(Unread.of([]), self._fields.roles)
        nothing = Contents([], np.empty((0, 0)), terms, NO_INTS, NO_INTS, np.zeros(0))
        self._notices += self._report()
        return self._batch(nothing, NO_INTS, changes)

    def reopen(self) -> None:
        """The input is another one, so no earlier pass has counted any of its records."""
        self._state.repeated, self._is_repeat = 0, False

    def finish(self) -> list[str]:
        """The notices still owed at the end. Raises if `predict` was given a changed field."""
        notices = self._fields.owed()
        if self._training:
            return self._report() + notices + self.labels.owed()
        if self._familiar.unseen and self._good and self._fields.header is None:
            absent = listed(sorted(self._familiar.unseen))
            notices += [f"No record had {absent}, which the model was trained on; check the names."]
        return notices + self._familiar.check()

    def notes(self) -> list[str]:
        """What a summary must say for its figures not to mislead: which labels were not learned."""
        return self.labels.notes() if self._training else []

    def why_nothing(self) -> str:
        """Why no record was learned."""
        if not self._good:
            if self._rejected:
                return f"all {self._rejected:,} records were rejected, first {self._first_reject}"
            return "the input holds no records"
        label, survey = quoted(self._state.reading.label), self._state.survey
        if self._state.labels.labelled:
            return f"no record had both features and a label in {label}"
        if names := survey.told.get("json"):
            return (
                f"no record has a label in {label}, and {listed(names)} holds JSON inside a string"
            )
        fields = listed(survey.profiles, 60) or "none"
        return (
            f"no record has a label in {label}. The other fields are {fields}; give one to --label"
        )

    def label_value(self, text: str) -> Label:
        """An option's text as the label that a record holding it would have."""
        return self.labels.canonical(text)

    def _try_as_codes(self, chunk: Chunk, row: int, zeros: dict[str, str]) -> Iterator[Batch]:
        codes = self._state.codes
        read_as_numbers = [name for name in zeros if name in self._state.survey.profiles]
        self._fields.use_codes([*codes, *zeros])
        [batch] = self._batches(chunk, range(row, row + 1))
        if len(batch):
            # So that no proof rests on the records in which these codes were amounts.
            batch.left_out = [*batch.left_out, *read_as_numbers]
            self._notices += self._state.survey.found_codes(zeros)
        else:  # a bad record changes nothing
            self._fields.use_codes(codes)
        yield batch

    def read(self, chunk: Chunk, rows: slice) -> Read:
        """The values of these rows, before anything is decided about them."""
        return self._fields.reader.read(chunk, rows)

    def _batches(self, chunk: Chunk, rows: range) -> Iterator[Batch]:
        """Some rows of a chunk. A range that goes past its end takes in the rejects there."""
        if not rows:
            return
        first, span = rows.start, slice(rows.start, rows.stop)
        read = self.read(chunk, span)
        if read.timestamps and (orders := self._state.timestamps) is not None:
            survey = self._state.survey
            read.cells, notices = split_timestamps(read.cells, read.timestamps, orders, survey)
            self._notices += notices
        cells, (contents, unusable) = read.cells, read.contents
        times = read_times(chunk, span, cells.times, self._state.reading.time, cells.faults)
        weights = read_weights(cells.weights, self._fields.roles, cells.faults)
        repeated = (
            bisect(chunk.offsets, self._state.repeated) - first if self._state.repeated else 0
        )
        # A field that is left out rejects nothing, so the rows before must first have judged it.
        textual = {*self._state.tallies, *contents.present[1]} if unusable else ()
        starts = {0, *(row for row, name, _ in unusable if name in textual)}
        starts |= {repeated} if 0 < repeated < len(contents) else set()
        for start, stop in pairwise([*sorted(starts), len(rows)]):
            out, end = self.left_out(), min(stop, len(contents))
            if start < end:
                self._is_repeat = start < repeated
            faults = {row: cause for row, cause in cells.faults.items() if start <= row < end}
            for row, name, cause in unusable[bisect(unusable, (start,)) : bisect(unusable, (end,))]:
                if name not in out:
                    faults.setdefault(row, cause)
            good, labels = self._labelled(cells, np.arange(start, end), faults)
            faults = {first + row: cause for row, cause in faults.items()}
            edge = start
            for batch, part in self._cut_at_changes(contents.only(good), labels):
                own = good[part]
                since, edge = edge, int(good[part.stop]) if part.stop < len(good) else stop
                batch.ids = _chosen(cells.ids, own)
                batch.times = None if times is None else times[own]
                batch.weights = None if weights is None else weights[own]
                self._place(batch, chunk, own + first, faults, range(first + since, first + edge))
                yield batch

    def _labelled(self, cells: Cells, rows: Ints, faults: dict[int, str]) -> tuple[Ints, Ints]:
        """The good ones of these rows, and their labels. Bad labels are added to the faults."""
        if faults:
            rows = np.setdiff1d(rows, list(faults))
        if not self._training:
            return rows, np.full(len(rows), NO_LABEL)
        codes = cells.label_codes[rows]
        indexes, refused = self.labels.encode(codes, cells.labels, self._notices, self._is_repeat)
        if refused:
            bad = np.isin(codes, list(refused))
            faults |= {row: refused[cells.label_codes[row]] for row in rows[bad].tolist()}
            rows, codes = rows[~bad], codes[~bad]
        return rows, indexes[codes]

    def _cut_at_changes(self, contents: Contents, labels: Ints) -> Iterator[tuple[Batch, slice]]:
        """Take in good records. A batch ends where a field is left out or used again."""
        out = self.left_out()
        self._good += len(contents)
        changes = self._observe(contents)
        for start, stop in pairwise([*sorted({0, *(c.row for c in changes)}), len(contents)]):
            now = [change for change in changes if change.row == start]
            out ^= {change.name for change in now}
            part = contents.only(np.arange(start, stop)).without(out)
            batch = self._batch(part, labels[start:stop], now)
            batch.withheld = () if self._is_repeat else tuple(sorted(out))
            yield batch, slice(start, stop)

    def _batch(self, contents: Contents, labels: Ints, changes: list[Change]) -> Batch:
        batch = _batch_of(contents, labels, self.labels.values)
        batch.left_out = [change.name for change in changes if change.out]
        batch.notices, self._notices = self._announce(changes) + self._notices, []
        return batch

    def _place(
        self, batch: Batch, chunk: Chunk, rows: Ints, faults: dict[int, str], among: range
    ) -> None:
        """Say where in the input these rows stand, and the rejects among them."""
        offsets = chunk.offsets
        if isinstance(offsets, range):  # which numpy would walk through
            offsets = np.arange(offsets.start, offsets.stop, offsets.step)
        batch.offsets = np.asarray(offsets, np.int64)[rows]
        batch.partitions = np.full(len(rows), NO_PARTITION)
        if not isinstance(chunk, Table):
            batch.partitions, batch.message_keys = chunk.partitions[rows], _chosen(chunk.keys, rows)
            batch.message_headers = _chosen(chunk.headers, rows)
        batch.rejects = rejects = rejects_of(chunk, faults, rows, among)
        if rejects and not self._rejected:
            self._first_reject = f"{describe(rejects[0].position)}: {rejects[0].cause}"
        self._rejected += len(rejects)

    def _observe(self, contents: Contents) -> list[Change]:
        if not self._training:
            self._familiar.watch(contents)
            return []
        changes = [] if self._is_repeat else self._fields.repeats.count(contents)
        self._notices += self._state.survey.watch(contents, self._state.reading, self._state.codes)
        if self._state.survey.records >= SURVEYED_RECORDS and (report := self._report()):
            self._notices += report
            if not self._state.labels.labelled and self._fields.header is None:
                self._notices.append(f"So far {self.why_nothing()}, unless labels are just late.")
        return changes

    def _report(self) -> list[str]:
        return [] if self._state.survey.reported else self._state.survey.report(self.left_out())

    def _announce(self, changes: list[Change]) -> list[str]:
        room = max(_MOST_CHANGE_NOTICES - self._state.changes, 0)
        self._state.changes += len(changes)
        return [change.notice(change.name in self._state.codes) for change in changes[:room]]


def _batch_of(contents: Contents, labels: Ints, values: Sequence[Label]) -> Batch:
    records = contents.record, partial(contents.record, as_learned=True)
    return Batch(contents.features, labels, values, NO_INTS, NO_INTS, *records)


def _chosen(items: Sequence[Any] | None, rows: Ints) -> Sequence[Any] | None:
    if items is None or len(items) == len(rows):
        return items
    return [items[row] for row in rows.tolist()]
