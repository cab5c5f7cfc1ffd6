"""Finds the lines of delimited text that polars can take as they are."""

from streamlearn.jit import Bytes, Ints

NEWLINE, QUOTE = b'\n"'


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
