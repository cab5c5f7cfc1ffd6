"""Puts the fields `when.hour` and `when.weekday` in place of the timestamps in a field `when`."""

from dataclasses import replace
from itertools import compress

import numpy as np

from streamlearn.errors import quoted
from streamlearn.fields.contents import groups
from streamlearn.fields.roles import Roles
from streamlearn.fields.survey import MAX_SURVEYED_FIELDS, Survey
from streamlearn.fields.terms import TimePart
from streamlearn.formats.cells import Cells, Unread, coded
from streamlearn.jit import Ints
from streamlearn.records.timestamps import (
    DAY_FIRST,
    HOUR,
    HOURS,
    MONTH_FIRST,
    UNKNOWN,
    WEEKDAY,
    WEEKDAYS,
    Timestamp,
    read_timestamp,
)
from streamlearn.records.values import folded

_HOW_READ = (
    "holds timestamps, which are read as their hour and weekday; --category keeps them whole"
)
_NO_WEEKDAY = (
    "in which the day or the month may come first. Such a date gives a weekday only once the field "
    "has shown one order, by a day above 12; write dates as 2024-05-31 to be sure"
)


def find_timestamps(cells: Cells, roles: Roles) -> dict[int, Timestamp]:
    """By term."""
    fields = set(filter(roles.is_open, cells.terms.names))
    return {
        at: timestamp
        for at, (name, raw) in enumerate(cells.terms if fields else ())
        if name in fields
        and type(raw) is str
        and (timestamp := read_timestamp(raw))
        and folded(raw) not in roles.missing
    }


def split_timestamps(
    cells: Cells,
    timestamps: dict[int, Timestamp],
    orders: dict[str, int],
    survey: Survey,
    apart: bool = False,
) -> tuple[Cells, list[str]]:
    """The cells with each timestamp as its parts, and notices.

    `orders` has each field's orders of day and month so far, as bits, and is brought up to date.
    With `apart`, no record tells another its order.
    """
    found = list(timestamps)
    owners, names = coded(list(map(cells.terms.name, found)))
    stamps = np.array(list(timestamps.values()))
    places = np.full(len(cells.terms), -1)
    places[found] = np.arange(len(found))
    entries = np.flatnonzero(places[cells.codes] >= 0)
    entries = entries[~np.isin(cells.rows[entries], list(cells.faults))]
    terms, notices = list(cells.terms), []
    codes = np.column_stack((cells.codes, np.full(len(cells.codes), UNKNOWN)))
    for owner, at in groups(owners[places[cells.codes[entries]]]):
        name, own = names[owner], entries[at]
        mine = stamps[places[cells.codes[own]]]
        hours, weekdays, order = _parts(mine, orders.get(name, 0), apart)
        if name in orders or len(orders) < MAX_SURVEYED_FIELDS:
            orders[name] = order
        notices += survey.once("timestamps", name, _HOW_READ)
        doubtful = (weekdays == UNKNOWN) & (mine[:, 1] != UNKNOWN)
        if doubtful.any():
            example = quoted(terms[cells.codes[own[doubtful.argmax()]]][1])
            notices += survey.once("order", name, f"holds {example}, {_NO_WEEKDAY}")
        codes[own[weekdays != UNKNOWN], 0] = UNKNOWN  # a date that says nothing stays a category
        for side, (part, texts, values) in enumerate(
            [(HOUR, HOURS, hours), (WEEKDAY, WEEKDAYS, weekdays)]
        ):
            codes[own[values != UNKNOWN], side] = len(terms) + values[values != UNKNOWN]
            terms += [(f"{name}.{part}", TimePart(text)) for text in texts]
    kept = np.flatnonzero(codes.ravel() != UNKNOWN)
    used = np.zeros(len(terms), bool)
    used[codes.ravel()[kept]] = True
    split = replace(
        cells,
        terms=Unread.of(list(compress(terms, used.tolist()))),
        rows=cells.rows[kept // 2],
        codes=(np.cumsum(used) - 1)[codes.ravel()[kept]],
        factors=None if cells.factors is None else cells.factors[kept // 2],
    )
    return split, notices


def _parts(stamps: Ints, order: int, apart: bool) -> tuple[Ints, Ints, int]:
    """The hours and weekdays of a field's timestamps in turn, and the orders shown by the end."""
    hours, day_first, month_first, shown = stamps.T
    so_far = (shown if apart else np.bitwise_or.accumulate(shown)) | order
    is_clear = (so_far == DAY_FIRST) | (day_first == month_first)
    weekdays = np.select([is_clear, so_far == MONTH_FIRST], [day_first, month_first], UNKNOWN)
    return hours, weekdays, int(so_far[-1])
