"""Labels in one spelling each, and the limits on how many there may be."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamlearn.errors import BadRecord, StreamlearnError, WrongCall, listed, quoted
from streamlearn.formats.cells import Written
from streamlearn.jit import Ints
from streamlearn.records.batch import MAX_LABELS, NO_LABEL, Label
from streamlearn.records.options import Reading
from streamlearn.records.values import BOOLEANS, Gaps, gap_marks, read_id, read_name, read_value

MAX_LABEL_CHARACTERS = 200
_MOST_FRACTIONS = 20
_EARLY = 10_000
_LATE = 1000
_LATE_A_LABEL = 100
_MOST_NOTICES = 5
_YES_AND_NO: dict[Label, Label] = {True: "yes", False: "no"}  # and so are 1 and 0
_NO_GAPS = Gaps({""})
_WHOLE = re.compile(r"[+-]?[0-9]{1,100}")


@dataclass
class LabelState:
    values: list[Any] = field(default_factory=list)
    """In the order of their first records."""
    labelled: int = 0
    late: int = 0
    """How many late labels have had a notice."""
    are_classes: bool = False
    """Whether the labels have once been seen to repeat, so that none can stop the run."""
    positives: bool = False
    """Whether any label has matched `--positive`."""
    negatives: list[Any] | None = field(default_factory=list)
    """Under `--positive`, the other labels so far; None if they are too many or not known."""
    gaps: dict[str, int] = field(default_factory=dict)
    """How many records had no label, by what they had instead."""
    counted: int | None = None
    """Once a pass has ended, the labelled records, each counted once."""


class Labels:
    def __init__(self, reading: Reading, state: LabelState) -> None:
        self.state = state
        self.limit = MAX_LABELS
        self._reading, self._field = reading, reading.label
        self._missing, self._are_names = (
            gap_marks(reading.missing),
            reading.label in reading.category,
        )
        self._codes = {self._identity(value): code for code, value in enumerate(state.values)}
        # A stored model may have both yes and true as labels, and then keeps them apart.
        self._codes |= {_caseless(value): code for code, value in enumerate(state.values)}
        self._positive = self._option("--positive", reading.positive)
        self._default = self._option("--default-label", reading.default_label)

    @property
    def values(self) -> Sequence[Label]:
        return tuple(self.state.values) if self._positive is None else (False, True)

    def canonical(self, text: str) -> Label:
        value = self._option("The label", text)
        if self._positive is not None:
            return identity(value) == identity(self._positive)
        code = self._code(value)
        return value if code is None else self.state.values[code]

    def adopt(self, value: Label) -> None:
        """Spell a label from now on as another reader of the same stream does."""
        if self._positive is None and self._code(value) is None:
            self._codes[identity(value)] = len(self.state.values)
            self.state.values.append(value)

    def encode(
        self, codes: Ints, spellings: Sequence[Written], notices: list[str], is_repeat: bool
    ) -> tuple[Ints, dict[int, str]]:
        """Take in the labels of records, given as indexes into `spellings`.

        Returns each spelling's index into `values`, and why those that are refused are.
        """
        state = self.state
        counts, firsts = np.bincount(codes, minlength=len(spellings)), np.zeros(len(spellings), int)
        firsts[codes[::-1]] = np.arange(len(codes))[::-1]
        used = sorted(np.flatnonzero(counts).tolist(), key=firsts.__getitem__)
        values, refused = {}, {}
        for code in used:
            try:
                if (value := self._read(spellings[code])) is None:
                    value = self._gap(spellings[code], 0 if is_repeat else int(counts[code]))
                if value is not None:
                    values[code] = value
            except BadRecord as fault:
                refused[code] = str(fault)
        indexes, labelled = np.full(len(spellings), NO_LABEL), np.zeros(len(spellings), bool)
        labelled[list(values)] = True
        before, so_far, row = state.labelled, state.labelled, 0
        for code, value in values.items():
            so_far, row = so_far + int(labelled[codes[row : firsts[code]]].sum()), firsts[code]
            try:
                indexes[code] = self._index(value, so_far + 1, notices)
            except BadRecord as fault:
                refused[code], labelled[code] = str(fault), False
        state.labelled += int(counts[labelled].sum())
        if state.counted is not None and not is_repeat:
            state.counted += state.labelled - before
        if before < _LATE <= state.labelled:
            notices += self._no_positives()
        return indexes, refused

    def end_pass(self) -> None:
        if self.state.counted is None:
            self.state.counted = self.state.labelled

    def owed(self) -> list[str]:
        """The notices that the end of the input calls for."""
        return (self._no_positives() if self.state.labelled < _LATE else []) + self.notes()

    def notes(self) -> list[str]:
        """How many records lack a label in a way that may itself be one, and how to say so."""
        state, reading = self.state, self._reading
        total = (state.counted or state.labelled) + sum(state.gaps.values())
        notes = []
        for text, count in sorted(state.gaps.items()):
            share = f"{count:,} of {total:,} records were not learned or scored"
            if text and not reading.missing:
                notes.append(
                    f"{share}: their label, {quoted(text)}, is taken to mark a gap. If it is a "
                    "label, list the real marks with --missing, or give --missing ''."
                )
            # With an id, the labels may just be late.
            elif not text and state.labelled and (reading.id is None or self._only_one_label()):
                notes.append(
                    f"{share}: they have no label in {quoted(self._field)}. If that stands for a "
                    "label, such as false or 0, name it with --default-label."
                )
        return notes

    def _only_one_label(self) -> bool:
        state = self.state
        return len(state.values) == 1 if self._positive is None else state.negatives == []

    def _gap(self, spelling: Written, count: int) -> Label | None:
        if self._default is None and count:
            text = str(spelling or "").strip().upper()
            self.state.gaps[text] = self.state.gaps.get(text, 0) + count
        return self._default

    def _no_positives(self) -> list[str]:
        if self._positive is None or self.state.positives or not self.state.labelled:
            return []
        return [f"No label so far is {quoted(self._positive)}; check the spelling of --positive."]

    def _option(self, option: str, text: str | None) -> Label | None:
        value = self._read(text)
        if text is not None and value is None:
            raise WrongCall(
                f"{option} {quoted(text)} marks a missing label; give a label, or see --missing"
            )
        return value

    def _read(self, spelling: Written) -> Label | None:
        if isinstance(spelling, tuple | dict):
            raise BadRecord(f"field {quoted(self._field)} is a list or object; give one value")
        if spelling is None or (text := read_name(spelling, self._missing)) is None:
            return None
        if text.lower() in BOOLEANS:
            return bool(BOOLEANS[text.lower()])
        value: Any = read_id(text)
        if not self._are_names:
            value = int(text) if _WHOLE.fullmatch(text) else read_value(self._field, text, _NO_GAPS)
        if isinstance(value, str) and len(value) > MAX_LABEL_CHARACTERS:
            raise BadRecord(
                f"its label {quoted(value)} is longer than {MAX_LABEL_CHARACTERS} "
                "characters; check that --label names the right field"
            )
        return int(value) if isinstance(value, float) and value.is_integer() else value

    def _identity(self, saved: Label) -> Label:
        """A model from Python may have a label such as "1", which records spell as a number."""
        with suppress(BadRecord):
            if isinstance(saved, str) and (value := self._read(saved)) is not None:
                return identity(value)
        return identity(saved)

    def _code(self, value: Label) -> int | None:
        return self._codes.get(_caseless(value), self._codes.get(identity(value)))

    def _index(self, value: Label, labelled: int, notices: list[str]) -> int:
        """The index of a label that first comes with that many labelled records."""
        state = self.state
        if self._positive is None:
            code = self._code(value)
            return self._admit(value, labelled, notices) if code is None else code
        if identity(value) == identity(self._positive):
            state.positives = True
            return 1
        if state.negatives is not None and identity(value) not in state.negatives:
            state.negatives.append(identity(value))
            if labelled > _LATE_A_LABEL and len(state.negatives) > 1:
                fate = f"It counts as negative, since --positive is {quoted(self._positive)}"
                self._tell_late(value, labelled, fate, notices)
            if len(state.negatives) > MAX_LABELS:
                state.negatives = None
        return 0

    def _tell_late(self, value: Label, labelled: int, fate: str, notices: list[str]) -> None:
        if self.state.late < _MOST_NOTICES:
            self.state.late += 1
            when = f"after {labelled - 1:,} labelled records"
            notices.append(f"A new label, {quoted(value)}, appears {when}. {fate}.")

    def _admit(self, value: Label, labelled: int, notices: list[str]) -> int:
        values = self.state.values
        mostly_new = 2 * (len(values) + 1) > labelled
        self.state.are_classes |= labelled > _LATE_A_LABEL and not mostly_new
        if mostly_new and not self.state.are_classes:  # else odd records must not stop the stream
            self._refuse_continuous([*values, value], labelled)
        if isinstance(value, float) and self._fractions(values) >= _MOST_FRACTIONS:
            if labelled <= _EARLY and self._fractions(values[:2]):  # amounts that are mostly zero
                self._refuse_continuous([*values, value], labelled)
            raise BadRecord(
                f"its label {quoted(value)} is one more fraction among the labels, as if they were "
                "amounts; bin them, or give the label to --category if they are codes"
            )
        if len(values) >= self.limit:
            raise BadRecord(
                f"its label {quoted(value)} is new, and {self.limit:,} labels are the limit; "
                "merge rare labels, or give --positive"
            )
        if labelled > _LATE or (len(values) > 1 and labelled > _LATE_A_LABEL * len(values)):
            self._tell_late(value, labelled, "It is learned as a label of its own", notices)
        self._codes[identity(value)] = len(values)
        values.append(value)
        return len(values) - 1

    def _fractions(self, values: list[Any]) -> int:
        return 0 if self._are_names else list(map(type, values)).count(float)

    def _refuse_continuous(self, values: list[Any], labelled: int) -> None:
        numbers = [value for value in values if not (isinstance(value, str) or self._are_names)]
        # Class numbers lie close together, so many of them are not yet a quantity.
        scattered = len(numbers) >= 100 and max(numbers) - min(numbers) > 2 * MAX_LABELS
        if self._fractions(values) > _MOST_FRACTIONS or (
            scattered and len(numbers) > 0.7 * labelled
        ):
            what = "is continuous"
        elif len(values) > MAX_LABELS:
            what = "is continuous" if 2 * len(numbers) > len(values) else "is nearly always new"
        else:
            return
        raise StreamlearnError(
            f"The label {quoted(self._field)} {what}: {len(values):,} different values in "
            f"{labelled:,} records ({listed(values, 4)}). A perceptron tells classes apart; "
            "bin the values, give --label another field, or give it to --category if it holds codes"
        )


def identity(value: Label) -> Label:
    """What all the spellings of one label have in common."""
    return _YES_AND_NO.get(value, _caseless(value))


def _caseless(value: Label) -> Label:
    return value.casefold() if isinstance(value, str) else value
