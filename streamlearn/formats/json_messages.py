"""The cells of JSON messages. msgspec reads them into a learned type, or failing that to dicts."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice, repeat
from typing import Any

import msgspec
import numpy as np

from streamlearn.errors import BadRecord, quoted
from streamlearn.formats.cells import NO_INTS, Cells, Coder, Request, Unread, Written, coded
from streamlearn.formats.json_schema import Schema
from streamlearn.formats.json_text import MAX_VALUES, load
from streamlearn.jit import Floats, Ints
from streamlearn.records.values import MAX_MAGNITUDE, Numeral, leaves, read_id

_SAMPLE = 64
_BLOCK = 500  # messages whose Python objects still fit the CPU's cache
_MOST_PATIENCE = 20_000
_MOST_ABSENT = 8
"""A schema is worth having while it has at most so many times the fields of a usual record."""
_NUMBERS = (int, Numeral)
_OBJECT: Written = {}


class JsonReader:
    """Holds only a schema, on which no result depends."""

    def __init__(self, request: Request) -> None:
        self.request, self._whole = request, request.as_written | request.dropped
        self._schema, self._names = Schema(), set[str]()
        self._decode = self._schema.decoder().decode
        self._misfits: list[bytes | None] = []
        self._patience = 0
        self._waited = 1

    def cells(self, messages: Sequence[bytes | None]) -> Cells:
        request, count = self.request, len(messages)
        if self._waited > self._patience:
            self._learn([*self._misfits, *messages[:: count // _SAMPLE + 1]])
        misfits, tables, lists = list[int](), [], dict[str, list[Any]]()
        coders, blocks = defaultdict[str, Coder](Coder), defaultdict[str, list[Ints]](list)
        for start in range(0, count or 1, _BLOCK):
            names, table, others, odd = self._typed(messages[start : start + _BLOCK])
            misfits += [start + row for row in odd]
            tables.append(table)
            for name, some in others.items():
                if name in request.as_written:
                    lists.setdefault(name, []).extend(some)
                elif request.is_feature(name):
                    blocks[name].append(coders[name].codes(some))
        columns = np.concatenate(tables)
        self._waited += len(misfits)
        short = (m for row in misfits if (m := messages[row]) and len(m) <= MAX_VALUES)
        self._misfits += islice(short, _SAMPLE - len(self._misfits))
        if not all(used := list(map(request.is_feature, names))):
            names, columns = list(filter(request.is_feature, names)), columns[:, used]
        for name in sorted(request.as_written):
            lists.setdefault(name, [None] * count)
        faults: dict[int, str] = {}
        terms, rows, codes, factors = self._loose(messages, misfits, lists, faults)
        fields = {name: (np.concatenate(blocks[name]), [*coders[name].distinct]) for name in blocks}
        fields |= {n: _coded_as_written(lists[n]) for n in filter(request.is_feature, lists)}
        grid = []
        for name, (own, distinct) in fields.items():
            grid.append(own + len(terms))
            terms += zip(repeat(name), distinct)
        if grid:
            rows = np.concatenate((np.repeat(np.arange(count), len(grid)), rows))
            codes = np.concatenate((np.column_stack(grid).ravel(), codes))
        if misfits:
            order = np.argsort(rows, kind="stable")
            factors = np.concatenate((np.ones(count * len(grid)), factors))[order]
            rows, codes = rows[order], codes[order]
        ids, times, weights = (
            None if name is None else _single(name, lists[name], faults)
            for name in (request.id, request.time, request.weight)
        )
        labels = _coded_as_written(lists[request.label])
        scaled = factors if misfits else None
        entries = Unread.of(terms), rows, codes, scaled
        return Cells(names, columns, *entries, *labels, ids, times, weights, faults)

    def _columns(self, structs: list[Any]) -> tuple[list[str], Floats, dict[str, list[Any]]]:
        """The fields of numbers, their table, and the values of each other field."""
        names, tables, lists = list[str](), [np.empty((len(structs), 0))], {}
        for found, values in self._schema.columns(structs):
            if isinstance(values, list):
                lists[found[0]] = values
            else:
                names += found
                tables.append(values)
        return names, tables[-1] if len(tables) <= 2 else np.hstack(tables), lists

    def _typed(
        self, messages: Sequence[bytes | None]
    ) -> tuple[list[str], Floats, dict[str, list[Any]], list[int]]:
        """What `_columns` gives, and the rows that do not fit the schema and so are empty there."""
        structs, misfits = list[Any](), []
        # A long message may be past a limit, which `load` checks.
        if max(map(len, filter(None, messages)), default=0) > MAX_VALUES:
            messages = [m if m and len(m) <= MAX_VALUES else None for m in messages]
        rest: Any = iter(messages)
        while len(structs) < len(messages):
            try:
                structs.extend(map(self._decode, rest))
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, TypeError):  # or None
                misfits.append(len(structs))
                structs.append(self._schema.empty)
        names, table, lists = self._columns(structs)
        if (huge := np.abs(table) > MAX_MAGNITUDE).any():
            for row in np.flatnonzero(huge.any(axis=1)).tolist():
                structs[row] = self._schema.empty
                misfits.append(row)
            names, table, lists = self._columns(structs)
        return names, table, lists, misfits

    def _learn(self, messages: list[bytes | None]) -> None:
        """Each time waits for twice as many misfits, so that records with no schema cost little."""
        widths = []
        for message in messages:
            if message and len(message) <= MAX_VALUES:
                with suppress(BadRecord):
                    widths.append(len(leaves(record := load(message), self._whole)))
                    self._schema.learn(record, self.request, self._names)
        if widths and len(self._names) > _MOST_ABSENT * (np.median(widths) + 4):
            self._schema, self._names = Schema(), set()
        self._decode = self._schema.decoder().decode
        self._patience = min(2 * self._patience + 8, _MOST_PATIENCE)
        self._misfits, self._waited = [], 0

    def _loose(
        self,
        messages: Sequence[bytes | None],
        misfits: list[int],
        lists: dict[str, list[Any]],
        faults: dict[int, str],
    ) -> tuple[list[tuple[str, Any]], Ints, Ints, Floats]:
        """The entries of the records that did not fit. Values as written are put in `lists`."""
        if not misfits:
            return [], NO_INTS, NO_INTS, np.zeros(0)
        request, rows, codes, factors = self.request, [], [], []
        terms: dict[tuple[str, Any], int] = {}
        for row in misfits:
            try:
                flat = leaves(load(messages[row]), self._whole)
            except BadRecord as fault:
                faults[row] = str(fault)
                continue
            for name, value in flat.items():
                if name in request.as_written:
                    lists[name][row] = value
                elif request.is_feature(name):
                    number = float(value) if type(value) is Numeral else value
                    plain = type(value) in _NUMBERS and abs(number) <= MAX_MAGNITUDE
                    codes.append(terms.setdefault((name, 1.0 if plain else number), len(terms)))
                    factors.append(number if plain else 1.0)
                    rows.append(row)
        places = np.array([rows, codes], np.int64)
        return list(terms), places[0], places[1], np.array(factors, np.float64)


def _coded_as_written(values: list[Any]) -> tuple[Ints, list[Written]]:
    kinds = set(map(type, values))
    if kinds & {list, dict} or {bool, int} <= kinds:  # unhashable, or true would pass for 1
        return np.arange(len(values)), list(map(_written, values))
    codes, distinct = coded(values)
    return codes, list(map(_written, distinct))


def _written(value: Any) -> Written:
    if value is None or type(value) is str:
        return value
    if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
        return tuple(str(_written(item)) for item in value if item is not None)
    if isinstance(value, list | dict):
        return _OBJECT
    return str(value).lower() if isinstance(value, bool) else str(value)


def _single(name: str, values: list[Any], faults: dict[int, str]) -> list[Any]:
    """Ids, times or weights as JSON holds them. A list or object is added to the faults."""
    if not {Numeral, list, dict} & set(map(type, values)):
        return values
    for row, value in enumerate(values):
        if isinstance(value, list | dict):
            faults.setdefault(row, f"field {quoted(name)} is a list or object; give one value")
            values[row] = None
    return [read_id(value) if type(value) is Numeral else value for value in values]
