"""Confluent's framing: a zero byte, a schema id of four bytes, and then the record."""

from collections import Counter
from dataclasses import replace
from itertools import chain

from streamlearn.broker.client import Fetched
from streamlearn.errors import StreamlearnError
from streamlearn.registry.lookup import Lookup
from streamlearn.registry.settings import Registry
from streamlearn.stream import Unreadable

HEADER_BYTES = 5
MOST_FRAMED = 20
"""Without a registry, so many messages of one schema are more than stray damage."""
_MOST_COUNTED_IDS = 10_000
_NEEDS_REGISTRY = Unreadable.because(
    "it is framed for a schema registry; give the registry's URL with --schema-registry"
)


class WithRegistry:
    """An `AsJson` that decodes framed messages, and takes all others for JSON."""

    def __init__(self, registry: Registry) -> None:
        self._lookup = Lookup(registry)

    def __call__(self, chunks: list[Fetched], first: bool) -> list[Fetched] | None:
        headers = [[value and value[:HEADER_BYTES] for value in chunk.values] for chunk in chunks]
        counts = Counter(chain.from_iterable(headers))
        ids = {header: found for header in counts if (found := _schema_id(header)) is not None}
        readers = self._lookup.readers({found: counts[header] for header, found in ids.items()})
        if readers is None:
            return None
        reader_of = {header: readers[found] for header, found in ids.items()}.get

        def decoded(chunk: Fetched, own: list[bytes | None]) -> Fetched:
            values = [
                read(value[HEADER_BYTES:]) if read and value else value
                for value, read in zip(chunk.values, map(reader_of, own), strict=True)
            ]
            return replace(chunk, values=values, originals=chunk.values)

        return list(map(decoded, chunks, headers))


class WithoutRegistry:
    """An `AsJson` that rejects framed messages.

    With `stop`, it raises rather than pass over a framed topic: if the first messages ever read are
    all framed, or once `MOST_FRAMED` have named the same schema.
    """

    def __init__(self, topic: str, stop: bool) -> None:
        self._topic, self._stop = topic, stop
        self._counts = Counter[int]()

    def __call__(self, chunks: list[Fetched], first: bool) -> list[Fetched]:
        values = [value for chunk in chunks for value in chunk.values if value]
        if not values or min(values)[0]:
            return chunks
        ids = list(filter(None, map(_likely_schema_id, values)))
        if len(self._counts) > _MOST_COUNTED_IDS:
            self._counts.clear()
        self._counts.update(ids)
        common = any(self._counts[schema_id] >= MOST_FRAMED for schema_id in ids)
        if self._stop and (common or (first and len(ids) == len(values))):
            raise StreamlearnError(
                f"Topic {self._topic} holds Avro, Protobuf or JSON Schema messages, framed for a "
                "schema registry. Give its URL with --schema-registry; or pass over them as "
                "rejects with --schema-registry none."
            )
        return [
            replace(
                chunk,
                values=[_NEEDS_REGISTRY if _likely_schema_id(v) else v for v in chunk.values],
                originals=chunk.values,
            )
            for chunk in chunks
        ]


def _schema_id(value: bytes | None) -> int | None:
    if value is None or len(value) < HEADER_BYTES or value[0] or value[1] > 127:
        return None  # the API's ids are never negative
    return int.from_bytes(value[1:HEADER_BYTES])


def _likely_schema_id(value: bytes | None) -> int | None:
    """Real ids are small, which tells them from UTF-16 text and most other binary data."""
    return _schema_id(value) if value and value.startswith(b"\0\0") else None
