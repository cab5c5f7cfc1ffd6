"""What to tell the user about the fields: how they were read, and what looks wrong."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from streamlearn.errors import quoted
from streamlearn.fields.header import listed
from streamlearn.formats.parsing.cells import Cells
from streamlearn.formats.parsing.texts import CATEGORY
from streamlearn.records.options import Reading
from streamlearn.records.values import Value

SURVEYED_RECORDS = 100
MAX_SURVEYED_FIELDS = 2000
_MOST_NAME_CHARACTERS = 200
_ABSENT_RECORDS = 500
_FEWEST_COUNTED = 20
_MOST_NOTICES = 10
_WITH_UNIT = re.compile(r"[-+(]?[$€£¥] ?-?[\d.,]+\)?|[-+]?[\d.,]+\s?[%$€£]|[\d.,]+-|\([\d.,]+\)")


@dataclass
class Profile:
    kind: str
    """What its first value was: numbers, categories, tags or words."""
    seen: int = 0
    """In how many of the surveyed records."""
    counter: float | None = None
    """Its last value, while each has been one more than the one before."""
    absent: int = 0


@dataclass
class Survey:
    records: int = 0
    reported: bool = False
    profiles: dict[str, Profile] = field(default_factory=dict)
    told: dict[str, list[str]] = field(default_factory=dict)
    """The fields that each sort of notice has been given for."""

    def usual_fields(self) -> list[str]:
        least = 0.9 * self.records
        return [name for name, profile in self.profiles.items() if profile.seen >= least]

    def watch(self, cells: Cells, with_text: set[str], reading: Reading) -> list[str]:
        notices = []
        if not self.reported:
            for row in range(min(len(cells), SURVEYED_RECORDS - self.records)):
                notices += self._profile(cells.record(row), reading)
        return notices + self._mixed(cells, with_text) + self._stopped(cells)

    def report(self, left_out: Collection[str]) -> list[str]:
        """How the fields were read, the first time that this is asked."""
        if self.reported or not self.records:
            return []
        self.reported = True
        kinds: dict[str, list[str]] = {}
        for name, profile in self.profiles.items():
            if name not in left_out:
                kinds.setdefault(profile.kind, []).append(name)
        parts = [f"as {kind} {listed(names, 8)}" for kind, names in sorted(kinds.items())]
        notices = [f"Fields read {'; '.join(parts)}." if parts else "The records hold no features."]
        for name, profile in self.profiles.items():
            if profile.counter is not None and profile.seen == self.records >= _FEWEST_COUNTED:
                advice = "It is used as a number; give it to --drop or --id if it only numbers them"
                notices += self._once("counter", name, f"rises by one with each record. {advice}")
        return notices

    def _profile(self, record: dict[str, Value], reading: Reading) -> list[str]:
        self.records += 1
        notices = []
        for name, value in record.items():
            profile = self.profiles.get(name)
            if profile is None:
                if len(self.profiles) >= MAX_SURVEYED_FIELDS or len(name) > _MOST_NAME_CHARACTERS:
                    continue
                kind = {float: "numbers", str: "categories", tuple: "tags"}[type(value)]
                profile = self.profiles[name] = Profile("words" if name in reading.text else kind)
                if isinstance(value, float) and name not in reading.keep:
                    profile.counter = value
                if profile.kind == "categories" and _WITH_UNIT.fullmatch(str(value)):
                    advice = "write it as a bare number if it is one"
                    what = f"holds {quoted(value)}, which is read as a category; {advice}"
                    notices += self._once("unit", name, what)
            elif profile.counter is not None:
                profile.counter = profile.counter + 1 if value == profile.counter + 1 else None
            profile.seen += 1
        return notices

    def _mixed(self, cells: Cells, with_text: set[str]) -> list[str]:
        told = self.told.get("mixed", ())
        if len(told) >= _MOST_NOTICES:
            return []
        profiles, notices = self.profiles, []
        for name in sorted(with_text & profiles.keys()):
            if profiles[name].kind == "numbers" and name not in told:
                texts = cells.texts[cells.texts.fields == cells.fields[name]]
                if len(texts := texts[texts.kinds == CATEGORY]):
                    notices += self._mixes(
                        name, f"numbers with text, such as {quoted(texts[:1].strings()[0])}"
                    )
        if categorical := {name for name in profiles if profiles[name].kind == "categories"}:
            for name in sorted(categorical & _with_numbers(cells)):
                notices += self._mixes(name, "text with numbers")
        return notices

    def _mixes(self, name: str, what: str) -> list[str]:
        return self._once(
            "mixed", name, f"mixes {what}. Numbers are read as numbers, and texts as categories"
        )

    def _stopped(self, cells: Cells) -> list[str]:
        if not self.reported and len(cells) <= _ABSENT_RECORDS:
            return []
        last = cells.between(max(len(cells) - _ABSENT_RECORDS, 0), len(cells))
        present = present_fields(last)
        notices = []
        if present:  # a run of late labels, which come with no features, says nothing
            for name in self.usual_fields():
                profile = self.profiles[name]
                profile.absent = 0 if name in present else profile.absent + len(last)
                if profile.absent >= _ABSENT_RECORDS:
                    what = "has stopped coming, and counts as missing; check if it was renamed"
                    notices += self._once("stopped", name, what)
        return notices

    def _once(self, sort: str, name: str, what: str) -> list[str]:
        told = self.told.setdefault(sort, [])
        if name in told or len(told) >= _MOST_NOTICES:
            return []
        told.append(name)
        return [f"Field {quoted(name)} {what}."]


def _with_numbers(cells: Cells) -> set[str]:
    filled = np.count_nonzero(~np.isnan(cells.columns[:1]), axis=0).astype(bool)
    gaps = np.flatnonzero(~filled)
    filled[gaps] = ~np.isnan(cells.columns[:, gaps]).all(axis=0)
    return cells.fields.named(np.concatenate((cells.column_fields[filled], cells.numbers.fields)))


def present_fields(cells: Cells) -> set[str]:
    return _with_numbers(cells) | cells.fields.named(cells.texts.fields)
