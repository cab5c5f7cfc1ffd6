"""Matches the options to the fields that the input turns out to have."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from streamlearn.errors import StreamlearnError, WrongCall, quoted
from streamlearn.fields import header
from streamlearn.fields.chunk_reader import ChunkReader
from streamlearn.fields.labels import Labels
from streamlearn.fields.repeats import Repeats
from streamlearn.fields.roles import Roles
from streamlearn.fields.state import State
from streamlearn.fields.survey import MAX_SURVEYED_FIELDS, Survey
from streamlearn.formats.chunks import Chunk, FileChunk, Table
from streamlearn.formats.envelopes import label_before
from streamlearn.records.options import Reading
from streamlearn.stream import Messages


class Matching:
    """Holds what depends on the options as matched so far, and replaces it when they change."""

    roles: Roles
    reader: ChunkReader
    labels: Labels
    repeats: Repeats

    def __init__(self, reading: Reading, saved: State | None, training: bool) -> None:
        self.state, self._training = saved or State(), training
        self.header: Sequence[str] | None = None
        """The latest table's column names."""
        self.names: Sequence[str] = ()
        """The same, as the model spells them."""
        earlier = self._earlier = saved.reading if saved else None
        is_new = reading.id != self.state.reading.id
        self._new_id = [reading.id] if reading.id is not None and is_new else []
        if earlier and not training:
            reading = replace(earlier, id=reading.id, time=None, weight=None)
        self._asked = reading
        self._told: set[str] = set()
        self._use_known_keys()
        self._sought = self.state.spellings.sought(
            (*reading.named, *self.state.reading.named) if training else self._new_id
        )

    def owed(self) -> list[str]:
        """Notices of the options that no record has matched."""
        return self._never_had(self._sought)

    def _use(self, reading: Reading, spell: Callable[[str], str] = str) -> None:
        state = self.state
        state.reading = reading = reading.after(self._earlier, spell) if self._earlier else reading
        self.labels = Labels(reading, state.labels)
        self.repeats = Repeats(state.tallies, (*reading.keep, *reading.text))
        state.tallies = self.repeats.tallies
        self.use_codes(state.codes)

    def may_be_code(self, name: str) -> bool:
        """Whether a leading zero would now show this field to hold codes."""
        return self.roles.is_open(name) and self.state.survey.may_be_code(name)

    def use_codes(self, codes: list[str]) -> None:
        state = self.state
        state.codes = codes
        telling = label_before(state.reading.label) if state.envelopes.opened else []
        self.roles = Roles(state.reading, codes, [*state.indexes, *telling], state.numbered)
        finds_timestamps = state.timestamps is not None
        self.reader = ChunkReader(self.roles, self.names, state.dialect, finds_timestamps)

    def _use_known_keys(self) -> None:
        spell = self.state.spellings.of
        if self._training:
            self._use(self._asked.respelled(lambda _, name: spell(name)), spell)
        else:
            self._use(replace(self._asked, id=self._asked.id and spell(self._asked.id)))

    def meet(self, chunk: Chunk) -> list[str]:
        """Match the options to the chunk's fields. Returns notices."""
        notices, state = [], self.state
        own = chunk if isinstance(chunk, FileChunk) and self._training else FileChunk()
        if own.weight and self._asked.weight is None:
            self._asked = replace(self._asked, weight=own.weight)
            self._use_known_keys()
        if own.missing and not self._asked.missing:
            self._asked = replace(self._asked, missing=own.missing)
            self._use_known_keys()
        if isinstance(chunk, Table):
            notices = [notice for notice in chunk.notices if notice not in self._told]
            self._told.update(notices)  # each pass over a file brings its notices again
            if chunk.names != self.header:
                notices += self._match_header(chunk)
        elif self._sought:
            notices = self._match_keys(chunk)
        if own.categories and not state.survey.records:
            self.use_codes(sorted({*state.codes, *own.categories}))
        return notices

    def _match_header(self, table: Table) -> list[str]:
        state, asked = self.state, self._asked
        self._sought, self.header = [], table.names
        has_header = table.dialect is None or table.dialect.has_header
        if state.numbered and not has_header:
            raise StreamlearnError(
                "The input has no header, so its columns count from 1, but the model's count "
                "from 0. Add a header that names them 0, 1, 2 and so on"
            )
        self.names = header.with_trained_index(table.names, state.columns)
        if not self._training:
            self.names = header.as_trained(
                self.names, has_header, state.columns, self.needed(), asked.label
            )
            for wanted in self._new_id:
                asked = replace(asked, id=header.column_name("id", wanted, self.names, has_header))
            self._use(asked)
            return []
        if asked.root:
            raise WrongCall("--root is for JSON messages, and the input is a table. Leave it out.")
        names = self.names
        resolved = header.resolve(asked, names, has_header)
        few = len(names) <= MAX_SURVEYED_FIELDS
        state.dialect = table.dialect
        if table.dialect and not few:
            state.dialect = replace(table.dialect, names=[], marks=[])
        self._use(resolved, partial(header.spelled_in, names))  # its reader takes the dialect
        if state.columns != (columns := list(names) if few else []):
            state.columns, state.survey = columns, Survey()
        unasked = set(state.indexes).intersection(names) - set(state.reading.named)
        return header.also_dropped(state.reading, names) + [
            f"Column {quoted(name)} is a table's index, so it is ignored; --keep would use it."
            for name in sorted(unasked)
        ]

    def _match_keys(self, chunk: Messages) -> list[str]:
        spellings, names = self.state.spellings, self._sought
        spellings.search(names, chunk.values, self.state.reading.root)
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
        misses, given = self.state.spellings.misses, set(self._asked.named) - {self._asked.label}
        return [
            f"No record has had the field {quoted(name)}, of {misses[name]:,} searched; "
            "check the option that names it."
            for name in names
            if name in misses and name in given
        ]

    def needed(self) -> list[str]:
        """The fields that the model was trained on and should get again."""
        names, out = self.state.columns or self.state.survey.usual_fields(), self.repeats.left_out()
        return [name for name in names if name not in out and self.roles.is_feature(name)]
