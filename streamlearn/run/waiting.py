"""A bounded buffer of messages that wait for their match, which loses as few matches as it can.

When it is full, it gives up either the oldest or the newest. Always the oldest would lose every
match once the delay outgrows the buffer. Always the newest would fill it with messages whose match
never comes. So it measures the delays, and keeps the oldest while its match is still likely.
"""

import hashlib
import math
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

import msgspec
import numpy as np

from streamlearn.checkpoint.encoding import Unreadable
from streamlearn.checkpoint.run import SavedWaiting

Item = TypeVar("Item")

AWAITED_SHARE = 0.9
"""The oldest is kept until this share of recent matches had come sooner."""
FEWEST_REMEMBERED = 100_000
SAMPLED = 1000
"""Of those given up long ago, about this many ids stay for each e-fold of age."""
_BINS_A_DOUBLING = 16
_KEYS = 2**63


@dataclass(slots=True)
class Entry(Generic[Item]):
    item: Item
    time: float
    number: int
    """The count of arrivals when it came. Ages and delays are measured in arrivals."""


class Waiting(Generic[Item]):
    """Holds up to `most` items by id. The same calls always give the same results."""

    def __init__(self, most: int) -> None:
        self.entries: OrderedDict[str, Entry[Item]] = OrderedDict()
        """Oldest first."""
        self.most = most
        self.arrivals = 0
        self._remembered = max(2 * most, FEWEST_REMEMBERED)
        self._delays = np.zeros(64 * _BINS_A_DOUBLING)
        self._given_up: dict[int, int] = {}
        """A hashed id's arrival number."""

    def saved(self, item_as_json: Callable[[Item], object]) -> SavedWaiting:
        entries = [
            (name, e.time, e.number, item_as_json(e.item)) for name, e in self.entries.items()
        ]
        given_up = np.fromiter(self._given_up.items(), (np.int64, 2), len(self._given_up))
        text = np.frombuffer(msgspec.json.encode(entries), np.uint8)
        return SavedWaiting(text, self.arrivals, self._delays, given_up)

    def load(self, saved: SavedWaiting, kind: Any, item_from_json: Callable[[Any], Item]) -> None:
        """`kind` is the type of what `item_as_json` gave."""
        self.arrivals, self._delays = saved.arrivals, saved.delays.copy()
        self._given_up = dict(saved.given_up.tolist())
        arrival = Annotated[int, msgspec.Meta(ge=0, le=saved.arrivals)]
        try:
            entries = msgspec.json.decode(
                saved.entries.data, type=list[tuple[str, float | None, arrival, kind]]
            )
            for name, time, number, item in entries:
                time = math.nan if time is None else time
                self.entries[name] = Entry(item_from_json(item), time, number)
        except msgspec.DecodeError as error:
            raise Unreadable(f"The checkpoint's late labels are damaged: {error}.") from None

    def add(self, name: str, item: Item, time: float) -> None:
        """No other may wait under this name. The caller then makes room, if too many wait."""
        self.arrivals += 1
        self.entries[name] = Entry(item, time, self.arrivals)
        if self._given_up:
            self._given_up.pop(_key(name), None)
        if self.arrivals % (4 * max(self.most, 250)) == 0:
            self._delays /= 2
        if self.arrivals % (self._remembered // 2) == 0:
            self._given_up = {
                key: number
                for key, number in self._given_up.items()
                if key < self._share_remembered(number) * _KEYS
            }

    def match(self, name: str) -> Entry[Item] | None:
        """Take out the entry that waits under this name, if one does."""
        if entry := self.entries.pop(name, None):
            self._delays[self._bin(entry.number)] += 1
        return entry

    def missed(self, name: str) -> bool:
        """Whether this name is known to have been given up. Its match has now come, too late."""
        if not self._given_up or (number := self._given_up.pop(key := _key(name), None)) is None:
            return False
        if key < (share := self._share_remembered(number)) * _KEYS:
            self._delays[self._bin(number)] += 1 / share
        return True

    def give_up(self, name: str) -> Item:
        entry = self.entries.pop(name)
        self._given_up[_key(name)] = entry.number
        return entry.item

    @property
    def oldest(self) -> str:
        return next(iter(self.entries))

    @property
    def newest(self) -> str:
        return next(reversed(self.entries))

    def least_promising(self) -> str:
        """The oldest, unless its match is still likely; then the newest."""
        within = self._delays.cumsum()
        usual = within.searchsorted(AWAITED_SHARE * within[-1])
        # One bin more, so that a delay which is slowly growing does not outrun the measure.
        likely = within[-1] and self._bin(self.entries[self.oldest].number) <= usual + 1
        return self.newest if likely else self.oldest

    def expire(self, now: float, age: float) -> Iterator[Item]:
        """Give up those that are more than `age` seconds older than `now`."""
        skipped = False
        while self.entries:
            oldest = self.entries[name := self.oldest]
            if math.isnan(oldest.time) and math.isfinite(now):
                oldest.time = now  # it came without a time, and must not hold up the others
            if oldest.time - now > age and not skipped:
                self.entries.move_to_end(name)  # nor must one from a clock that is far ahead
                skipped = True
            elif now - oldest.time > age:
                yield self.give_up(name)
            else:
                return

    def _bin(self, number: int) -> int:
        return int(_BINS_A_DOUBLING * math.log2(self.arrivals - number + 1))

    def _share_remembered(self, number: int) -> float:
        age = self.arrivals - number
        return 1.0 if age <= self._remembered else SAMPLED / age


def _key(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest()) % _KEYS
