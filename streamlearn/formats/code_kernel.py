"""Numbers the distinct hashes in an array, without the sorting that numpy would do."""

from streamlearn.jit import Ints


def code_hashes(hashes: Ints, slots: Ints, codes: Ints, firsts: Ints) -> int:
    """Write each hash's code, and where each code first occurs. Returns how many there are.

    `slots` starts as zeros. Its size is a power of two, and above the number of hashes.
    """
    count, mask = 0, len(slots) - 1
    for at in range(len(hashes)):
        slot = hashes[at] & mask
        while slots[slot] and hashes[firsts[slots[slot] - 1]] != hashes[at]:
            slot = (slot + 1) & mask
        if not slots[slot]:
            firsts[count] = at
            count += 1
            slots[slot] = count
        codes[at] = slots[slot] - 1
    return count
