"""The decoder's state and a file's position as format 1 stored them, in today's schemas.

Both functions leave their argument as it is. One that is damaged raises `KeyError`, `TypeError`
or `msgspec.ValidationError`.
"""

from typing import Any

import msgspec

from streamlearn.checkpoint.fields import FilePosition, ParquetPosition, SavedDecoder, TextPosition

_LAST_JUDGED_AT = 128_000


def file_position(old: dict[str, Any]) -> FilePosition:
    if "parquet" in old:
        new = {"records": old["records"], "digest": old["parquet"]}
        return msgspec.convert(new, ParquetPosition)
    dialect = old["dialect"] and _dialect(old["dialect"], old["dialect"]["names"])
    return msgspec.convert(old | {"dialect": dialect, "in_quotes": False}, TextPosition)


def decoder_state(old: dict[str, Any]) -> SavedDecoder:
    # What still had its first value could be left out, and a group's leanest snapshots kept only
    # `reported` of the survey.
    old = {"dialect": None, "changes": 0, "spellings": {"found": {}, "misses": {}}} | old
    survey = {"records": 0, "profiles": {}, "told": {}} | old["survey"]
    mixed = survey["told"].get("mixed", ())
    profiles = {name: _profile(one, name in mixed) for name, one in survey["profiles"].items()}
    new = {
        "reading": old["reading"] | {"category": [], "missing": [], "default_label": None},
        "dialect": old["dialect"] and _dialect(old["dialect"], old["columns"]),
        "codes": [],
        "indexes": [],  # such a column was a feature, and has its weight
        "labels": old["labels"] | {"negatives": None, "gaps": {}, "counted": None},
        "tallies": {name: _tally(tally) for name, tally in old["tallies"].items()},
        "survey": survey | {"profiles": profiles},
    }
    return msgspec.convert(old | new, SavedDecoder)


def _dialect(old: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """The file's one decimal mark becomes that of each column."""
    kept = {key: value for key, value in old.items() if key != "numerals"}
    return kept | {"names": names, "marks": [old["numerals"]["decimal"]] * len(names)}


def _profile(old: dict[str, Any], mixed: bool) -> dict[str, Any]:
    """Which categories a field had was not stored, so any will pass as known."""
    numbers = old["kind"] == "numbers"
    keys: list[int] | None = [] if numbers and not mixed else None
    return old | {"whole": False, "numbers": numbers or mixed, "keys": keys}


def _tally(old: dict[str, Any]) -> dict[str, Any]:
    """A field that was left out for good at its last judgement starts to be counted again."""
    if old["out"] and old["values"] == _LAST_JUDGED_AT:
        return old | {"values": 0, "settled": False}
    return old
