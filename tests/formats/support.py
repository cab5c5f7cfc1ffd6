"""Reads inputs to plain values that tests can compare."""

import json
from dataclasses import dataclass, field

from streamlearn.fields.decoder import Decoder, trained_dialect
from streamlearn.formats.files import FileSource
from streamlearn.formats.publishing import as_json
from streamlearn.records.options import Reading
from streamlearn.stream import Messages


@dataclass
class Result:
    features: list = field(default_factory=list)
    labels: list = field(default_factory=list)
    ids: list = field(default_factory=list)
    offsets: list = field(default_factory=list)
    rejects: list = field(default_factory=list)
    left_out: list = field(default_factory=list)
    notices: list = field(default_factory=list, compare=False)
    batches: list = field(default_factory=list, compare=False, repr=False)
    decoder: Decoder | None = field(default=None, compare=False)

    def add(self, batch):
        before = len(self.labels)
        self.batches.append(batch)
        self.features += named_features(batch.features)
        self.labels += [None if code < 0 else batch.label_values[code] for code in batch.labels]
        self.ids += batch.ids or []
        self.offsets += batch.offsets.tolist()
        self.rejects += [(before + r.row, *r.position.values(), r.cause) for r in batch.rejects]
        self.left_out += [(before, name) for name in batch.left_out]
        self.notices += batch.notices

    def told(self, words):
        return sum(words in notice for notice in self.notices)


def named_features(features):
    column_names, names = features.names(features.column_keys), features.names(features.keys)
    starts, values = features.starts.tolist(), features.values.tolist()
    records = []
    for row, cells in enumerate(features.columns.tolist()):
        own = slice(starts[row], starts[row + 1])
        pairs = [*zip(column_names, cells, strict=True), *zip(names[own], values[own], strict=True)]
        records.append({name: value for name, value in pairs if value == value})
    return records


def drain(source):
    try:
        while (chunks := source.read()) is not None:
            yield from chunks
    finally:
        source.close()


def published(path):
    return [message for chunk in drain(FileSource(str(path))) for message in as_json(chunk)[0]]


def decode(chunks, state=None, training=True, **options):
    result = Result(decoder=Decoder(Reading(**options), state, training=training))
    for chunk in chunks:
        for batch in result.decoder.decode(chunk):
            result.add(batch)
    result.notices += result.decoder.finish()
    return result


def read(path, encoding="utf-8", small=False, state=None, training=True, **options):
    reading = Reading(**options)
    trained = None if training else trained_dialect(state)
    source = FileSource(
        str(path), encoding=encoding, small_chunks=small, reading=reading, trained=trained
    )
    return decode(drain(source), state, training, **options)


def messages(records, size=1_000_000):
    """Chunks numbered as a file's records are."""
    values = [json.dumps(one).encode() if isinstance(one, dict) else one for one in records]
    for start in range(0, len(values), size):
        part = values[start : start + size]
        yield Messages(-1, range(start + 1, start + 1 + len(part)), part)
