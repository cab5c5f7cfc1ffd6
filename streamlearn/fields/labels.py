"""Labels in one spelling each, and the limits on how many there may be."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamlearn.errors import BadRecord, StreamlearnError, WrongCall, quoted
from streamlearn.fields.header import listed
from streamlearn.jit import Ints
from streamlearn.records.batch import MAX_LABELS, NO_LABEL, Label
from streamlearn.records.options import Reading
from streamlearn.records.values import BOOLEANS, MAX_MAGNITUDE, read_text, unusable_number

MAX_LABEL_CHARACTERS = 200
_MOST_FRACTIONS = 20
_LATE = 1000
_MOST_NOTICES = 5
_WHOLE = re.compile(r"[+-]?[0-9]{1,100}")


@dataclass
class LabelState:
    values: list[Any] = field(default_factory=list)
    """In the order of their first records."""
    labelled: int = 0
    late: int = 0
    positives: bool = False


class Labels:
    def __init__(self, reading: Reading, state: LabelState) -> None:
        self.state = state
        self.limit = MAX_LABELS
        self._field = reading.label
        self._codes = {identity(value): code for code, value in enumerate(state.values)}
        self._positive = None if reading.positive is None else self._read(reading.positive)
        if reading.positive is not None and self._positive is None:
            raise WrongCall(
                f"--positive {quoted(reading.positive)} marks a missing label; give a label"
            )

    @property
    def values(self) -> Sequence[Label]:
        return tuple(self.state.values) if self._positive is None else (False, True)

    def canonical(self, text: str) -> Label:
        value = self._read(text)
        if value is None:
            raise WrongCall(f"{quoted(text)} marks a missing label; give a label")
        if self._positive is not None:
            return identity(value) == identity(self._positive)
        code = self._codes.get(identity(value))
        return value if code is None else self.state.values[code]

    def adopt(self, value: Label) -> None:
        """Spell a label from now on as another reader of the same stream does."""
        if self._positive is None and identity(value) not in self._codes:
            self._codes[identity(value)] = len(self.state.values)
            self.state.values.append(value)

    def encode(
        self, codes: Ints, spellings: Sequence[Any], faults: dict[int, str], notices: list[str]
    ) -> Ints:
        """Each row's index into `values`. Rows with faults, which this adds to, change nothing."""
        if faults:
            codes = codes.copy()
            codes[list(faults)] = len(spellings)
        indexes = np.full(len(spellings) + 1, NO_LABEL)
        labelled = np.zeros(len(spellings) + 1, bool)
        refused, new = {}, {}
        for code, spelling in enumerate(spellings):
            try:
                value = self._read(spelling)
            except BadRecord as fault:
                refused[code] = str(fault)
                continue
            if value is None:
                continue
            labelled[code] = True
            if self._positive is not None:
                indexes[code] = identity(value) == identity(self._positive)
            elif (known := self._codes.get(identity(value))) is not None:
                indexes[code] = known
            else:
                new[code] = value
        if new:
            counts = self.state.labelled + np.cumsum(labelled[codes])
            for row in np.sort(np.unique(codes, return_index=True)[1]).tolist():
                if (code := int(codes[row])) in new:
                    try:
                        indexes[code] = self._admit(new[code], int(counts[row]), notices)
                    except BadRecord as fault:
                        refused[code] = str(fault)
        if refused:
            for row in np.flatnonzero(np.isin(codes, list(refused))).tolist():
                faults[row] = refused[int(codes[row])]
        labels = indexes[codes]
        self._count(labels, notices)
        return labels

    def owed(self) -> list[str]:
        return self._no_positives() if self.state.labelled < _LATE else []

    def _count(self, labels: Ints, notices: list[str]) -> None:
        before = self.state.labelled
        self.state.labelled += int(np.count_nonzero(labels != NO_LABEL))
        if self._positive is not None and not self.state.positives:
            self.state.positives = bool((labels == 1).any())
            if before < _LATE <= self.state.labelled:
                notices += self._no_positives()

    def _no_positives(self) -> list[str]:
        if self._positive is None or self.state.positives or not self.state.labelled:
            return []
        return [f"No label so far is {quoted(self._positive)}; check the spelling of --positive."]

    def _read(self, spelling: Any) -> bool | int | float | str | None:
        if isinstance(spelling, BadRecord):
            raise spelling
        value = spelling
        if isinstance(spelling, str):
            text = spelling.strip()
            if text.lower() in BOOLEANS:
                return bool(BOOLEANS[text.lower()])
            value = int(text) if _WHOLE.fullmatch(text) else read_text(text)
        if isinstance(value, str):
            if len(value) > MAX_LABEL_CHARACTERS:
                raise BadRecord(
                    f"its label {quoted(value)} is longer than {MAX_LABEL_CHARACTERS} "
                    "characters; check that --label names the right field"
                )
            return value
        if value is None or value != value:
            return None
        if abs(value) > MAX_MAGNITUDE:
            raise unusable_number(self._field, spelling)
        return int(value) if isinstance(value, float) and value.is_integer() else value

    def _admit(self, value: Label, labelled: int, notices: list[str]) -> int:
        if (known := self._codes.get(identity(value))) is not None:
            return known
        values = self.state.values
        if labelled <= 2 * MAX_LABELS:  # later, a few odd records must not stop the stream
            self._refuse_continuous([*values, value], labelled)
        if len(values) >= self.limit:
            raise BadRecord(
                f"its label {quoted(value)} is new, and {self.limit:,} labels are the limit; "
                "merge rare labels, or give --positive"
            )
        if labelled > _LATE and self.state.late < _MOST_NOTICES:
            self.state.late += 1
            notices.append(
                f"A new label, {quoted(value)}, appears after {labelled - 1:,} labelled records. "
                "It is learned as a label of its own."
            )
        self._codes[identity(value)] = len(values)
        values.append(value)
        return len(values) - 1

    def _refuse_continuous(self, values: list[Any], labelled: int) -> None:
        numbers = [value for value in values if not isinstance(value, str)]
        fractions = sum(isinstance(value, float) for value in numbers)
        # Class numbers lie close together, so many of them are not yet a quantity.
        scattered = len(numbers) >= 100 and max(numbers) - min(numbers) > 2 * MAX_LABELS
        if fractions > _MOST_FRACTIONS or (scattered and len(numbers) > 0.7 * labelled):
            what = "is continuous"
        elif len(values) > MAX_LABELS:
            what = "is continuous" if 2 * len(numbers) > len(values) else "is nearly always new"
        else:
            return
        raise StreamlearnError(
            f"The label {quoted(self._field)} {what}: {len(values):,} different values in "
            f"{labelled:,} records ({listed(values, 4)}). A perceptron tells classes apart; "
            "bin the values, or give --label another field"
        )


def identity(value: Label) -> Label:
    return value.casefold() if isinstance(value, str) else value
