"""Looks up the records that a summary shows, in the file that they came from."""

from contextlib import closing
from itertools import chain

import numpy as np

from streamlearn.fields.decoder import Decoder
from streamlearn.formats.files import FileSource
from streamlearn.records.batch import NO_LABEL, Position
from streamlearn.records.options import Reading
from streamlearn.stream import Json

FARTHEST = 1_000_000
"""Records deeper in a file are only named: reading that far again would keep the user waiting."""


def look_up(path: str, encoding: str, reading: Reading, positions: list[Position]) -> list[Json]:
    """Each labelled record at one of these positions, once. The file is read to the last."""
    wanted = [place["record"] for place in positions if place["record"] <= FARTHEST]
    reached, last = 0, max(wanted, default=0)
    found: list[Json] = []
    decoder = Decoder(reading)
    with closing(FileSource(path, encoding=encoding, reading=reading)) as source:
        while reached < last and (chunks := source.read()) is not None:
            for batch in chain.from_iterable(map(decoder.decode, chunks)):
                reached = batch.offsets.max(initial=reached)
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
