"""Bad records as they came, for the user to find and mend."""

from dataclasses import replace

from streamlearn.formats.chunks import NOT_TEXT, Chunk, JsonLines, Table
from streamlearn.jit import Ints
from streamlearn.records.batch import NO_PARTITION, Reject, position


def rejects_of(chunk: Chunk, faults: dict[int, str], good: Ints, rows: range) -> list[Reject]:
    """The rejects among some rows of a chunk, in order, each placed among the `good` rows."""
    rejects = [reject_at(chunk, row, faults[row]) for row in sorted(faults) if row in rows]
    if isinstance(chunk, Table):
        rejects += [reject for reject in chunk.rejects if reject.row in rows]
        rejects.sort(key=lambda reject: reject.position["record"])
    return [replace(reject, row=int(good.searchsorted(reject.row))) for reject in rejects]


def reject_at(chunk: Chunk, row: int, cause: str) -> Reject:
    if isinstance(chunk, Table):
        text, line = chunk.origin(row)
        return Reject(row, position(NO_PARTITION, chunk.offsets[row]), cause, text, line=line)
    where = position(chunk.partitions[row], chunk.offsets[row])
    raw = (chunk.originals or chunk.values)[row]
    if isinstance(chunk, JsonLines):
        line = chunk.lines[row] if chunk.lines else None
        return Reject(row, where, cause, raw and raw.removesuffix(b"\n"), line=line)
    if cause == NOT_TEXT:  # whose advice is for files
        cause = "it is not UTF-8 text; have its producer send UTF-8"
    return Reject(row, where, cause, raw, chunk.keys[row] if chunk.keys else None)
