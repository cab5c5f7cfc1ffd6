"""The quick way through JSON messages. It only saves time: msgspec reads what it declines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from streamlearn.formats.chunks import is_utf8
from streamlearn.formats.machine import WORD_BYTES
from streamlearn.formats.parsing import json_kernel as kernel
from streamlearn.formats.parsing.cells import Cells, Entries
from streamlearn.formats.parsing.fields import IGNORED, MOST_FIELDS, Fields
from streamlearn.formats.parsing.json_text import MAX_VALUES, decode_ids
from streamlearn.formats.parsing.texts import Texts, packed
from streamlearn.jit import Ints, IntTable, compiled

_MOST_KEY_BYTES = 8 << 20
_MOST_NAME_CHARACTERS = 1000
_BUCKETS = 1 << 17
_MOST_SPARSENESS = 4
_decode = msgspec.json.Decoder().decode


@dataclass
class Scanned:
    cells: Cells
    declined: list[int]
    """The rows left blank."""
    reserved: dict[str, tuple[Texts, Ints]]
    """By name, each row's value as it is spelled, and its sort."""

    def values(self, name: str) -> list[Any]:
        texts, sorts = self.reserved[name]
        return [
            None if sort == kernel.NULL else decode_ids(text) if sort < kernel.NULL else text
            for text, sort in zip(texts.strings(), sorts.tolist(), strict=True)
        ]


class JsonScanner:
    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self._slots = list(dict.fromkeys(fields.reading.reserved))
        self._scan = kernel.Scan(
            nodes=np.zeros((MOST_FIELDS, 6), np.int64),
            node_count=1,
            buckets=np.zeros(_BUCKETS, np.int64),
            keys=np.empty(_MOST_KEY_BYTES, np.uint8),
            numbers_by_node=np.zeros(MOST_FIELDS, np.int64),
        )
        self._uses = np.zeros((MOST_FIELDS, 3), np.int64)
        self._paths: list[tuple[str | None, bool]] = [("", False)]
        """By node: its dotted name, if it can have one, and whether it is within a list."""
        self._names: dict[str, int] = {}

    @property
    def full(self) -> bool:
        return self._scan.node_count == MOST_FIELDS or self._scan.key_bytes > _MOST_KEY_BYTES // 2

    def scan(self, messages: Sequence[bytes | None]) -> Scanned:
        scan = self._scan
        text, lengths = _joined(messages)
        if len(scan.tokens) < len(text) // 2:  # kept, since fresh memory is slow to touch
            scan.tokens, scan.values = np.empty((len(text), 4), np.int64), np.empty(len(text))
        scan.text, scan.ends = (
            np.frombuffer(text.ljust(WORD_BYTES), np.uint8),
            np.cumsum(lengths + 1) - 1,
        )
        scan.token_stops, scan.escapes = np.empty(len(messages), np.int64), 0
        scan.numbers_by_node[: scan.node_count] = 0
        tokens = scan.tokens[: compiled(kernel.scan_records, nogil=True)(scan)]
        if scan.escapes:
            text += _unescape(text, tokens)
        self._name_new_nodes()
        return self._place(text, tokens, len(messages))

    def _name_new_nodes(self) -> None:
        known, scan, uses = len(self._paths), self._scan, []
        for parent, key, size in scan.nodes[known : scan.node_count, :3].tolist():
            above, in_list = self._paths[parent]
            own = (
                _string(b'"' + scan.keys[key : key + size].tobytes())
                if size > 0
                else str(-1 - size)
            )
            name = None
            if above is not None and own is not None and len(above + own) < _MOST_NAME_CHARACTERS:
                name = f"{above}.{own}" if parent else own
            in_list |= size < 0
            self._paths.append((name, in_list))
            number = self._names.setdefault(name or "", len(self._names))
            uses.append((number, *self._use(name, in_list)))
        if uses:
            self._uses[known : scan.node_count] = uses

    def _use(self, name: str | None, in_list: bool) -> tuple[int, int]:
        is_prose = name in self._fields.reading.text
        if name is None or (in_list and (is_prose or name in self._slots)):
            return kernel.REFUSED, 0
        if name in self._slots:
            return kernel.RESERVED, self._slots.index(name)
        if (field := self._fields[name]) == IGNORED:
            return kernel.REFUSED if is_prose else kernel.SKIPPED, 0
        return kernel.WORDS if is_prose else kernel.FEATURE, field

    def _place(self, text: bytes, tokens: IntTable, rows: int) -> Scanned:
        counts = self._scan.numbers_by_node[: self._scan.node_count]
        usual = self._uses[np.flatnonzero(counts * _MOST_SPARSENESS >= rows)]
        dense = np.flatnonzero(
            np.bincount(usual[usual[:, kernel.ROLE] == kernel.FEATURE, kernel.FIELD])
        )
        places = np.full(len(self._fields.names), -1)
        places[dense] = np.arange(len(dense))
        placing = kernel.Placing(
            uses=self._uses,
            places=places,
            last_rows=np.zeros(len(self._names), np.int64),
            columns=np.empty((rows, len(dense))),
            entries=np.empty((2, len(tokens)), np.int64),
            entry_values=np.empty(len(tokens)),
            texts=np.empty((5, len(tokens)), np.int64),
            reserved=np.full((len(self._slots), rows), -1),
            declined=np.empty(rows, np.int64),
        )
        declined = placing.declined[
            : compiled(kernel.place_tokens, nogil=True)(self._scan, placing)
        ]
        placing.columns[declined], placing.reserved[:, declined] = np.nan, -1
        entry_rows, entry_fields = placing.entries[:, : placing.entry_count]
        numbers = Entries(entry_rows, entry_fields, placing.entry_values[: placing.entry_count])
        texts = Texts(text, *placing.texts[:, : placing.text_count])
        reserved = {}
        for name, own in zip(self._slots, placing.reserved, strict=True):
            found = self._scan.tokens[own] if len(tokens) else np.empty((rows, 4), np.int64)
            found[own < 0] = 0, kernel.NULL, 0, 0
            _, sorts, starts, stops = found.T
            reserved[name] = Texts.spans(text, starts, stops), sorts
        cells = Cells(self._fields, dense, placing.columns, numbers, texts)
        return Scanned(cells, declined.tolist(), reserved)


