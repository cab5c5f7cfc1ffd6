"""Copies values out of records that msgspec has checked and packed as MessagePack.

Going through the packed form spares a Python call for every value.
"""

from streamlearn.jit import Bytes, IntTable

SKIP, COLUMN, FIELD, KIND, AFTER = range(5)
"""A step of a plan, one for each value in a record: the bytes before it, its column, its field,
the kind of its text, and the step to go on with if it is null."""

WIDTH, INLINE, SORT = range(3)
"""What a first byte says: how many bytes of size follow, the size it holds itself, and a sort."""

OTHER, NULL, BOOLEAN, TEXT, LIST = range(5)
FLOAT_BYTE = 0xCB
TAG_KIND = 1


def unpack(
    packed: Bytes, plan: IntTable, formats: IntTable, bits: IntTable, texts: IntTable
) -> int:
    """Fill the columns' bits and the texts' five rows. Returns the number of texts."""
    count = at = 0
    for row in range(len(bits)):
        step = items = 0
        while step < len(plan):
            if not items:
                at += plan[step, SKIP]
            first = packed[at]
            at += 1
            if first == FLOAT_BYTE:
                value = 0
                for byte in range(8):
                    value = value << 8 | packed[at + byte]
                at += 8
                if plan[step, COLUMN] >= 0:
                    bits[row, plan[step, COLUMN]] = value
                step += 1
                continue
            value, sort = formats[first, INLINE], formats[first, SORT]
            for _ in range(formats[first, WIDTH]):
                value = value << 8 | packed[at]
                at += 1
            if sort == TEXT:
                if plan[step, FIELD] >= 0:
                    texts[0, count] = row
                    texts[1, count] = plan[step, FIELD]
                    texts[2, count] = TAG_KIND if items else plan[step, KIND]
                    texts[3, count] = at
                    texts[4, count] = at + value
                    count += 1
                at += value
                items -= items > 0
            elif sort == BOOLEAN and plan[step, COLUMN] >= 0:
                bits[row, plan[step, COLUMN]] = value
            elif sort == LIST and plan[step, AFTER] == step + 1:
                items = value
            if not items:
                step = plan[step, AFTER] if sort == NULL else step + 1
    return count
