"""Bad records as they came, for the user to find and mend."""

from dataclasses import replace

import numpy as np

from streamlearn.formats.chunks import NOT_TEXT, Chunk, JsonLines, Table
from streamlearn.jit import Ints
from streamlearn.records.batch import NO_PARTITION, Reject, position


def rejects_of(chunk: Chunk, faults: dict[int, str], good_rows: Ints) -> list[Reject]:
    """A chunk's own rejects and its rows with faults, in order, placed among the good rows."""
    rejects = [reject_at(chunk, row, cause) for row, cause in sorted(faults.items())]
    if isinstance(chunk, Table):
        rejects = sorted([*rejects, *chunk.rejects], key=lambda reject: reject.position["record"])
    if not faults:
        return rejects
    places = np.searchsorted(good_rows, [reject.row for reject in rejects]).tolist()
    return [replace(reject, row=row) for reject, row in zip(rejects, places, strict=True)]


def reject_at(chunk: Chunk, row: int, cause: str) -> Reject:
    if isinstance(chunk, Table):
        text, line = chunk.origin(row)
        return Reject(row, position(NO_PARTITION, chunk.offsets[row]), cause, text, line=line)
    where, raw = position(chunk.partition, chunk.offsets[row]), chunk.values[row]
    if isinstance(chunk, JsonLines):
        line = chunk.lines[row] if chunk.lines else None
        return Reject(row, where, cause, raw and raw.removesuffix(b"\n"), line=line)
    if cause == NOT_TEXT:  # whose advice is for files
        cause = "it is not UTF-8 text; have its producer send UTF-8"
    return Reject(row, where, cause, raw, chunk.keys[row] if chunk.keys else None)
