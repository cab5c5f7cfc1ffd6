"""Chunks in, batches out: what a record means, whichever way it came."""

from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np

from streamlearn.checkpoint.fields import SavedDecoder
from streamlearn.errors import listed, quoted
from streamlearn.fields import header
from streamlearn.fields.codes import leading_zeros
from streamlearn.fields.contents import Contents
from streamlearn.fields.familiarity import Familiarity
from streamlearn.fields.labels import Labels, LabelState
from streamlearn.fields.repeats import Change, Repeats, Tally
from streamlearn.fields.roles import INDEX_NAMES, Role, Roles
from streamlearn.fields.spellings import Spellings
from streamlearn.fields.survey import MAX_SURVEYED_FIELDS, SURVEYED_RECORDS, Survey
from streamlearn.fields.terms import Terms
from streamlearn.fields.times import read_times
from streamlearn.formats.cells import NO_INTS, Cells
from streamlearn.formats.chunks import Chunk, FileChunk, Table
from streamlearn.formats.dialect import Dialect
from streamlearn.formats.json_messages import JsonReader
from streamlearn.formats.origins import rejects_of
from streamlearn.jit import Ints
from streamlearn.records.batch import NO_LABEL, NO_PARTITION, Batch, Label, describe
from streamlearn.records.options import Reading
from streamlearn.stream import Messages

__all__ = ["Chunk", "Decoder", "trained_dialect"]

_MOST_CHANGE_NOTICES = 20


@dataclass
class _State:
    reading: Reading = field(default_factory=Reading)
    """The options, as the input spelled their fields."""
    columns: list[str] = field(default_factory=list)
    """The header, if the input was a table."""
    dialect: Dialect | None = None
    codes: list[str] = field(default_factory=list)
    """The fields that the input itself has shown to be names."""
    indexes: list[str] = field(default_factory=lambda: list(INDEX_NAMES))
    """The names under which a field only numbers the rows."""
    labels: LabelState = field(default_factory=LabelState)
    tallies: dict[str, Tally] = field(default_factory=dict)
    survey: Survey = field(default_factory=Survey)
    changes: int = 0
    """How often a field was left out or used again."""
    spellings: Spellings = field(default_factory=Spellings)


def _restored(state: SavedDecoder) -> _State:
    return msgspec.convert(msgspec.to_builtins(state), _State)


def trained_dialect(state: SavedDecoder) -> Dialect:
    """How the input of a saved decoder was laid out, or would be as CSV."""
    saved = _restored(state)
    dialect = saved.dialect or Dialect(",", [], True, False, [])
    return replace(dialect, names=saved.columns or list(saved.survey.profiles))