def _joined(messages: Sequence[Any]) -> tuple[bytes, Ints]:
    """The messages, each followed by a zero byte, and their lengths.

    One that is absent, is not UTF-8, or is long enough to be past a limit is left empty.
    """
    if all(messages):
        lengths = np.fromiter(map(len, messages), np.int64, len(messages))
        if lengths.max() <= MAX_VALUES and is_utf8(text := b"\0".join([*messages, b""])):
            return text, lengths
    fit = [one if one and len(one) <= MAX_VALUES and is_utf8(one) else b"" for one in messages]
    return b"\0".join([*fit, b""]), np.fromiter(map(len, fit), np.int64, len(fit))


def _unescape(text: bytes, tokens: IntTable) -> bytes:
    """What the strings with a backslash say. Their tokens now point to it, after the text."""
    escaped = np.flatnonzero(tokens[:, kernel.SORT] >= kernel.ESCAPED)
    spans = tokens[escaped, kernel.START :].tolist()
    strings = [_string(text[start - 1 : stop + 1]) for start, stop in spans]
    buffer, starts, stops = packed([string or "" for string in strings])
    sorts = np.where(starts < stops, tokens[escaped, kernel.SORT] - kernel.ESCAPED, kernel.INVALID)
    tokens[escaped, kernel.SORT :] = np.column_stack((sorts, starts + len(text), stops + len(text)))
    return buffer


def _string(spelled: bytes) -> str | None:
    try:
        return str(_decode(spelled))
    except msgspec.DecodeError:
        return None
