"""Small numbers for field names, so that values can be handled in arrays."""

from array import array

import numpy as np

from streamlearn.jit import Ints
from streamlearn.reading.options import Reading
from streamlearn.records.keys import number_key

IGNORED = -1
_MOST_FIELDS = 250_000
_MOST_CHARACTERS = 20_000_000


class Fields(dict[str, int]):
    """Numbers a field when it is first looked up; one that is no feature is `IGNORED`.

    This is only a cache: no result depends on the numbers, and a full one is replaced.
    """

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.names: list[str] = []
        self._keys = array("q")
        self._characters = 0
        self._ignored = {*reading.reserved, *reading.drop}
        self._ignored_parents = tuple(f"{name}." for name in reading.drop)

    def __missing__(self, name: str) -> int:
        self._characters += len(name)
        if name in self._ignored or name.startswith(self._ignored_parents):
            self[name] = IGNORED
        else:
            self[name] = len(self.names)
            self.names.append(name)
            self._keys.append(number_key(name))
        return self[name]

    @property
    def full(self) -> bool:
        return len(self) > _MOST_FIELDS or self._characters > _MOST_CHARACTERS

    def feature_keys(self, fields: Ints) -> Ints:
        return np.frombuffer(self._keys, np.int64)[fields]

    def named(self, fields: Ints) -> set[str]:
        distinct = set(fields.tolist()) if len(fields) < 500 else np.bincount(fields).nonzero()[0]
        return set(map(self.names.__getitem__, distinct))
