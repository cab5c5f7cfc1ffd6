"""The values of consecutive records, read: as features, or as one record at a time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np

from streamlearn.fields.roles import Roles
from streamlearn.fields.terms import CATEGORY, NOTHING, NUMBER, TIME_PART, Terms, field_keys
from streamlearn.formats.cells import Cells
from streamlearn.jit import Floats, Ints, Mask, StridedTable
from streamlearn.records.batch import Features
from streamlearn.records.values import is_plain

Unusable = list[tuple[int, str, str]]
"""The row, the field and the cause of each value that cannot be used."""


@dataclass
class Contents:
    """Columns of numbers, and entries: entry e gives record `rows[e]` the term `codes[e]`."""

    column_names: Sequence[str]
    columns: StridedTable
    terms: Terms
    rows: Ints
    codes: Ints
    numbers: Floats
    """Each entry's number, or 1 for a text."""

    @classmethod
    def of(cls, cells: Cells, roles: Roles) -> tuple[Self, Unusable]:
        terms, codes = Terms(cells.terms, roles), cells.codes
        unusable = []
        if terms.faults:
            at = np.flatnonzero(np.isin(codes, list(terms.faults)))
            found = zip(cells.rows[at].tolist(), codes[at].tolist(), strict=True)
            unusable = sorted((row, cells.terms.name(c), terms.faults[c]) for row, c in found)
        numbers = terms.numbers[codes]
        if cells.factors is not None:
            numbers *= cells.factors
        contents = cls(cells.column_names, cells.columns, terms, cells.rows, codes, numbers)
        if roles.missing_numbers:
            gaps = np.isin(cells.columns, roles.missing_numbers)
            contents.columns = np.where(gaps, np.nan, cells.columns)
            gaps = np.isin(numbers, roles.missing_numbers) & (terms.kinds[codes] == NUMBER)
            contents = contents._entries(~gaps)
        return contents._without_terms(terms.kinds == NOTHING), unusable

    def __len__(self) -> int:
        return len(self.columns)

    def only(self, rows: Ints) -> Self:
        """These rows, which ascend."""
        if len(rows) == len(self):
            return self
        first, last = (rows[0], rows[-1]) if len(rows) else (0, -1)
        near = self._entries(slice(*self.rows.searchsorted((first, last + 1))))
        renumbered = np.full(last + 1 - first, -1)
        renumbered[rows - first] = np.arange(len(rows))
        near = replace(near, columns=self.columns[rows], rows=renumbered[near.rows - first])
        return near._entries(near.rows >= 0)

    def without(self, names: Collection[str]) -> Self:
        """Without the categories of these fields."""
        if not names:
            return self
        gone = np.array([name in names for name in self.terms.names], bool)
        return self._without_terms(gone[self.terms.fields] & (self.terms.kinds == CATEGORY))

    def _without_terms(self, gone: Mask) -> Self:
        return self._entries(~gone[self.codes]) if gone.any() else self

    def _entries(self, at: Mask | slice) -> Self:
        return replace(self, rows=self.rows[at], codes=self.codes[at], numbers=self.numbers[at])

    @cached_property
    def present(self) -> tuple[set[str], dict[str, Ints]]:
        """The fields that have numbers here, and the terms of those that have texts."""
        absent: Any = np.isnan(self.columns[:1]).all(axis=0)
        if absent.any():
            absent = np.isnan(self.columns).all(axis=0)
        numeric = set(compress(self.column_names, (~absent).tolist()))
        if not len(self.codes):
            return numeric, {}
        terms, used = self.terms, np.zeros(len(self.terms.kinds), bool)
        used[self.codes] = True
        fields = terms.fields[used & (terms.kinds == NUMBER)].tolist()
        numeric.update(map(terms.names.__getitem__, fields))
        texts = np.flatnonzero(used & (terms.kinds != NUMBER))
        return numeric, {terms.names[at]: texts[own] for at, own in groups(terms.fields[texts])}

    def record(self, row: int, *, as_learned: bool = False) -> dict[str, Any]:
        """A row by field. `as_learned` gives as tuples the texts that `flatten` would read anew."""
        cells = zip(self.column_names, self.columns[row].tolist(), strict=True)
        record: dict[str, Any] = {name: value for name, value in cells if value == value}
        terms, own = self.terms, slice(self._starts[row], self._starts[row + 1])
        for term, number in zip(self.codes[own].tolist(), self.numbers[own].tolist(), strict=True):
            value = terms.values[term]
            if isinstance(value, float):
                value = number
            elif as_learned and isinstance(value, str):
                if terms.kinds[term] != CATEGORY or not is_plain(value):
                    value = tuple(sorted(set(terms.pieces(term))))
            elif isinstance(value, str):
                value = str(value)  # a user's model may keep it, and so pickle its class
            if value != ():
                record[terms.names[terms.fields[term]]] = value
        names = sorted(record)
        fields = terms.as_learned(names) if as_learned else names
        return dict(zip(fields, map(record.__getitem__, names), strict=True))

    @cached_property
    def _starts(self) -> Ints:
        return self.rows.searchsorted(np.arange(len(self) + 1))

    def prepare(self) -> object:
        """Work out now what a decoder is sure to ask for."""
        return self.present, self.features

    @cached_property
    def features(self) -> Features:
        terms, column_names = self.terms, self.terms.as_learned(self.column_names)
        starts, values, places = self._starts, self.numbers, terms.bounds[self.codes]
        if (terms.kinds > TIME_PART).any():  # then an entry may have any number of keys
            counts = np.diff(terms.bounds)[self.codes]
            before = np.concatenate(([0], np.cumsum(counts)))
            places = np.repeat(places - before[:-1], counts) + np.arange(before[-1])
            starts, values = before[starts], np.repeat(values, counts)
        column_keys = field_keys(column_names)

        def names(keys: Ints) -> list[str]:
            named = dict(zip(column_keys.tolist(), column_names, strict=True))
            named |= terms.feature_names(keys)
            return [named[key] for key in keys.tolist()]

        return Features(column_keys, self.columns, starts, terms.keys[places], values, names)


def groups(numbers: Ints) -> list[tuple[int, Ints]]:
    """Each distinct one of some small numbers, with the places where it stands."""
    counts = np.bincount(numbers)
    narrow = np.min_scalar_type(len(counts))  # which numpy sorts in linear time
    order, stops = np.argsort(numbers.astype(narrow), kind="stable"), np.cumsum(counts).tolist()
    spans = enumerate(zip([0, *stops], stops, strict=False))
    return [(number, order[start:stop]) for number, (start, stop) in spans if start < stop]
