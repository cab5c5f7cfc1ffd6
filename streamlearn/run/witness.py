"""Looks up a witness's records in the file that they came from, for the summary to show."""

from contextlib import closing
from itertools import chain

import numpy as np

from streamlearn.fields.decoder import Decoder
from streamlearn.formats.files import FileSource
from streamlearn.records.batch import NO_LABEL, Position
from streamlearn.records.options import Reading
from streamlearn.stream import Json

SHOWN = 6
FARTHEST = 1_000_000
"""Records deeper in a file are only named: reading that far again would keep the user waiting."""


def look_up(path: str, encoding: str, reading: Reading, witness: list[Position]) -> list[Json]:
    wanted = [place["record"] for place in witness[:SHOWN] if place["record"] <= FARTHEST]
    found: list[Json] = []
    decoder = Decoder(reading)
    with closing(FileSource(path, encoding=encoding, reading=reading)) as source:
        while len(found) < len(wanted) and (chunks := source.read()) is not None:
            for batch in chain.from_iterable(map(decoder.decode, chunks)):
                rows = np.isin(batch.offsets, wanted) & (batch.labels != NO_LABEL)
                found += [
                    {
                        "position": {"record": int(batch.offsets[row])},
                        "label": batch.label_values[batch.labels[row]],
                        "record": batch.record(row),
                    }
                    for row in np.flatnonzero(rows).tolist()
                ]
    return found
