"""Keys, codes and first judgements of texts, straight from their bytes."""

from streamlearn.formats.machine import peek
from streamlearn.jit import Bytes, Ints, Struct, struct
from streamlearn.records.hash_kernel import text_key

SPACE = LOWER_CASE = 32
ODD_START, ODD_END = 1, 2
LONGEST_WORD = 8


@struct
class Keying(Struct):
    """Texts and their fields, and room for what the kernels write."""

    text: Bytes
    starts: Ints
    stops: Ints
    text_fields: Ints
    field_keys: Ints
    keys: Ints
    counts: Ints


def find_doubts(
    text: Bytes, starts: Ints, stops: Ints, edges: Bytes, words: Ints, found: Ints
) -> int:
    """Write which texts are empty, have an odd first or last byte, or may be one of the words.

    `words` holds, by length and first byte, a word's bytes in lower case; -1 stands for several.
    """
    count = 0
    for entry in range(len(starts)):
        start, stop = starts[entry], stops[entry]
        doubtful = start == stop
        if not doubtful:
            first, last = peek(text, start), peek(text, stop - 1)
            doubtful = (peek(edges, first) & ODD_START) | (peek(edges, last) & ODD_END) != 0
            word = words[min(stop - start, LONGEST_WORD + 1) << 8 | first]
            if word:
                spelled = 0
                for at in range(start, stop):
                    spelled = spelled << 8 | peek(text, at) | LOWER_CASE
                doubtful |= (spelled == word) | (word < 0)
        found[count] = entry
        count += doubtful
    return count


def key_texts(job: Keying) -> None:
    fields, field_keys, keys = job.text_fields, job.field_keys, job.keys
    text, starts, stops = job.text, job.starts, job.stops
    for entry in range(len(keys)):
        keys[entry] = text_key(field_keys[fields[entry]], text, starts[entry], stops[entry])


def key_words(job: Keying) -> int:
    """Write the keys of the words between spaces, and each text's count. Returns the total."""
    text, keys, counts, total = job.text, job.keys, job.counts, 0
    for entry in range(len(counts)):
        before, at, stop = total, job.starts[entry], job.stops[entry]
        while at < stop:
            start = at
            while at < stop and peek(text, at) != SPACE:
                at += 1
            if at > start:
                keys[total] = text_key(job.field_keys[job.text_fields[entry]], text, start, at)
                total += 1
            at += 1
        counts[entry] = total - before
    return total


def code_texts(
    text: Bytes, starts: Ints, stops: Ints, recent: Ints, codes: Ints, firsts: Ints
) -> int:
    """Number the texts so that most equal ones share a code. Returns how many codes there are.

    `recent` holds the last code for each hash; it starts as -1, and its size is a power of two.
    """
    count = 0
    for entry in range(len(codes)):
        start, stop, slot = starts[entry], stops[entry], 0
        for at in range(start, stop):
            slot = (slot * 61 + peek(text, at)) & (len(recent) - 1)
        known = recent[slot] >= 0
        if known:
            other = firsts[recent[slot]]
            known = stops[other] - starts[other] == stop - start
            for at in range((stop - start) * known):
                known &= peek(text, start + at) == peek(text, starts[other] + at)
        if not known:
            recent[slot], firsts[count] = count, entry
            count += 1
        codes[entry] = recent[slot]
    return count
