"""What to tell the user about the fields: how they were read, and what looks wrong."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from streamlearn.errors import listed, quoted
from streamlearn.fields.contents import Contents
from streamlearn.fields.terms import CATEGORY, Terms
from streamlearn.jit import Ints
from streamlearn.records.options import Reading
from streamlearn.records.values import Value

SURVEYED_RECORDS = 100
MAX_SURVEYED_FIELDS = 2000
KNOWN_KEYS = 32
_MOST_NAME_CHARACTERS = 200
_ABSENT_RECORDS = 500
_FEWEST_COUNTED = 20
_MOST_NOTICES = 10
_JSON = re.compile(r'\{\s*".*\}|\[[^,]*,.*\]', re.DOTALL)
_BASE64 = re.compile(r"(?:[\w+/]{4}){0,2}(?:[\w+/]{2}==|[\w+/]{3}=)", re.ASCII)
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
    """For how many records it has not come."""
    whole: bool = True
    """Whether its surveyed numbers could all be codes."""
    numbers: bool = False
    """Whether it has ever held a number."""
    keys: list[int] | None = field(default_factory=list)
    """The smallest keys of its categories; None if it has had tags or words, or is not known."""

    def add(self, terms: Terms, own: Ints) -> None:
        if self.keys is None or (terms.kinds[own] != CATEGORY).any():
            self.keys = None
        else:
            keys = terms.keys[terms.bounds[own]]
            if len(self.keys) == KNOWN_KEYS:
                keys = keys[keys < self.keys[-1]]
            self.keys = sorted({*self.keys, *keys.tolist()})[:KNOWN_KEYS]

    def knows(self, terms: Terms, own: Ints) -> bool:
        """Whether any of these texts is known to have come before, or may have."""
        keys = terms.keys[terms.bounds[own[terms.kinds[own] == CATEGORY]]]
        return self.keys is None or bool(np.isin(keys, self.keys).any())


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

    def may_be_code(self, name: str) -> bool:
        profile = self.profiles.get(name)
        return (
            self.records < SURVEYED_RECORDS and not self.reported and (not profile or profile.whole)
        )

    def found_codes(self, values: dict[str, str]) -> list[str]:
        """These values have shown their fields to be codes. Returns notices."""
        notices = []
        for name, value in values.items():
            if profile := self.profiles.get(name):
                profile.kind, profile.numbers = "categories", False
            advice = "so its numbers are read as categories; give it to --keep if they are amounts"
            notices += self.once("codes", name, f"holds {quoted(value)}, {advice}")
        return notices

    def watch(self, contents: Contents, reading: Reading, codes: list[str]) -> list[str]:
        """Take in some good records. Returns notices."""
        notices, early = [], 0 if self.reported else SURVEYED_RECORDS - self.records
        for row in range(min(len(contents), early)):
            notices += self._profile(contents.record(row), reading)
        numeric, texts = contents.present
        for name in sorted(
            n for n in numeric & self.profiles.keys() if not self.profiles[n].numbers
        ):
            self.profiles[name].numbers = True
            if self.profiles[name].kind == "categories":
                notices += self._mixes(name, "text with numbers")
        for name in sorted(texts.keys() & self.profiles.keys()):
            profile, terms = self.profiles[name], contents.terms
            if profile.kind == "numbers" and profile.keys == [] and name not in codes:
                example = quoted(terms.values[texts[name][0]])
                notices += self._mixes(name, f"numbers with text, such as {example}")
            profile.add(terms, texts[name])
        return notices + self._stopped(contents)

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
                notices += self.once("counter", name, f"rises by one with each record. {advice}")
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
            elif profile.counter is not None:
                profile.counter = profile.counter + 1 if value == profile.counter + 1 else None
            if profile.kind == "categories" and isinstance(value, str):
                notices += self._odd_category(name, value)
            profile.seen += 1
            profile.whole &= not isinstance(value, float) or (value >= 0 and value.is_integer())
        return notices

    def _odd_category(self, name: str, text: str) -> list[str]:
        what = f"holds {quoted(text)}, which is read as a category"
        if _WITH_UNIT.fullmatch(text):
            return self.once("unit", name, f"{what}; write it as a bare number if it is one")
        if _BASE64.fullmatch(text):
            advice = "if it is a decimal, give Kafka Connect schemas.enable=true"
            return self.once("base64", name, f"{what}; {advice}")
        if _JSON.fullmatch(text):
            advice = "it is JSON inside a string, so write it out as fields, or give it to --root"
            return self.once("json", name, f"{what}; {advice}")
        return []

    def _mixes(self, name: str, what: str) -> list[str]:
        return self.once(
            "mixed", name, f"mixes {what}. Numbers are read as numbers, and texts as categories"
        )

    def _stopped(self, contents: Contents) -> list[str]:
        if not self.reported and len(contents) <= _ABSENT_RECORDS:
            return []
        last = contents.only(np.arange(max(len(contents) - _ABSENT_RECORDS, 0), len(contents)))
        present = last.present[0] | last.present[1].keys()
        notices = []
        if present:  # a run of late labels, which come with no features, says nothing
            for name in self.usual_fields():
                profile = self.profiles[name]
                profile.absent = 0 if name in present else profile.absent + len(last)
                if profile.absent >= _ABSENT_RECORDS:
                    what = "has stopped coming, and counts as missing; check if it was renamed"
                    notices += self.once("stopped", name, what)
        return notices

    def once(self, sort: str, name: str, what: str) -> list[str]:
        told = self.told.setdefault(sort, [])
        if name in told or len(told) >= _MOST_NOTICES:
            return []
        told.append(name)
        return [f"Field {quoted(name)} {what}."]
