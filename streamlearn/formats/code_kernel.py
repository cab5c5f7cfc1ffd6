"""Numbers the distinct hashes in a table's columns, without the sorting that numpy would do."""

from streamlearn.jit import Ints, IntTable


def code_hashes(columns: IntTable, slots: Ints, codes: IntTable, firsts: Ints) -> int:
    """Write the code of each hash, and where each code first occurs. Returns how many there are.

    `codes` is `columns` transposed, and `firsts` counts cells column by column. No code is in two
    columns. `slots` starts as zeros. Its size is a power of two, and above a column's.
    """
    count, mask = 0, len(slots) - 1
    width, height = columns.shape
    for column in range(width):
        hashes, earlier, start = columns[column], count, column * height
        for row in range(height):
            slot = hashes[row] & mask
            # A slot that an earlier column has filled is free again.
            while slots[slot] > earlier and hashes[firsts[slots[slot] - 1] - start] != hashes[row]:
                slot = (slot + 1) & mask
            if slots[slot] <= earlier:
                firsts[count] = start + row
                count += 1
                slots[slot] = count
            codes[row, column] = slots[slot] - 1
    return count