class Decoder:
    """Turns chunks into batches, the same wherever the chunks end.

    With `training=False`, fields are read as the saved state says, and labels are ignored.
    """

    labels: Labels
    _roles: Roles
    _json: JsonReader
    _repeats: Repeats

    def __init__(
        self, reading: Reading, state: SavedDecoder | None = None, *, training: bool = True
    ):
        self._state = _restored(state) if state else _State()
        saved, self._training = self._state.reading, training
        self._earlier = saved if state else None
        self._new_id = [] if reading.id is None or reading.id == saved.id else [reading.id]
        if state and not training:
            reading = replace(saved, id=reading.id, time=None)
        self._asked = reading
        self._header: Sequence[str] | None = None
        self._names: Sequence[str] = ()
        self._told: set[str] = set()
        self._use_known_keys()
        self._sought = self._state.spellings.sought(
            (*reading.named, *self._state.reading.named) if training else self._new_id
        )
        self._good = self._rejected = 0
        self._first_reject = ""
        self._familiar = Familiarity(
            self._state.survey.profiles, [] if training else self._needed()
        )

    def decode(self, chunk: Chunk) -> Iterator[Batch]:
        """At least one batch. The state is whole only when all have been taken."""
        notices = self._meet(chunk)
        survey, count, zeros = self._state.survey, len(chunk.offsets), {}
        if self._training and survey.records < SURVEYED_RECORDS:
            looked = survey.records + self._rejected
            zeros = leading_zeros(chunk, self._names, 2 * SURVEYED_RECORDS - looked)
        start = 0
        # A record that may show a field to be codes is read alone, since the next may read anew.
        for row, values in zeros.items():
            if self._codes_among(values):
                yield from self._batches(chunk, start, row, notices)
                yield from self._try_as_codes(chunk, row, self._codes_among(values), notices)
                start = row + 1
        yield from self._batches(chunk, start, count, notices, last=True)

    def state(self) -> SavedDecoder:
        return msgspec.convert(msgspec.to_builtins(self._state), SavedDecoder)

    def left_out(self) -> set[str]:
        """The fields that are left out now, for good or not, because their values do not repeat."""
        return self._repeats.left_out()

    def end_pass(self) -> Batch:
        """Judge the fields still unjudged, and stop counting: another pass is no repetition."""
        changes = self._repeats.settle()
        self.labels.end_pass()
        terms = Terms([], self._roles)
        nothing = Contents([], np.empty((0, 0)), terms, NO_INTS, NO_INTS, np.zeros(0))
        batch = self._batch(nothing, NO_INTS, changes)
        batch.notices = self._announce(changes) + self._report()
        return batch

    def finish(self) -> list[str]:
        """The notices still owed at the end. Raises if `predict` was given a changed field."""
        notices = self._never_had(self._sought)
        if self._training:
            return self._report() + notices + self.labels.owed()
        if self._familiar.unseen and self._good and self._header is None:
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

    def _use(self, reading: Reading, spell: Callable[[str], str] = str) -> None:
        state = self._state
        state.reading = reading = reading.after(self._earlier, spell) if self._earlier else reading
        self.labels = Labels(reading, state.labels)
        self._repeats = Repeats(state.tallies, (*reading.keep, *reading.text))
        state.tallies = self._repeats.tallies
        self._use_codes(state.codes)

    def _use_codes(self, codes: list[str]) -> None:
        self._state.codes = codes
        self._roles = Roles(self._state.reading, codes, self._state.indexes)
        self._json = JsonReader(self._roles.request)

    def _use_known_keys(self) -> None:
        spell = self._state.spellings.of
        if self._training:
            self._use(self._asked.respelled(lambda _, name: spell(name)), spell)
        else:
            self._use(replace(self._asked, id=self._asked.id and spell(self._asked.id)))

    def _meet(self, chunk: Chunk) -> list[str]:
        """Match the options to the chunk's fields. Returns notices."""
        notices, state = [], self._state
        if isinstance(chunk, Table):
            notices = [notice for notice in chunk.notices if notice not in self._told]
            self._told.update(notices)  # each pass over a file brings its notices again
            if chunk.names != self._header:
                notices += self._match_header(chunk)
        elif self._sought:
            notices = self._match_keys(chunk)
        declared = chunk.categories if isinstance(chunk, FileChunk) else ()
        if declared and self._training and not state.survey.records:
            self._use_codes(sorted({*state.codes, *declared}))
        return notices

    def _match_header(self, table: Table) -> list[str]:
        state, asked = self._state, self._asked
        self._sought, self._header = [], table.names
        has_header = table.dialect is None or table.dialect.has_header
        self._names = header.with_trained_index(table.names, state.columns)
        if not self._training:
            self._names = header.as_trained(
                self._names, has_header, state.columns, self._needed(), asked.label
            )
            for wanted in self._new_id:
                asked = replace(asked, id=header.column_name("id", wanted, self._names, has_header))
            self._use(asked)
            return []
        names = self._names
        self._use(header.resolve(asked, names, has_header), partial(header.spelled_in, names))
        few = len(names) <= MAX_SURVEYED_FIELDS
        state.dialect = table.dialect
        if table.dialect and not few:
            state.dialect = replace(table.dialect, names=[], marks=[])
        if state.columns != (columns := list(names) if few else []):
            state.columns, state.survey = columns, Survey()
        unasked = set(state.indexes).intersection(names) - set(state.reading.named)
        return header.also_dropped(state.reading, names) + [
            f"Column {quoted(name)} is a table's index, so it is ignored; --keep would use it."
            for name in sorted(unasked)
        ]

    def _match_keys(self, chunk: Messages) -> list[str]:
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

    def _needed(self) -> list[str]:
        """The fields that the model was trained on and should get again."""
        names, out = self._state.columns or self._state.survey.usual_fields(), self.left_out()
        return [name for name in names if name not in out and self._roles.is_feature(name)]

    def _codes_among(self, zeros: dict[str, str]) -> dict[str, str]:
        survey, kept = self._state.survey, self._state.reading.keep
        return {
            name: text
            for name, text in zeros.items()
            if self._roles.of(name) == Role.VALUES and name not in kept and survey.may_be_code(name)
        }

    def _try_as_codes(
        self, chunk: Chunk, row: int, zeros: dict[str, str], notices: list[str]
    ) -> Iterator[Batch]:
        codes, good = self._state.codes, self._good
        self._use_codes([*codes, *zeros])
        yield from self._batches(chunk, row, row + 1, notices)
        if self._good == good:  # a bad record changes nothing
            self._use_codes(codes)
        else:
            notices += self._state.survey.found_codes(zeros)

    def _cells(self, chunk: Chunk, rows: slice) -> Cells:
        if isinstance(chunk, Table):
            from streamlearn.formats.tables import table_cells  # a table has imported polars

            return table_cells(chunk, self._names, self._roles.request, rows)
        return self._json.cells(chunk.values[rows])

    def _batches(
        self, chunk: Chunk, first: int, end: int, notices: list[str], *, last: bool = False
    ) -> Iterator[Batch]:
        """The chunk's rows from `first` to `end`. The batches take the notices along."""
        if first == end and not last:
            return
        cells = self._cells(chunk, slice(first, end))
        contents, unusable = Contents.of(cells, self._roles)
        faults = cells.faults
        times = read_times(chunk, slice(first, end), cells.times, self._state.reading.time, faults)
        # A field that is left out rejects nothing, so whether it is must be known by then.
        textual = {*self._state.tallies, *contents.present[1]} if unusable else ()
        stops = sorted({0, *(row for row, name, _ in unusable if name in textual)})
        for start, stop in pairwise([*stops, len(contents)]):
            out = self.left_out()
            own = {row - start: cause for row, cause in faults.items() if start <= row < stop}
            for row, name, cause in unusable[
                bisect(unusable, (start,)) : bisect(unusable, (stop,))
            ]:
                if name not in out:
                    own.setdefault(row - start, cause)
            labels = np.full(stop - start, NO_LABEL)
            if self._training:
                labels = self.labels.encode(
                    cells.label_codes[start:stop], cells.labels, own, notices
                )
            good = np.delete(np.arange(start, stop), list(own)) if own else np.arange(start, stop)
            own = {first + start + row: cause for row, cause in own.items()}
            part = contents.only(good)
            self._good += len(good)
            changes = self._observe(part, notices)
            cuts = sorted({0, *(change.row for change in changes)})
            edges = [start, *good[cuts[1:]].tolist(), stop + (last and stop == len(contents))]
            for at, (since, until) in enumerate(pairwise([*cuts, len(good)])):
                now, rows = [change for change in changes if change.row == since], good[since:until]
                out ^= {change.name for change in now}
                used = part.only(np.arange(since, until)).without(out)
                batch = self._batch(used, labels[rows - start], now)
                batch.withheld = tuple(sorted(out - self._repeats.settled())) if out else ()
                batch.ids, batch.times = (
                    _chosen(cells.ids, rows),
                    None if times is None else times[rows],
                )
                self._place(
                    batch, chunk, rows + first, own, range(first + edges[at], first + edges[at + 1])
                )
                batch.notices, notices[:] = self._announce(now) + notices, []
                yield batch

    def _batch(self, contents: Contents, labels: Ints, changes: list[Change]) -> Batch:
        records = contents.record, partial(contents.record, as_learned=True)
        batch = Batch(contents.features(), labels, self.labels.values, NO_INTS, NO_INTS, *records)
        batch.left_out = [change.name for change in changes if change.out]
        return batch

    def _place(
        self, batch: Batch, chunk: Chunk, rows: Ints, faults: dict[int, str], among: range
    ) -> None:
        """Say where in the input these rows stand, and the rejects among them."""
        batch.offsets = np.asarray(chunk.offsets, np.int64)[rows]
        batch.partitions = np.full(len(rows), NO_PARTITION)
        if not isinstance(chunk, Table):
            batch.partitions, batch.message_keys = chunk.partitions[rows], _chosen(chunk.keys, rows)
        batch.rejects = rejects = rejects_of(chunk, faults, rows, among)
        if rejects and not self._rejected:
            self._first_reject = f"{describe(rejects[0].position)}: {rejects[0].cause}"
        self._rejected += len(rejects)

    def _observe(self, contents: Contents, notices: list[str]) -> list[Change]:
        if not self._training:
            self._familiar.watch(contents)
            return []
        changes = self._repeats.count(contents)
        notices += self._state.survey.watch(contents, self._state.reading)
        if self._state.survey.records >= SURVEYED_RECORDS and (report := self._report()):
            notices += report
            if not self._state.labels.labelled and self._header is None:
                notices.append(f"So far {self.why_nothing()}, unless labels are just late.")
        return changes

    def _report(self) -> list[str]:
        return [] if self._state.survey.reported else self._state.survey.report(self.left_out())

    def _announce(self, changes: list[Change]) -> list[str]:
        room = max(_MOST_CHANGE_NOTICES - self._state.changes, 0)
        self._state.changes += len(changes)
        return [change.notice(change.name in self._state.codes) for change in changes[:room]]


def _chosen(items: Sequence[Any] | None, rows: Ints) -> Sequence[Any] | None:
    if items is None or len(items) == len(rows):
        return items
    return [items[row] for row in rows.tolist()]
