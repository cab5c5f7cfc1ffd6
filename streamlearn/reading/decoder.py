"""Chunks in, batches out: what a record means, whichever way it came."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import TypeVar

import msgspec
import numpy as np

from streamlearn.errors import quoted
from streamlearn.jit import Floats, Ints
from streamlearn.reading import header
from streamlearn.reading.chunks import Chunk, Table
from streamlearn.reading.header import listed
from streamlearn.reading.labels import Labels, LabelState
from streamlearn.reading.options import Reading
from streamlearn.reading.origins import rejects_of
from streamlearn.reading.parsing.cells import Cells, Parsed
from streamlearn.reading.parsing.fields import IGNORED, Fields
from streamlearn.reading.parsing.parser import Parser
from streamlearn.reading.parsing.texts import CATEGORY, NO_INTS
from streamlearn.reading.repeats import Change, Repeats, Tally
from streamlearn.reading.survey import (
    MAX_SURVEYED_FIELDS,
    SURVEYED_RECORDS,
    Survey,
    present_fields,
)
from streamlearn.reading.times import read_times
from streamlearn.records.batch import NO_LABEL, NO_PARTITION, Batch, Label, describe
from streamlearn.stream import Json

__all__ = ["Chunk", "Decoder", "Table"]

_MOST_CHANGE_NOTICES = 20

Item = TypeVar("Item")


@dataclass
class _State:
    reading: Reading = field(default_factory=Reading)
    """The options, as the input spelled their fields."""
    columns: list[str] = field(default_factory=list)
    """The header, if the input was a table."""
    labels: LabelState = field(default_factory=LabelState)
    tallies: dict[str, Tally] = field(default_factory=dict)
    survey: Survey = field(default_factory=Survey)
    changes: int = 0


class Decoder:
    """Turns chunks into batches, the same wherever the chunks end.

    With `training=False`, fields are read as the saved state says, and labels are ignored.
    """

    _parser: Parser
    _labels: Labels
    _repeats: Repeats

    def __init__(self, reading: Reading, state: Json | None = None, *, training: bool = True):
        self._state = msgspec.convert(state or {}, _State)
        self._training = training
        self._trained_id = self._state.reading.id
        if state and not training:
            trained = self._state.reading
            dropped = (*trained.drop, *trained.reserved)
            reading = replace(trained, id=reading.id, time=None, drop=dropped)
        self._asked = reading
        self._header: Sequence[str] | None = None
        self._names: Sequence[str] = ()
        self._told: set[str] = set()
        self._use(reading)
        self._good = self._rejected = 0
        self._first_reject = ""
        self._unseen = set() if training else set(self._needed())

    def decode(self, chunk: Chunk) -> Iterator[Batch]:
        notices: list[str] = []
        if isinstance(chunk, Table):
            if chunk.names != self._header:
                self._meet(chunk)
            notices += [notice for notice in chunk.notices if notice not in self._told]
            self._told.update(notices)  # each pass over a file brings its notices again
        parsed = self._parser.take(chunk)
        faults = parsed.faults
        times = self._times(chunk, parsed, faults)
        labels = np.full(len(parsed.cells), NO_LABEL)
        if self._training:
            labels = self._labels.encode(
                parsed.label_codes, parsed.label_spellings, faults, notices
            )
        offsets = chunk.offsets
        if isinstance(offsets, range):
            offsets = np.arange(offsets.start, offsets.stop, offsets.step)
        cells, rows = parsed.cells, np.arange(len(labels))
        if faults:
            rows = np.delete(rows, list(faults))
            cells = cells.only(rows)
        rejects = rejects_of(chunk, faults, rows)
        if rejects and not self._rejected:
            self._first_reject = f"{describe(rejects[0].position)}: {rejects[0].cause}"
        self._good += len(rows)
        self._rejected += len(rejects)
        out = self._repeats.left_out()
        changes = self._observe(cells, notices)
        keys = None if isinstance(chunk, Table) else chunk.keys
        cuts = sorted({0, *(change.row for change in changes)})
        for start, stop in pairwise([*cuts, len(rows)]):
            now = [change for change in changes if change.row == start]
            out ^= {change.name for change in now}
            part, last = rows[start:stop], stop == len(rows)
            yield replace(
                self._batch(_without(cells.between(start, stop), out), labels[part]),
                partition=NO_PARTITION if isinstance(chunk, Table) else chunk.partition,
                offsets=np.asarray(offsets, np.int64)[part],
                ids=_chosen(parsed.ids, part),
                message_keys=_chosen(keys, part),
                times=None if times is None else times[part],
                rejects=[
                    replace(reject, row=reject.row - start) if start else reject
                    for reject in rejects
                    if start <= reject.row < stop + last
                ],
                notices=self._announce(now) + (notices if last else []),
                left_out=[change.name for change in now if change.out],
            )

    def state(self) -> Json:
        state: Json = msgspec.json.decode(msgspec.json.encode(self._state))
        return state

    def end_pass(self) -> Batch:
        """Judge the fields still unjudged, and stop counting: another pass is no repetition."""
        names = self._repeats.settle()
        notices = self._announce([Change(0, name, True) for name in names]) + self._report()
        empty = self._batch(Cells(Fields(self._asked), NO_INTS, np.empty((0, 0))), NO_INTS)
        return replace(empty, left_out=names, notices=notices)

    def finish(self) -> list[str]:
        """The notices still owed at the end."""
        if self._training:
            return self._report() + self._labels.owed()
        if self._unseen and self._good and self._header is None:
            absent = listed(sorted(self._unseen))
            return [f"No record had {absent}, which the model was trained on; check the names."]
        return []

    def why_nothing(self) -> str:
        """Why no record was learned."""
        if not self._good:
            if self._rejected:
                return f"all {self._rejected:,} records were rejected, first {self._first_reject}"
            return "the input holds no records"
        label = quoted(self._state.reading.label)
        if self._state.labels.labelled:
            return f"no record had both features and a label in {label}"
        if alike := self._state.survey.other_spelling(self._state.reading.label):
            return (
                f"no record has a label in {label}. Letter case counts in JSON; "
                f"give {quoted(alike)} to --label"
            )
        fields = listed(self._state.survey.profiles, 60) or "none"
        return (
            f"no record has a label in {label}. The other fields are {fields}; give one to --label"
        )

    @property
    def labels(self) -> Labels:
        return self._labels

    def label_value(self, text: str) -> Label:
        """An option's text as the label that a record holding it would have."""
        return self._labels.canonical(text)

    def _use(self, reading: Reading) -> None:
        self._state.reading = reading
        self._parser = Parser(reading, self._names)
        self._labels = Labels(reading, self._state.labels)
        self._repeats = Repeats(self._state.tallies, (*reading.keep, *reading.text))
        self._state.tallies = self._repeats.tallies

    def _needed(self) -> list[str]:
        """The fields that the model was trained on and should get again."""
        state, out = self._state, self._repeats.left_out()
        names = state.columns or state.survey.usual_fields()
        fields = Fields(state.reading)
        return [name for name in names if name not in out and fields[name] != IGNORED]

    def _meet(self, table: Table) -> None:
        state, asked = self._state, self._asked
        if self._training:
            self._names = table.names
            self._use(header.resolve(asked, table.names, table.has_header))
            columns = list(table.names) if len(table.names) <= MAX_SURVEYED_FIELDS else []
            if state.columns != columns:
                state.columns, state.survey = columns, Survey()
        else:
            self._names = header.as_trained(
                table.names, table.has_header, state.columns, self._needed(), asked.label
            )
            if asked.id is not None and asked.id != self._trained_id:
                name = header.column_name("id", asked.id, self._names, table.has_header)
                asked = replace(asked, id=name)
            self._use(asked)
        self._header = table.names

    def _times(self, chunk: Chunk, parsed: Parsed, faults: dict[int, str]) -> Floats | None:
        if parsed.times is not None:
            return read_times(parsed.times, str(self._state.reading.time), faults)
        if isinstance(chunk, Table) or chunk.timestamps is None:
            return None
        stamps = np.array(chunk.timestamps, np.float64)
        return np.where(stamps < 0, np.nan, stamps / 1000)

    def _observe(self, cells: Cells, notices: list[str]) -> list[Change]:
        if not self._training:
            if self._unseen:
                self._unseen -= present_fields(cells)
            return []
        with_text = cells.fields.named(cells.texts.fields)
        changes = self._repeats.count(cells, with_text)
        notices += self._state.survey.watch(cells, with_text, self._state.reading)
        if self._state.survey.records >= SURVEYED_RECORDS and (report := self._report()):
            notices += report
            if not self._state.labels.labelled and self._header is None:
                notices.append(f"So far {self.why_nothing()} if labels are not just late.")
        return changes

    def _report(self) -> list[str]:
        state = self._state
        notices = state.survey.report(self._repeats.left_out())
        return (
            notices + state.survey.miscased(state.reading)
            if notices and not self._header
            else notices
        )

    def _announce(self, changes: list[Change]) -> list[str]:
        room = max(_MOST_CHANGE_NOTICES - self._state.changes, 0)
        self._state.changes += len(changes)
        return [
            f"Field {quoted(name)} is left out: its values do not repeat, so they could only be "
            "memorized. --keep uses it anyway, and --text reads it as words."
            if out
            else f"Field {quoted(name)} is used again: its values have begun to repeat."
            for _, name, out in changes[:room]
        ]

    def _batch(self, cells: Cells, labels: Ints) -> Batch:
        as_learned = partial(cells.record, as_words=True)
        values = self._labels.values
        return Batch(
            cells.features, labels, values, NO_PARTITION, NO_INTS, cells.record, as_learned
        )


def _without(cells: Cells, names: set[str]) -> Cells:
    """Without the categories of these fields."""
    if not names:
        return cells
    fields = [field for name in names if (field := cells.fields.get(name, IGNORED)) >= 0]
    is_out = np.zeros(len(cells.fields.names), bool)
    is_out[fields] = True
    gone = is_out[cells.texts.fields] & (cells.texts.kinds == CATEGORY)
    return replace(cells, texts=cells.texts[np.flatnonzero(~gone)])


def _chosen(items: Sequence[Item] | None, rows: Ints) -> Sequence[Item] | None:
    if items is None or len(items) == len(rows):
        return items
    return [items[row] for row in rows.tolist()]
