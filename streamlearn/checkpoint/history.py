"""Earlier checkpoints, kept in the folder `PATH.history` under their time and count of records."""

import logging
import os
import re
import shutil
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

log = logging.getLogger(__name__)

_NAME = re.compile(r"(\d{8}T\d{6}\.\d{6}Z)-(\d+)\.ckpt")


@dataclass(frozen=True, order=True)
class Earlier:
    time: datetime
    records: int
    path: Path


def folder_of(path: Path) -> Path:
    return Path(f"{os.path.realpath(path)}.history")


def history_of(path: Path) -> list[Earlier]:
    """Oldest first. Files with other names are not ours, and are never listed or deleted."""
    names = ((_NAME.fullmatch(file.name), file) for file in folder_of(path).glob("*.ckpt"))
    return sorted(Earlier(datetime.fromisoformat(m[1]), int(m[2]), file) for m, file in names if m)


class History:
    """Keeps the last `count` checkpoints of `path`, at least `seconds` apart."""

    def __init__(self, path: Path, count: int, seconds: float) -> None:
        self._path, self._count, self._seconds = path.resolve(), count, seconds
        self._kept_at = max((it.time.timestamp() for it in history_of(path)), default=0.0)
        self._warned = False

    def offer(self, records: int) -> None:
        """The checkpoint has just been written. A failure to keep it is only a warning."""
        now = time.time()
        if not self._count or abs(now - self._kept_at) < self._seconds:
            return
        self._kept_at, folder = now, folder_of(self._path)
        try:
            earlier = history_of(self._path)
            folder.mkdir(0o700, exist_ok=True)
            self._keep(
                folder / f"{datetime.fromtimestamp(now, UTC):%Y%m%dT%H%M%S.%fZ}-{records}.ckpt"
            )
            for old in earlier[: max(len(earlier) + 1 - self._count, 0)]:
                old.path.unlink()
        except OSError as error:
            if not self._warned:
                log.warning("Cannot keep earlier checkpoints in %s: %s.", folder, error.strerror)
            self._warned = True

    def _keep(self, target: Path) -> None:
        """A copy: `cp` onto the checkpoint would write through a link."""
        draft = target.with_name(".saving")
        shutil.copy(self._path, draft)
        draft.replace(target)
