"""Replaying messages into a topic, in order and at a chosen pace."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing

from streamlearn.broker.cluster import Cluster
from streamlearn.broker.outbox import Outbox
from streamlearn.errors import StreamlearnError

_MAX_BURST = 10_000
_MAX_SLEEP_SECONDS = 0.1
_MAX_CATCH_UP_SECONDS = 0.1


def publish(
    cluster: Cluster, topic: str, chunks: Iterable[Sequence[bytes]], rate: float | None = None
) -> int:
    """Send message i to partition i modulo their number, and count the messages, all acknowledged.

    A missing topic is created with one partition. `rate` is in messages a second.
    """
    sent, partitions = 0, cluster.ensure_topic(topic, partitions=1).partitions
    with closing(Outbox(cluster, [topic])) as outbox:
        try:
            for burst in _paced(chunks, rate, cluster.stopping):
                fitting = _count_fitting(burst, outbox.room)
                for turn in range(min(partitions, fitting)):
                    partition = (sent + turn) % partitions
                    outbox.send(topic, burst[turn:fitting:partitions], partition=partition)
                sent += fitting
                if fitting < len(burst):
                    raise StreamlearnError(
                        f"Message {sent + 1:,} has {len(burst[fitting]):,} bytes, and topic "
                        f"{topic} takes {outbox.room:,}. Those before it are published; "
                        "shorten this one or leave it out."
                    )
                if not burst:
                    outbox.flush()
        finally:
            # Also when the input fails midway, so that the topic holds all that came before.
            outbox.flush()
    return sent


def _count_fitting(messages: Sequence[bytes], room: int) -> int:
    if max(map(len, messages), default=0) <= room:
        return len(messages)
    return next(index for index, message in enumerate(messages) if len(message) > room)


def _paced(
    chunks: Iterable[Sequence[bytes]], rate: float | None, stopping: Callable[[], bool]
) -> Iterator[Sequence[bytes]]:
    """The messages in bursts, each when it is due; an empty burst when the input is quiet."""
    due = time.monotonic()
    for chunk in chunks:
        if not chunk:
            yield chunk
        done = 0
        while done < len(chunk) and not stopping():
            count = _MAX_BURST
            if rate is not None:
                now = time.monotonic()
                if now < due:
                    time.sleep(min(due - now, _MAX_SLEEP_SECONDS))
                    continue
                if now - due > _MAX_CATCH_UP_SECONDS:
                    # A quiet input or an outage earns no flood afterwards.
                    due = now
                count = min(count, len(chunk) - done, 1 + int((now - due) * rate))
                due += count / rate
            yield chunk[done : done + count]
            done += count
        if stopping():
            return
