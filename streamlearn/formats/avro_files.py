"""Avro container files as chunks of JSON messages."""

import io
import os
from collections.abc import Iterator
from itertools import islice

from streamlearn.errors import StreamlearnError, quoted
from streamlearn.formats.chunks import JsonLines
from streamlearn.records.batch import NO_PARTITION

_CHUNK_BYTES = 1 << 20


def read_avro(
    file: io.BufferedReader, name: str, records: int, most_rows: int
) -> Iterator[tuple[JsonLines, int, float]]:
    """The chunks after that many records, each with the records and the share read so far."""
    try:
        import fastavro

        from streamlearn.formats.avro_values import json_text
    except ImportError as error:
        raise StreamlearnError(
            f"{name} is Avro, which needs an extra: pip install 'streamlearn[avro]'"
        ) from error
    size, rows = os.fstat(file.fileno()).st_size, 1
    file.seek(0)
    try:
        rest = islice(fastavro.reader(file), records, None)
        while values := list(map(json_text, islice(rest, rows))):
            first, records = records + 1, records + len(values)
            chunk = JsonLines(NO_PARTITION, range(first, records + 1), values)
            yield chunk, records, file.tell() / size
            rows = min(most_rows, _CHUNK_BYTES * len(values) // sum(map(len, values)) + 1)
    except Exception as error:  # each codec has errors of its own
        raise StreamlearnError(
            f"Cannot read {name} as Avro ({quoted(str(error), 200)[1:-1]}); export it again"
        ) from error
