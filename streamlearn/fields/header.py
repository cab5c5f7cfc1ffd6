"""Matching options, and a trained model's columns, to the header of a table."""

from collections.abc import Sequence
from functools import partial

from streamlearn.errors import StreamlearnError, WrongCall, listed, quoted
from streamlearn.formats.dialect import INDEX
from streamlearn.records.options import Reading
from streamlearn.records.values import folded


def find_column(wanted: str, names: Sequence[str]) -> int | None:
    """A column by its name, by its name in any letter case, or by its number from 1."""
    if wanted in names:
        return names.index(wanted)
    alike = [column for column, name in enumerate(names) if folded(name) == folded(wanted)]
    if len(alike) == 1:
        return alike[0]
    if wanted.isascii() and wanted.isdigit() and 1 <= int(wanted[:18]) <= len(names):
        return int(wanted) - 1
    return None


def column_name(option: str, wanted: str, names: Sequence[str], has_header: bool) -> str:
    """The column that an option names, in the header's own spelling."""
    if (found := find_column(wanted, names)) is not None:
        return names[found]
    if option == "drop" and any(name.startswith(f"{wanted}.") for name in names):
        return wanted
    columns = f"Its columns are {listed(names, 60)}"
    if not has_header:
        columns = f"It has no header, so its columns are numbered 1 to {len(names)}"
    elif len(names) == 1:
        columns += " (commas, semicolons, tabs and bars can separate columns)"
    raise WrongCall(f"The input has no column {quoted(wanted)}. {columns}; give one to --{option}")


def resolve(reading: Reading, names: Sequence[str], has_header: bool) -> Reading:
    """The options in the header's own spelling."""
    return reading.respelled(partial(column_name, names=names, has_header=has_header))


def spelled_in(names: Sequence[str], wanted: str) -> str:
    """A name in the header's letter case, or as it is if no column has it."""
    alike = [name for name in names if folded(name) == folded(wanted)]
    return alike[0] if len(alike) == 1 else wanted


def also_dropped(reading: Reading, names: Sequence[str]) -> list[str]:
    """Notices of the columns that go with a dropped one, as they would if they were published."""
    asked = {*reading.drop, *reading.reserved}
    return [
        f"--drop {quoted(name)} also drops {listed(nested)}, as nested in it. "
        "Rename a column to keep it."
        for name in reading.drop
        if name in names
        and (nested := [n for n in names if n.startswith(f"{name}.") and n not in asked])
    ]


def as_trained(
    names: Sequence[str],
    has_header: bool,
    trained: Sequence[str],
    needed: Sequence[str],
    label: str,
) -> list[str]:
    """A table's column names as training spelled them. It must have all those needed."""
    if has_header:
        spelling = {folded(name): name for name in {*trained, *needed} - set(names)}
        exact = {*trained, *needed}
        names = [name if name in exact else spelling.pop(folded(name), name) for name in names]
    elif len(names) == len(trained):
        names = trained
    elif len(names) == len(trained) - 1:
        names = [name for name in trained if name != label]
    elif trained:
        raise StreamlearnError(
            f"The input has no header and {len(names)} columns, but the model was trained on "
            f"{len(trained)}; give the same columns, with or without the label"
        )
    present = set(names)
    if absent := [name for name in needed if name not in present]:
        raise StreamlearnError(
            f"The input lacks {listed(absent)}, which the model was trained on. Its columns are "
            f"{listed(names)}; add what is absent, with empty cells for unknown values"
        )
    return list(names)


def with_trained_index(names: Sequence[str], trained: Sequence[str]) -> Sequence[str]:
    """A first column without a name is the column 1 of a model that has it so."""
    return ["1", *names[1:]] if (names[0], *trained[:1]) == (INDEX, "1") else names
