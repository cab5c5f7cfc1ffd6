"""Matching options to the keys of JSON records, which have no header to match them to.

The first record that has a key settles its spelling. No record before it has that key in any
letter case, so where chunks end makes no difference.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from streamlearn.errors import BadRecord
from streamlearn.formats.envelopes import inner_names
from streamlearn.formats.json_text import load
from streamlearn.records.values import folded

SEARCHED_RECORDS = 100


@dataclass
class Spellings:
    found: dict[str, str] = field(default_factory=dict)
    misses: dict[str, int] = field(default_factory=dict)
    """For each name not found, how many records were searched."""

    def of(self, name: str) -> str:
        return self.found.get(name, name)

    def sought(self, names: Iterable[str]) -> list[str]:
        return [
            name
            for name in dict.fromkeys(names)
            if name not in self.found and self.misses.get(name, 0) < SEARCHED_RECORDS
        ]

    def search(
        self, names: Collection[str], messages: Iterable[bytes | None], root: str | None
    ) -> None:
        for message in messages:
            if not (names := self.sought(names)):
                return
            try:
                record = load(message)
            except BadRecord:
                continue
            for name in names:
                misses = self.misses.pop(name, 0)
                for wanted in inner_names(name, root):
                    if alike := list(_keys_like(folded(wanted), record)):
                        self.found[name] = wanted if wanted in alike else alike[0]
                        break
                else:
                    self.misses[name] = misses + 1


def _keys_like(wanted: str, value: object, above: str = "") -> Iterator[str]:
    """The dotted names within a value, and their parents', that fold to the one wanted."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            name = ".".join(f"{above}{key}".split(".")[: wanted.count(".") + 1])
            if folded(name) == wanted:
                yield name
            elif wanted.startswith(f"{folded(name)}."):
                yield from _keys_like(wanted, inner, f"{name}.")
