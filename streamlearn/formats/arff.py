"""ARFF, as Weka, MOA and OpenML write it: dense or sparse rows under a list of attributes."""

import re
from functools import partial
from typing import Any

from streamlearn.errors import BadRecord, StreamlearnError, quoted
from streamlearn.formats.line_formats import WEIGHT, LineFormat, number

DATA = re.compile(rb"^[ \t]*@data\b", re.IGNORECASE | re.MULTILINE)

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_WORD = re.compile(rf"{_QUOTED}|%.*|[{{}},]|[^\s{{}},%]+")
_ATTRIBUTE = re.compile(rf"\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w+)", re.IGNORECASE)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_NUMERIC = ("numeric", "real", "integer")
_MOST_ZEROS = 256

Attributes = list[tuple[str, str | dict[str, None]]]
"""Each name with its type, or with its nominal values."""


def is_arff(lines: list[str]) -> bool:
    """Whether the first line that is no comment says so."""
    first = next((line for line in map(str.strip, lines) if line[:1] not in ("", "%")), "")
    return first.lower().startswith("@relation")


def line_format(header: str, file: str) -> LineFormat:
    attributes: Attributes = []
    for line in header.split("\n"):
        if line.lstrip().lower().startswith("@attribute"):
            found = _ATTRIBUTE.match(line)
            kind = found[2] if found else ""
            if found and kind.startswith("{"):
                attributes.append(
                    (_text(found[1]), dict.fromkeys(map(_text, _values(_words(kind)[1:-1]))))
                )
            elif found and kind.lower() in (*_NUMERIC, "string", "date"):
                attributes.append((_text(found[1]), kind.lower()))
            else:
                raise StreamlearnError(
                    f"Cannot read {quoted(line.strip())} in {file}; an attribute must be numeric, "
                    "nominal, a string or a date"
                )
    if len(dict(attributes)) < len(attributes):
        raise StreamlearnError(f"Two attributes of {file} have one name; rename one")
    nominal = {name: next(iter(kind), "") for name, kind in attributes if isinstance(kind, dict)}
    zeros = {name: 0 for name, kind in attributes if kind in _NUMERIC}
    omitted = nominal | zeros if len(zeros) <= _MOST_ZEROS else nominal
    record = partial(_record, attributes, omitted)
    return LineFormat(record, (b"%", b"@"), list(nominal), WEIGHT, missing=("?",))


def _record(attributes: Attributes, omitted: dict[str, Any], line: str) -> dict[str, Any]:
    words, record = _words(line), dict[str, Any]()
    if len(words) > 3 and (words[-3], words[-1]) == ("{", "}"):
        words, record[WEIGHT] = words[: -4 if words[-4] == "," else -3] or [""], number(words[-2])
    if words[0] == "{" and words[-1] == "}":
        words = [word for word in words[1:-1] if word != ","]
        indexes, values = words[::2], words[1::2]
        is_known = all(
            re.fullmatch("[0-9]{1,9}", at) and int(at) < len(attributes) for at in indexes
        )
        if not is_known or len(values) < len(indexes):
            raise BadRecord("it is no sparse row; give each value its attribute's number, from 0")
        given, record = [attributes[int(at)] for at in indexes], omitted | record
    elif len(values := _values(words)) == len(attributes):
        given = attributes
    else:
        raise BadRecord(f"it has {len(values)} value(s) for {len(attributes)} attributes; mend it")
    for (name, kind), word in zip(given, values, strict=True):
        if word in ("?", "") or (kind in _NUMERIC and word.lower() == "nan"):
            record[name] = None
        elif isinstance(kind, dict) and _text(word) not in kind:
            raise BadRecord(f"{quoted(word)} is no value of {quoted(name)}; add it to the header")
        else:
            record[name] = number(_text(word)) if kind in _NUMERIC else _text(word)
    return record


def _words(line: str) -> list[str]:
    return [word for word in _WORD.findall(line) if word[0] != "%"] or [""]


def _values(words: list[str]) -> list[str]:
    """What stands between the commas, of which MOA adds a last one; without any, each word."""
    if "," not in words:
        return words
    values: list[list[str]] = [[]]
    for word in words[: -1 if words[-1] == "," else None]:
        if word == ",":
            values.append([])
        else:
            values[-1].append(word)
    return list(map(" ".join, values))


def _text(word: str) -> str:
    if len(word) > 1 and word[0] == word[-1] and word[0] in "'\"":
        return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), word[1:-1])
    return word
