"""The values of JSON messages: in bulk by the scanner, and what it declines by msgspec."""

from collections.abc import Sequence
from itertools import chain, compress
from typing import Any

import numpy as np

from streamlearn.errors import BadRecord, quoted
from streamlearn.formats.parsing.cells import Cells, Entries, Parsed
from streamlearn.formats.parsing.fields import IGNORED, Fields
from streamlearn.formats.parsing.json_scanner import JsonScanner
from streamlearn.formats.parsing.json_text import decode_ids, load
from streamlearn.formats.parsing.texts import CATEGORY, NO_INTS, PROSE, TAG, Texts
from streamlearn.jit import Ints
from streamlearn.records.values import MAX_MAGNITUDE, flatten

_FEWEST_TO_SCAN = 8
_NUMBER, _TEXT, _TAGS, _NOTHING = range(4)
_SORTS = {
    float: _NUMBER,
    int: _NUMBER,
    bool: _NUMBER,
    str: _TEXT,
    tuple: _TAGS,
    type(None): _NOTHING,
}
_SCALARS = frozenset(_SORTS)


class JsonParser:
    def __init__(self, fields: Fields) -> None:
        self.fields = fields
        self._scanner: JsonScanner | None = None

    @property
    def full(self) -> bool:
        return self.fields.full or bool(self._scanner and self._scanner.full)

    def parse(self, messages: Sequence[bytes | None]) -> Parsed:
        reading, count = self.fields.reading, len(messages)
        codes, spellings = np.zeros(count, np.int64), list[Any]([None])
        if count >= _FEWEST_TO_SCAN:
            self._scanner = self._scanner or JsonScanner(self.fields)
            scanned = self._scanner.scan(messages)
            cells, others = scanned.cells, scanned.declined
            codes, spellings = scanned.reserved[reading.label][0].coded()
            reserved = {
                name: scanned.values(name)
                for name in (reading.id, reading.time)
                if name is not None
            }
        else:
            cells, others = Cells(self.fields, NO_INTS, np.empty((count, 0))), list(range(count))
            reserved = {name: [None] * count for name in reading.reserved}
        labels = []
        records, rows, faults = [], [], {}
        for row in others:
            try:
                record, own = self._features_of(load(messages[row]))
            except BadRecord as fault:
                faults[row] = str(fault)
                continue
            if reading.id is not None and type(own[reading.id]) is float:
                own[reading.id] = _take(load(messages[row], decode_ids), reading.id)
            records.append(record)
            rows.append(row)
            labels.append(own[reading.label])
            for name, values in reserved.items():
                values[row] = own[name]
        if records:
            self._add(cells, records, rows)
            own_codes, own_spellings = coded(labels)
            codes[rows] = own_codes + len(spellings)
            spellings += own_spellings
        return Parsed(
            cells,
            codes,
            spellings,
            ids=None if reading.id is None else reserved[reading.id],
            times=None if reading.time is None else reserved[reading.time],
            faults=faults,
        )

    def _features_of(self, record: dict[str, Any]) -> tuple[dict[Any, Any], dict[str, Any]]:
        """A record with no nesting left, and the values of its reserved fields."""
        reading = self.fields.reading
        own = {name: _take(record, name) for name in dict.fromkeys(reading.reserved)}
        for name, value in own.items():
            if type(value) not in _SCALARS:
                own[name] = BadRecord(f"field {quoted(name)} is a list or object; give one value")
                if name != reading.label:  # whose fault counts only in training
                    raise own[name]
        for name in reading.drop:
            _take(record, name)
        prose = {}
        for name in reading.text:
            if (value := _take(record, name)) is not None:
                prose[name] = as_prose(value)
        nested = not _SCALARS.issuperset(map(type, record.values()))
        flat: dict[Any, Any] = flatten(record) if nested else record
        flat.update(prose)
        return flat, own

    def _add(self, cells: Cells, records: list[dict[str, Any]], record_rows: list[int]) -> None:
        rows = np.repeat(record_rows, list(map(len, records)))
        names = chain.from_iterable(records)
        fields = np.fromiter(map(self.fields.__getitem__, names), np.int64, len(rows))
        values = list(chain.from_iterable(map(dict.values, records)))
        sorts = np.frombuffer(bytes(map(_SORTS.__getitem__, map(type, values))), np.uint8)
        sorts = np.where(fields == IGNORED, _NOTHING, sorts)
        chosen = sorts == _NUMBER
        numbers = list(compress(values, chosen.tobytes()))
        try:
            floats = np.array(numbers, np.float64)
        except OverflowError:
            floats = np.array([n if abs(n) <= MAX_MAGNITUDE else np.inf for n in numbers], float)
        cells.numbers += Entries(rows[chosen], fields[chosen], floats)
        if (chosen := sorts == _TEXT).any():
            kinds = np.full(np.count_nonzero(chosen), CATEGORY)
            for name in self.fields.reading.text:
                kinds[fields[chosen] == self.fields[name]] = PROSE
            texts = list(compress(values, chosen.tobytes()))
            cells.texts += Texts.of(texts, rows[chosen], fields[chosen], kinds)
        if (chosen := sorts == _TAGS).any():
            lists = list(compress(values, chosen.tobytes()))
            at = np.repeat(np.flatnonzero(chosen), list(map(len, lists)))
            tags = list(chain.from_iterable(lists))
            cells.texts += Texts.of(tags, rows[at], fields[at], np.full(len(at), TAG))


def _take(record: dict[str, Any], name: str) -> Any:
    """Remove and return the value that has this dotted name."""
    if name in record:
        return record.pop(name)
    dot = 0
    while dot := name.find(".", dot) + 1:
        inner = record.get(name[: dot - 1])
        if isinstance(inner, dict) and (value := _take(inner, name[dot:])) is not None:
            return value
    return None


def as_prose(value: object) -> str | None:
    """What a `--text` field says, whatever JSON value it holds."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, int | float):
        return str(value)
    if isinstance(value, list) and _SCALARS.issuperset(map(type, value)):
        return " ".join(str(item) for item in value if item is not None)
    raise BadRecord("a --text field holds an object; name a field inside it, as in post.title")


def coded(labels: Sequence[Any]) -> tuple[Ints, Sequence[Any]]:
    """Each label's index among the distinct ones, and those."""
    codes = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    if (0 in codes or 1 in codes) and len(set(map(type, labels)) & {bool, int, float}) > 1:
        return np.arange(len(labels)), labels  # a dict takes true and 1 for the same
    return np.fromiter(map(codes.__getitem__, labels), np.int64, len(labels)), list(codes)
