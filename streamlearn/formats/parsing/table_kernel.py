"""Reads the cells of delimited text, whose bounds are known, as numbers and texts."""

import math

import numpy as np

from streamlearn.formats.machine import WORD_BYTES, peek
from streamlearn.formats.parsing.number_kernel import read_number, read_short_decimal
from streamlearn.formats.row_kernel import QUOTE, SPACE, Bounds
from streamlearn.jit import Bytes, FloatTable, Ints, IntTable, Struct, struct


@struct
class TablePlan(Struct):
    text: Bytes
    bounds: Bounds
    places: Ints
    """By column of the table: its place among the numbers, or -1."""
    column_fields: Ints
    """By column; negative if it is no feature."""
    text_kinds: Ints
    numbers: FloatTable
    texts: IntTable


def read_cells(plan: TablePlan) -> int:
    """Fill the numbers, and the five rows of `Texts` with every other cell. Returns their count."""
    text, bounds, numbers, texts = plan.text, plan.bounds, plan.numbers, plan.texts
    places, fields, kinds = plan.places, plan.column_fields, plan.text_kinds
    count = cell = 0
    for row in range(len(numbers)):
        for column in range(len(fields)):
            start, stop = bounds[cell], bounds[cell + 1] - 1
            cell += 1
            if fields[column] < 0:
                continue
            place = places[column]
            if (place >= 0) & (stop >= WORD_BYTES) & (start + WORD_BYTES < len(text)):
                numbers[row, np.uint64(place)] = value = read_short_decimal(text, start, stop)
                if value == value:
                    continue
            if peek(text, start) == QUOTE:
                start, stop = start + 1, stop - 1
            while peek(text, start) == SPACE:
                start += 1
            if place >= 0:
                value, end = read_number(text, start)
                while peek(text, end) == SPACE:
                    end += 1
                if (end == stop) & (value == value):
                    numbers[row, place] = value
                    continue
                numbers[row, place] = math.nan
            if start < stop:
                texts[0, count], texts[1, count] = row, fields[column]
                texts[2, count], texts[3, count], texts[4, count] = kinds[column], start, stop
                count += 1
    return count
