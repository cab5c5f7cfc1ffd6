"""Chunks in, batches out: what a record means, whichever way it came."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import TypeVar

import msgspec
import numpy as np

from streamlearn.errors import quoted
from streamlearn.fields import header
from streamlearn.fields.header import listed
from streamlearn.fields.labels import Labels, LabelState
from streamlearn.fields.repeats import Change, Repeats, Tally
from streamlearn.fields.spellings import Spellings
from streamlearn.fields.survey import (
    MAX_SURVEYED_FIELDS,
    SURVEYED_RECORDS,
    Survey,
    present_fields,
)
from streamlearn.fields.times import read_times
from streamlearn.formats.chunks import Chunk, Table
from streamlearn.formats.dialect import Dialect
from streamlearn.formats.numerals import Numerals
from streamlearn.formats.origins import rejects_of
from streamlearn.formats.parsing.cells import Cells, Parsed
from streamlearn.formats.parsing.fields import IGNORED, Fields
from streamlearn.formats.parsing.parser import Parser
from streamlearn.formats.parsing.texts import CATEGORY, NO_INTS
from streamlearn.jit import Floats, Ints
from streamlearn.records.batch import NO_LABEL, NO_PARTITION, Batch, Label, describe
from streamlearn.records.options import Reading
from streamlearn.stream import Json, Messages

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
    dialect: Dialect | None = None
    """Without its names, if the input was delimited."""
    spellings: Spellings = field(default_factory=Spellings)


def trained_dialect(state: Json) -> Dialect:
    """How the input of a saved decoder was laid out, or would be as CSV."""
    saved = msgspec.convert(state, _State)
    dialect = saved.dialect or Dialect(",", [], True, False, Numerals())
    return replace(dialect, names=saved.columns or list(saved.survey.profiles))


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
        self._earlier = self._state.reading if state else None
        if state and not training:
            reading = replace(self._state.reading, id=reading.id, time=None)
        self._asked = reading
        self._header: Sequence[str] | None = None
        self._names: Sequence[str] = ()
        self._told: set[str] = set()
        self._use_known_keys()
        self._sought = self._state.spellings.sought(
            (*reading.named, *self._state.reading.named) if training else self._new_id()
        )
        self._good = self._rejected = 0
        self._first_reject = ""
        self._unseen = set() if training else set(self._needed())

    def decode(self, chunk: Chunk) -> Iterator[Batch]:
        notices: list[str] = []
        if isinstance(chunk, Table):
            if chunk.names != self._header:
                notices += self._meet(chunk)
            notices += [notice for notice in chunk.notices if notice not in self._told]
            self._told.update(notices)  # each pass over a file brings its notices again
        elif self._sought:
            notices += self._seek_keys(chunk)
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
                withheld=tuple(sorted(out - self._repeats.settled())),
            )

    def state(self) -> Json:
        state: Json = msgspec.json.decode(msgspec.json.encode(self._state))
        return state

    def left_out(self) -> set[str]:
        """The fields that are left out now, for good or not, because their values do not repeat."""
        return self._repeats.left_out()

    def end_pass(self) -> Batch:
        """Judge the fields still unjudged, and stop counting: another pass is no repetition."""
        changes = self._repeats.settle()
        notices = self._announce(changes) + self._report()
        empty = self._batch(Cells(Fields(self._asked), NO_INTS, np.empty((0, 0))), NO_INTS)
        return replace(
            empty, left_out=[change.name for change in changes if change.out], notices=notices
        )

    def finish(self) -> list[str]:
        """The notices still owed at the end."""
        notices = self._never_had(self._sought)
        if self._training:
            return self._report() + notices + self._labels.owed()
        if self._unseen and self._good and self._header is None:
            absent = listed(sorted(self._unseen))
            notices += [f"No record had {absent}, which the model was trained on; check the names."]
        return notices

    def why_nothing(self) -> str:
        """Why no record was learned."""
        if not self._good:
            if self._rejected:
                return f"all {self._rejected:,} records were rejected, first {self._first_reject}"
            return "the input holds no records"
        label = quoted(self._state.reading.label)
        if self._state.labels.labelled:
            return f"no record had both features and a label in {label}"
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

    def _use(self, reading: Reading, spell: Callable[[str], str] = str) -> None:
        if self._earlier:
            reading = reading.after(self._earlier, spell)
        self._state.reading = reading
        self._parser = Parser(reading, self._names)
        self._labels = Labels(reading, self._state.labels)
        self._repeats = Repeats(self._state.tallies, (*reading.keep, *reading.text))
        self._state.tallies = self._repeats.tallies

    def _use_known_keys(self) -> None:
        spell = self._state.spellings.of
        if self._training:
            self._use(self._asked.respelled(lambda _, name: spell(name)), spell)
        else:
            self._use(replace(self._asked, id=self._asked.id and spell(self._asked.id)))

    def _seek_keys(self, chunk: Messages) -> list[str]:
        spellings, names = self._state.spellings, self._sought
        spellings.search(names, chunk.values)
        self._sought = spellings.sought(names)
        notices = [
            f"{quoted(name)} is taken to mean the field {quoted(spellings.of(name))}."
            for name in names
            if spellings.of(name) != name
        ]
        if notices:
            self._use_known_keys()
        return notices + self._never_had(name for name in names if name not in self._sought)

    def _never_had(self, names: Iterable[str]) -> list[str]:
        """Inherited fields need not exist, and an absent label has a notice of its own."""
        misses, given = self._state.spellings.misses, set(self._asked.named) - {self._asked.label}
        return [
            f"No record has had the field {quoted(name)}, of {misses[name]:,} searched; "
            "check the option that names it."
            for name in names
            if name in misses and name in given
        ]

    def _new_id(self) -> list[str]:
        """The id, if `predict` asks for another than training had."""
        asked = self._asked.id
        return [] if asked is None or asked == self._trained_id else [asked]

    def _needed(self) -> list[str]:
        """The fields that the model was trained on and should get again."""
        state, out = self._state, self._repeats.left_out()
        names = state.columns or state.survey.usual_fields()
        fields = Fields(state.reading)
        return [name for name in names if name not in out and fields[name] != IGNORED]

    def _meet(self, table: Table) -> list[str]:
        state, asked = self._state, self._asked
        self._sought = []
        if self._training:
            self._names = table.names
            resolved = header.resolve(asked, table.names, table.has_header)
            self._use(resolved, partial(header.spelled_in, table.names))
            state.dialect = table.dialect and replace(table.dialect, names=[])
            columns = list(table.names) if len(table.names) <= MAX_SURVEYED_FIELDS else []
            if state.columns != columns:
                state.columns, state.survey = columns, Survey()
        else:
            self._names = header.as_trained(
                table.names, table.has_header, state.columns, self._needed(), asked.label
            )
            for wanted in self._new_id():
                name = header.column_name("id", wanted, self._names, table.has_header)
                asked = replace(asked, id=name)
            self._use(asked)
        self._header = table.names
        return header.also_dropped(state.reading, table.names) if self._training else []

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
        return self._state.survey.report(self._repeats.left_out())

    def _announce(self, changes: list[Change]) -> list[str]:
        room = max(_MOST_CHANGE_NOTICES - self._state.changes, 0)
        self._state.changes += len(changes)
        return [
            f"Field {quoted(name)} is left out: its values do not repeat, so they could only be "
            f"memorized. Add --text {_as_argument(name)} to read it as words, or --keep to use it "
            "as it is."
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


def _as_argument(name: str) -> str:
    return shlex.quote(name) if name.isprintable() else quoted(name)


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
