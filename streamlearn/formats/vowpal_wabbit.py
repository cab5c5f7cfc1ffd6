"""Vowpal Wabbit's text, with simple labels: `label importance 'tag|namespace name:value ...`."""

import re
from typing import Any

from streamlearn.errors import BadRecord, quoted
from streamlearn.formats.line_formats import NUMBER, TAG, WEIGHT, LineFormat, number

_HEAD = r"(?:shared |[-+.\d][-+.\deE:, ]* )?(?:'?[^\s|]+|'\S+ )?\|"
# A table with bars has no pairs such as x:1, and pads its bars on both sides or on neither.
_LINE = re.compile(
    rf"(?={_HEAD})[^|]*(?:\|.*\s(?!\d\d?:\d\d\s*\|)[^\s|:]+:{NUMBER}(?!\S)| \|[^\s|]+ [^\s|])"
)
_NUMBER = re.compile(NUMBER)


def recognize(lines: list[str], suffix: str) -> LineFormat | None:
    fitting = [bool(_LINE.match(line.strip()[:1000])) for line in lines]
    if suffix == ".vw" or (fitting[0] and 2 * sum(fitting) > len(lines)):
        return LineFormat(_record, weight=WEIGHT)
    return None


def _record(line: str) -> dict[str, Any]:
    head, *namespaces = line.rstrip().split("|")
    if not namespaces:
        raise BadRecord("it has no | before its features; write it as in 1 | x:0.5")
    features: dict[str, Any] = {}
    for text in namespaces:
        words, prefix, scale = text.split(), "", 1.0
        if text[:1].strip():
            namespace, scaled, factor = words.pop(0).partition(":")
            prefix, scale = f"{namespace}.", float(number(factor)) if scaled else 1.0
        for word in words:
            name, valued, value = word.partition(":")
            if valued and not _NUMBER.fullmatch(value):  # a category, which no scale changes
                name, amount = f"{name}={value}", 1.0
            else:
                amount = scale * float(value or 1)
            name = prefix + name if prefix or name != "label" else ".label"
            features[name] = features.get(name, 0) + amount
    return {name: number(value) for name, value in features.items()} | _head(head)


def _head(head: str) -> dict[str, Any]:
    words, record = head.split(), dict[str, Any]()
    if words and (words[-1].startswith("'") or head[-1].strip()):
        record[TAG] = words.pop().removeprefix("'")
    if len(words) > 2 or not all(map(_NUMBER.fullmatch, words)):
        raise BadRecord(
            f"{quoted(head.strip())} is {_kind(words)}; only a simple label is read, "
            "with an importance and a tag"
        )
    return record | dict(zip(("label", WEIGHT), map(number, words), strict=False))


def _kind(words: list[str]) -> str:
    if words[0] in ("shared", "ccb", "slates", "ca"):
        return "a label of a multi-line or continuous-action example"
    if colons := max(word.count(":") for word in words):
        return "a contextual bandit's label" if colons > 1 else "a cost-sensitive label"
    if "," in words[0]:
        return "a multilabel"
    return "a label with a base prediction" if len(words) == 3 else "no number"
