"""libsvm's text: a label, and then numbered features."""

import re
from typing import Any

from streamlearn.errors import BadRecord, quoted
from streamlearn.formats.line_formats import NUMBER, LineFormat, number

_LINE = re.compile(rf"(?:{NUMBER}(?:,\d+)*)?(?:\s+qid:\d+)?((?:(?:^|\s+)\d+:{NUMBER})*)")


def recognize(lines: list[str], suffix: str) -> LineFormat | None:
    found = [_LINE.fullmatch(text) for line in lines if (text := _bare(line))]
    with_features = sum(bool(match and match[1]) for match in found)
    # A column of times, such as 12:30, has no spaces.
    spaced = any(" " in _bare(line) for line in lines)
    if suffix in (".svm", ".libsvm") or (spaced and 2 * with_features > len(found) and found[0]):
        return LineFormat(_record, comments=(b"#",))
    return None


def _bare(line: str) -> str:
    return line.partition("#")[0].strip()


def _record(line: str) -> dict[str, Any]:
    words = _bare(line).split()
    record: dict[str, Any] = {}
    if words and ":" not in words[0]:
        if "," in (label := words.pop(0)):
            raise BadRecord(f"it has several labels, {quoted(label)}; give each record one")
        record["label"] = number(label)
    for word in words:
        index, _, value = word.partition(":")
        if index != "qid":
            if not index.isdigit() or index in record:
                raise BadRecord(f"{quoted(word)} is no new feature; write each once, as in 3:0.5")
            record[index] = number(value)
    return record
