"""Takes records out of the envelopes of Kafka Connect and Debezium, and out of `--root`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from msgspec import Raw

from streamlearn.errors import BadRecord, quoted
from streamlearn.formats.chunks import MAX_RECORD_BYTES, converted
from streamlearn.formats.connect import payload_text
from streamlearn.formats.json_text import TOMBSTONE, object_text, without_nan
from streamlearn.records.values import folded
from streamlearn.stream import Messages

PAYLOAD, AFTER = "payload", "after"

_CHANGE_KEYS = frozenset(
    {"before", AFTER, "source", "op", "ts_ms", "ts_us", "ts_ns", "transaction"}
)
_LONGEST_EMPTY = 200
"""The bytes of an envelope with no object in it, such as a bare delete."""
_OPENING = ord("{")
_IN_AFTER = re.compile(r"(^|\.)after\.")
_WITH_ROW, _WITHOUT_ROW = (b'"c"', b'"u"', b'"r"'), (b'"d"', b'"t"', b'"m"')
_decode = msgspec.json.Decoder(dict[str, Raw]).decode


@dataclass
class Envelopes:
    opened: bool = True
    """False for a model whose features are named after the envelope."""
    has_changes: bool = False
    """Whether Debezium's events have come, whose deletes are each followed by a tombstone."""

    def open(self, chunk: Messages, root: str | None, *, root_needed: bool) -> Messages:
        """The chunk's records, without its deletes. Other messages stay as they are."""
        wrapped = self.opened and _may_be_wrapped(chunk.values)
        if not (wrapped or root or self.has_changes):
            return chunk

        def record(message: bytes | None) -> bytes | None:
            if message is None and not self.has_changes:
                raise BadRecord(TOMBSTONE)
            if self.has_changes and message and message.strip() == b"null":  # a dumped tombstone
                return None
            return message and self._record(message, root or "", root_needed)

        return converted(chunk, record)

    def _record(self, message: bytes, path: str, root_needed: bool) -> bytes | None:
        """None for a delete."""
        while (path or (self.opened and _may_be_wrapped([message]))) and (
            found := _members(message)
        ):
            step, _, rest = path.partition(".")
            if self.opened and _is_connect(found):
                if (message := payload_text(found["schema"], found[PAYLOAD])) == b"null":
                    return None
                path = rest if step == PAYLOAD else path
            elif self.opened and _is_change(found) and step in ("", AFTER):
                self.has_changes = True
                if bytes(found["op"]) in _WITHOUT_ROW:
                    return None
                message, path = bytes(found[AFTER]), rest
            elif path and (
                keys := [k for k in found if folded(f"{path}.").startswith(folded(f"{k}."))]
            ):
                key = step if step in keys else keys[0]
                message, path = bytes(found[key]), path[len(key) + 1 :]
            elif path and root_needed:
                raise BadRecord(f"it has no {quoted(step)}; check --root")
            else:
                break
        return message


def inner_names(name: str, root: str | None) -> list[str]:
    """A field's name, and then what it may be called once the envelopes are off."""
    names = [name]
    for wrapper in PAYLOAD, root and root.removeprefix(f"{PAYLOAD}."), PAYLOAD, AFTER:
        if wrapper and folded(names[-1]).startswith(folded(f"{wrapper}.")):
            names.append(names[-1][len(wrapper) + 1 :])
    return names


def label_before(label: str) -> list[str]:
    """For a label such as `after.churn`, the field that in a change event gives it away."""
    return [_IN_AFTER.sub(r"\1before.", label, count=1)] if _IN_AFTER.search(label) else []


def _may_be_wrapped(messages: Sequence[bytes | None]) -> bool:
    """Whether the keys that an envelope needs are among them, which is quick to rule out."""
    nested = [m for m in messages if m and (m.rfind(_OPENING) > 0 or len(m) <= _LONGEST_EMPTY)]
    text = b"".join(nested)
    is_change = (b'"after' in text or b'"before' in text) and b'"op' in text
    return is_change or (b'"payload' in text and b'"schema' in text)


def _members(message: bytes) -> dict[str, Raw]:
    """Nothing if it is no JSON object, of which the reader will name the cause."""
    if len(message) <= MAX_RECORD_BYTES + 1:
        with suppress(ValueError, RecursionError):
            try:
                return _decode(message := object_text(message))
            except msgspec.DecodeError:
                return _decode(without_nan(message))
    return {}


def _is_connect(members: dict[str, Raw]) -> bool:
    if members.keys() != {"schema", PAYLOAD}:
        return False
    schema = bytes(members["schema"])
    return schema == b"null" or (schema.startswith(b"{") and b'"type"' in schema)


def _is_change(members: dict[str, Raw]) -> bool:
    op, after, source = (bytes(members.get(key, b"")) for key in ("op", AFTER, "source"))
    if op in _WITH_ROW:
        fits = after.startswith((b"{", b'"{'))
    else:
        fits = op in _WITHOUT_ROW and (after == b"null" or (not after and "before" in members))
    return fits and (source.startswith(b"{") or members.keys() <= _CHANGE_KEYS)
