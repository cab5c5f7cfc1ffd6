"""Small numbers for field names, so that values can be handled in arrays."""

import numpy as np

from streamlearn.jit import Ints
from streamlearn.records.keys import number_key
from streamlearn.records.options import Reading

IGNORED = -1
MOST_FIELDS = 250_000
_MOST_CHARACTERS = 20_000_000


class Fields(dict[str, int]):
    """Numbers a field when it is first looked up; one that is no feature is `IGNORED`.

    This is only a cache: no result depends on the numbers, and a full one is replaced.
    """

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.names: list[str] = []
        self.keys_by_field = np.zeros(64, np.int64)
        self._characters = 0
        self._ignored = {*reading.reserved, *reading.drop, *reading.retired}
        self._ignored_parents = tuple(f"{name}." for name in reading.drop)

    def __missing__(self, name: str) -> int:
        self._characters += len(name)
        if name in self._ignored or name.startswith(self._ignored_parents):
            self[name] = IGNORED
        else:
            field = len(self.names)
            if field == len(self.keys_by_field):  # never grown in place: another thread reads it
                self.keys_by_field = np.tile(self.keys_by_field, 2)
            self.keys_by_field[field] = number_key(name)
            self.names.append(name)
            self[name] = field
        return self[name]

    @property
    def full(self) -> bool:
        return len(self) > MOST_FIELDS or self._characters > _MOST_CHARACTERS

    def feature_keys(self, fields: Ints) -> Ints:
        return self.keys_by_field[fields]

    def names_of(self, fields: Ints) -> list[str]:
        return [self.names[field] for field in fields.tolist()]

    def named(self, fields: Ints) -> set[str]:
        distinct = (
            set(fields.tolist()) if len(fields) < 500 else np.bincount(fields).nonzero()[0].tolist()
        )
        return set(map(self.names.__getitem__, distinct))
