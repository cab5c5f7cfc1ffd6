"""What a timestamp says that comes again: its hour and its weekday, in local time as written."""

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

HOUR, WEEKDAY = "hour", "weekday"
HOURS = tuple(map(str, range(24)))
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
UNKNOWN = -1
DAY_FIRST, MONTH_FIRST = 1, 2

Timestamp = tuple[int, int, int, int]
"""The hour; the weekday if the day is written first, and if the month is; and the order that a
date such as 31/05/2024 shows, or 0. The first three may be `UNKNOWN`."""

_YEARS = range(1800, 2200)  # others are part numbers, or stand for "never"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_TIMESTAMP = re.compile(
    rf"""(?=\D*\d)(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{{0,6}},?\ )?
    (?P<date>\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}} | \d{{8}}(?=T)
      | \d\d?[-/ ]?{_MONTH}[-/ ,.]{{0,2}}\d\d(?:\d\d)?
      | {_MONTH}\.?\ \ ?\d\d?(?:,?\ \d{{4}})?)?
    (?:(?(date)(?:[T:_]|,?\ \ ?(?:at\ )?))
      (?P<hour>[01]?\d|2[0-3])
      (?: :[0-5]\d(?::[0-6]\d(?:[.,:]\d{{1,9}})?)? | (?<=T\d\d)(?:\d\d){{0,2}}(?:\.\d{{1,9}})? )
      (?:\s?(?P<half>[ap])\.?m\.?)?
      (?:\ ?(?:Z|UTC|GMT|[a-z]{{1,3}}T)?(?:[+-]\d\d?(?::?\d\d)?)?)
      (?:\ [a-z]{{1,3}}[CT]|\ ?\[[\w/+-]+\]|\ [a-z]+/[\w/]+)?
      (?P<year>\ \d{{4}})?)?""",
    re.VERBOSE | re.IGNORECASE,
)
_SPELLINGS = [
    (re.compile(shape), layouts)
    for shape, *layouts in [
        (r"\d{4}[-/]\d+[-/]\d+|\d{4}\.\d\d\.\d\d|\d{8}", "%Y %m %d", "%Y%m%d"),
        (r"\d+\.\d+\.\d{4}", "%d %m %Y"),  # no country puts the month first with points
        (r"\d+\W?[a-z].*", "%d %b %Y", "%d %b %y", "%d %B %Y", "%d %B %y"),
        (r"[a-z].*", "%b %d %Y", "%B %d %Y"),
    ]
]
_EITHER_ORDER = re.compile(r"\d\d?-\d+-\d{4}|\d\d?/\d+/\d+")
_SHORT_WITH_POINTS = re.compile(r"\d\d\.\d\d\.\d\d")
_NO_DATE = UNKNOWN, UNKNOWN, 0


def read_timestamp(text: str) -> Timestamp | None:
    """None unless the text is a date, a time of day, or both."""
    if text.isalpha() or not (found := _TIMESTAMP.fullmatch(text.strip())):
        return None
    date, hour, half, year = found.groups()
    if not date and (year or not hour):
        return None
    day = _read_date(date + (year or ""), bool(hour)) if date else _NO_DATE
    if day is None or (half and int(hour) > 12):
        return None
    if half:
        return int(hour) % 12 + 12 * (half in "pP"), *day
    return int(hour or UNKNOWN), *day


def time_parts(text: str) -> dict[str, str]:
    """The hour and the weekday, as far as this text alone shows them."""
    if (timestamp := read_timestamp(text)) is None:
        return {}
    hour, weekday, other, _ = timestamp
    parts = {} if hour == UNKNOWN else {HOUR: HOURS[hour]}
    if weekday == other != UNKNOWN:
        parts[WEEKDAY] = WEEKDAYS[weekday]
    return parts


@lru_cache(maxsize=1 << 16)
def _read_date(date: str, has_time: bool) -> tuple[int, int, int] | None:
    date = date.lower()
    words = " ".join(re.findall(r"\d+|[a-z]+", date)).replace("sept ", "sep ")
    if _EITHER_ORDER.fullmatch(date):
        day_first = _weekday(words, ["%d %m %Y", "%d %m %y"])
        month_first = _weekday(words, ["%m %d %Y", "%m %d %y"])
        if day_first == UNKNOWN:
            return None if month_first == UNKNOWN else (month_first, month_first, MONTH_FIRST)
        if month_first == UNKNOWN:
            return day_first, day_first, DAY_FIRST
        return day_first, month_first, 0
    layouts = next((layouts for shape, layouts in _SPELLINGS if shape.fullmatch(date)), [])
    if has_time and _SHORT_WITH_POINTS.fullmatch(date):  # alone, it may be a version
        layouts = ["%d %m %y"]
    weekday = _weekday(words, layouts)
    return None if weekday == UNKNOWN else (weekday, weekday, 0)


def _weekday(words: str, layouts: list[str]) -> int:
    for layout in layouts:
        with suppress(ValueError):
            if (date := datetime.strptime(words, layout)).year in _YEARS:
                return date.weekday()
    return UNKNOWN
