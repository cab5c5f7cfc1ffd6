"""The values of a chunk's records in arrays: the one form that every input is brought to."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from streamlearn.formats.parsing.fields import Fields
from streamlearn.formats.parsing.text_kernel import key_texts
from streamlearn.formats.parsing.texts import (
    NO_INTS,
    NO_TEXTS,
    PROSE,
    TAG,
    Selection,
    Texts,
    read_texts,
)
from streamlearn.formats.parsing.words import spaced, word_keys
from streamlearn.jit import Floats, Ints, StridedTable, compiled
from streamlearn.records.batch import Features
from streamlearn.records.keys import category_name
from streamlearn.records.values import MAX_MAGNITUDE, Value, unusable_number


@dataclass
class Entries:
    """Numbers that have no column."""

    rows: Ints
    """In ascending order."""
    fields: Ints
    values: Floats

    def __getitem__(self, chosen: Selection) -> "Entries":
        return Entries(self.rows[chosen], self.fields[chosen], self.values[chosen])

    def __add__(self, other: "Entries") -> "Entries":
        if not len(self.rows) or not len(other.rows):
            return self if len(self.rows) else other
        rows = np.concatenate((self.rows, other.rows))
        fields = np.concatenate((self.fields, other.fields))
        both = Entries(rows, fields, np.concatenate((self.values, other.values)))
        return both[np.argsort(rows, kind="stable")]


NO_ENTRIES = Entries(NO_INTS, NO_INTS, np.zeros(0))


@dataclass
class Cells:
    fields: Fields
    column_fields: Ints
    columns: StridedTable
    numbers: Entries = field(default_factory=lambda: NO_ENTRIES)
    texts: Texts = field(default_factory=lambda: NO_TEXTS)

    def __len__(self) -> int:
        return len(self.columns)

    def settle(self) -> dict[int, str]:
        """Read the texts, and move numbers to their columns. Returns the faults, by row."""
        self.texts, spelled, values = read_texts(self.texts)
        numbers = Entries(spelled.rows, spelled.fields, values) + self.numbers
        if len(numbers.rows) and len(self.column_fields):
            column_of = np.full(len(self.fields.names), -1)
            column_of[self.column_fields] = np.arange(len(self.column_fields))
            columns = column_of[numbers.fields]
            placed = columns >= 0
            self.columns[numbers.rows[placed], columns[placed]] = numbers.values[placed]
            numbers = numbers[~placed]
        self.numbers = numbers
        huge = numbers[np.abs(numbers.values) > MAX_MAGNITUDE]
        largest = np.fmax.reduce(self.columns, axis=None, initial=0)
        if max(largest, -np.fmin.reduce(self.columns, axis=None, initial=0)) > MAX_MAGNITUDE:
            rows, columns = np.nonzero(np.abs(self.columns) > MAX_MAGNITUDE)
            huge += Entries(rows, self.column_fields[columns], self.columns[rows, columns])
        names = map(self.fields.names.__getitem__, huge.fields)
        found = sorted(zip(names, huge.rows.tolist(), huge.values.tolist(), strict=True))
        return {row: str(unusable_number(name, value)) for name, row, value in reversed(found)}

    def between(self, start: int, stop: int) -> "Cells":
        if start == 0 and stop >= len(self):
            return self
        numbers = self.numbers[slice(*np.searchsorted(self.numbers.rows, (start, stop)))]
        texts = self.texts[slice(*np.searchsorted(self.texts.rows, (start, stop)))]
        numbers.rows, texts.rows = numbers.rows - start, texts.rows - start
        return replace(self, columns=self.columns[start:stop], numbers=numbers, texts=texts)

    def only(self, rows: Ints) -> "Cells":
        renumbered = np.full(len(self), -1)
        renumbered[rows] = np.arange(len(rows))
        numbers = replace(self.numbers, rows=renumbered[self.numbers.rows])
        texts = replace(self.texts, rows=renumbered[self.texts.rows])
        numbers, texts = numbers[numbers.rows >= 0], texts[texts.rows >= 0]
        return replace(self, columns=self.columns[rows], numbers=numbers, texts=texts)

    @cached_property
    def text_keys(self) -> Ints:
        """The key of each text, taken whole."""
        return self._keys_of(self.texts)

    def _keys_of(self, texts: Texts) -> Ints:
        if not len(texts):
            return NO_INTS
        job = texts.keying(self.fields.keys_by_field, len(texts))
        compiled(key_texts, nogil=True)(job)
        return job.keys

    def record(self, row: int, *, as_words: bool = False) -> dict[str, Any]:
        one, names = self.between(row, row + 1), self.fields.names
        fields = one.column_fields.tolist() + one.numbers.fields.tolist()
        values = one.columns[0].tolist() + one.numbers.values.tolist()
        record: dict[str, Value] = {
            names[field]: value
            for field, value in zip(fields, values, strict=True)
            if value == value
        }
        tags: dict[str, set[str]] = {}
        texts = one.texts
        for entry, text in enumerate(texts.strings()):
            name, kind = names[texts.fields[entry]], texts.kinds[entry]
            if kind == TAG:
                tags.setdefault(name, set()).add(text)
            elif kind == PROSE and as_words:
                tags[name] = set(spaced(_alone(text)).strings()[0].split())
            else:
                record[name] = text
        record |= {name: tuple(sorted(found)) for name, found in tags.items() if found}
        return dict(sorted(record.items()))

    @cached_property
    def features(self) -> Features:
        is_prose = self.texts.kinds == PROSE
        whole, words = self.texts, NO_TEXTS
        prose_keys = counts = NO_INTS
        if is_prose.any():
            whole, words = self.texts[~is_prose], spaced(self.texts[is_prose])
            prose_keys, counts = word_keys(words, self.fields.keys_by_field)
        text_keys = self.text_keys if whole is self.texts else self._keys_of(whole)
        number_keys = self.fields.feature_keys(self.numbers.fields)
        parts = [
            (self.numbers.rows, number_keys, self.numbers.values),
            (whole.rows, text_keys, np.ones(len(whole))),
            (np.repeat(words.rows, counts), prose_keys, np.ones(len(prose_keys))),
        ]
        merged = sum((Entries(*part) for part in parts), NO_ENTRIES)
        column_keys = self.fields.feature_keys(self.column_fields)
        # `names` must not hold `self`, which caches it: the cycle would keep the arrays alive.
        names_of, column_fields, numbers = self.fields.names_of, self.column_fields, self.numbers

        def names(keys: Ints) -> Sequence[str]:
            named: dict[int, str] = {}
            for own, fields in (column_keys, column_fields), (number_keys, numbers.fields):
                at = _first_places(own, keys)
                named.update(zip(own[at].tolist(), names_of(fields[at]), strict=True))
            at = _first_places(text_keys, keys)
            texts = whole[at]
            spelled = map(category_name, names_of(texts.fields), texts.strings())
            named.update(zip(text_keys[at].tolist(), spelled, strict=True))
            at = _first_places(prose_keys, keys)
            stops = np.cumsum(counts)
            entries = np.searchsorted(stops, at, side="right")
            distinct = np.unique(entries)
            split = dict(zip(distinct, map(str.split, words[distinct].strings()), strict=True))
            found = (
                split[entry][back] for entry, back in zip(entries, at - stops[entries], strict=True)
            )
            spelled = map(category_name, names_of(words.fields[entries]), found)
            named.update(zip(prose_keys[at].tolist(), spelled, strict=True))
            return [named[key] for key in keys.tolist()]

        starts = np.searchsorted(merged.rows, np.arange(len(self) + 1))
        return Features(column_keys, self.columns, starts, merged.fields, merged.values, names)


def _alone(text: str) -> Texts:
    zero = np.zeros(1, np.int64)
    return Texts.of([text], zero, zero, zero)


def _first_places(keys: Ints, wanted: Ints) -> Ints:
    """Where in `keys` each wanted one that occurs there first stands."""
    if not len(keys):
        return NO_INTS
    sieve = np.zeros(1 << 17, bool)  # a cheap first cut, on bits that every key has at random
    sieve[wanted & 0x1FFFF] = True
    places = np.flatnonzero(sieve[keys & 0x1FFFF])
    distinct, first = np.unique(keys[places], return_index=True)
    return places[first[np.isin(distinct, wanted)]]


@dataclass
class Parsed:
    """A chunk's records, good and bad, before any state has had a say."""

    cells: Cells
    label_codes: Ints
    """Indexes into `label_spellings`."""
    label_spellings: Sequence[Any]
    """As they came; a `BadRecord` stands for what can be no label."""
    ids: list[Any] | None
    times: list[Any] | None
    faults: dict[int, str]
