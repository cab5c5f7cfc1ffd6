"""Finds the cells of delimited text. Every text here ends with a line end."""

from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

from streamlearn.formats.machine import BLOCK, matches, peek, trailing_zeros
from streamlearn.jit import Bytes, Ints

NEWLINE, QUOTE, SPACE, COMMA, POINT, MINUS, ZERO, NINE = b'\n" ,.-09'
DECLINED = -1

Bounds = Annotated[NDArray[np.int32], types.int32[::1]]
Writable = Annotated[NDArray[np.uint8], types.uint8[::1]]

_IS_WORDY = np.array([bytes([byte]).isalpha() and byte not in b"eE" for byte in range(256)])


def split_cells(text: Bytes, separator: int, width: int, header: Bytes, bounds: Bounds) -> int:
    """Write where each cell starts, and one bound more. Returns the number of cells.

    Declines unless each line is a row of that width whose quotes only wrap whole cells, and
    whose visible ASCII is neither empty nor the header's. `bounds` is longer than the text,
    which spaces pad to a block at least.
    """
    if len(text) < BLOCK:
        return DECLINED
    count = row_end = bounds[0] = 0
    in_quotes = False
    for block in range(0, len(text), BLOCK):
        base = min(block, len(text) - BLOCK)  # the last block overlaps the one before it
        special = matches(text, base, NEWLINE) | matches(text, base, QUOTE)
        marks = (special | matches(text, base, separator)) & (-1 << (block - base))
        while marks:
            at = base + trailing_zeros(marks)
            marks &= marks - 1
            byte = peek(text, at)
            if byte == QUOTE:
                if in_quotes:
                    after = peek(text, at + 1)
                    if (after != separator) & (after != NEWLINE):
                        return DECLINED
                elif at != bounds[count]:
                    return DECLINED
                in_quotes = not in_quotes
            elif not in_quotes:
                count += 1
                bounds[count] = at + 1
            if byte == NEWLINE:
                if in_quotes | (count != row_end + width):
                    return DECLINED
                alike = 0
                for early in range(bounds[row_end], at):
                    byte = peek(text, early)
                    if (byte > SPACE) & (byte < 128) & (byte != separator) & (byte != QUOTE):
                        if alike == len(header) or byte != peek(header, alike):
                            alike = -1
                            break
                        alike += 1
                if (alike == 0) | (alike == len(header)):
                    return DECLINED
                row_end = count
    return count


def point_decimals(text: Bytes, bounds: Bounds, decimal_comma: bool, respelled: Writable) -> int:
    """In a copy of the text, give cells such as -1,5 a point. Returns how many there were.

    Declines if any other cell may be a number with a decimal comma or grouped thousands.
    """
    count = 0
    for cell in range(len(bounds) - 1):
        start, stop = bounds[cell], bounds[cell + 1] - 1
        comma = others = 0
        doubtful = False
        for at in range(start, stop):
            byte = peek(text, at)
            if (byte >= ZERO) & (byte <= NINE):
                continue
            if _IS_WORDY[byte]:
                doubtful = False
                break
            others += (byte != QUOTE) & ((byte != MINUS) | (at > start))
            if at > start and ZERO <= peek(text, at - 1) <= NINE:
                if byte == COMMA:
                    comma = at
                if (byte == COMMA) | ((byte == POINT) & decimal_comma):
                    doubtful |= ZERO <= peek(text, at + 1) <= NINE
        if doubtful:
            if (not decimal_comma) | (others > 1) | (comma == 0):
                return DECLINED
            respelled[comma] = POINT
            count += 1
    return count


def count_cells(text: Bytes, separator: int, counts: Ints) -> None:
    """Write the cells in each line, or 0 unless its quotes are strict and close within it."""
    at = 0
    for line in range(len(counts)):
        cells, strict = 1, True
        while text[at] != NEWLINE:
            if text[at] == QUOTE:
                before = text[at - 1] if at else NEWLINE
                at += 1
                while text[at] != QUOTE and text[at] != NEWLINE:
                    at += 1
                if text[at] == NEWLINE:
                    strict = False
                    break
                after = text[at + 1]
                strict &= (before == separator) | (before == NEWLINE) | (before == QUOTE)
                strict &= (after == separator) | (after == NEWLINE) | (after == QUOTE)
            cells += text[at] == separator
            at += 1
        counts[line] = cells if strict else 0
        at += 1
