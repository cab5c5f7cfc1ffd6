"""Predictions, events and dead letters, written to topics at least once."""

from collections.abc import Callable
from contextlib import ExitStack

import msgspec

from streamlearn.broker.cluster import Cluster
from streamlearn.broker.outbox import Outbox
from streamlearn.broker.settings import Connection
from streamlearn.errors import WrongCall
from streamlearn.records.batch import Reject
from streamlearn.stream import Json, Predictions, Sink

_MAX_CAUSE_CHARACTERS = 500
_TRUNCATION_HEADER_BYTES = 100


class TopicSink(Sink):
    """Creates the topics that are missing. `source_topic` is named in each dead letter."""

    def __init__(
        self,
        connection: Connection,
        *,
        predictions_topic: str | None = None,
        events_topic: str | None = None,
        dead_letter_topic: str | None = None,
        stopping: Callable[[], bool],
        source_topic: str | None = None,
    ) -> None:
        named = (predictions_topic, events_topic, dead_letter_topic)
        topics = list(dict.fromkeys(topic for topic in named if topic is not None))
        if not topics:
            raise WrongCall("A topic sink needs at least one topic.")
        if source_topic in topics:
            raise WrongCall(
                f"Topic {source_topic} is both input and output, so the run would feed on itself. "
                "Name another topic for the output."
            )
        self.wants_predictions = predictions_topic is not None
        self._predictions_topic = predictions_topic
        self._events_topic = events_topic
        self._dead_letter_topic = dead_letter_topic
        self._source_topic = source_topic
        with ExitStack() as opened:
            cluster = opened.enter_context(Cluster(connection))
            for topic in topics:
                cluster.ensure_topic(topic)
            self._outbox = Outbox(cluster, topics, stopping)
            opened.callback(self._outbox.close)
            self._opened = opened.pop_all()

    def predictions(self, predictions: Predictions) -> None:
        if self._predictions_topic is None or not len(predictions.served):
            return
        keys = predictions.batch.message_keys
        if keys is not None and predictions.rows is not None:
            keys = [keys[row] for row in predictions.rows.tolist()]
        self._outbox.send(self._predictions_topic, predictions.json_lines.splitlines(), keys)

    def event(self, event: Json) -> None:
        if self._events_topic is not None:
            # One partition keeps the events in order.
            self._outbox.send(self._events_topic, [msgspec.json.encode(event)], partition=0)

    def reject(self, reject: Reject) -> None:
        if self._dead_letter_topic is None:
            return
        notes: dict[str, object] = {"cause": reject.cause[:_MAX_CAUSE_CHARACTERS]}
        if self._source_topic is not None:
            notes["topic"] = self._source_topic
        notes |= reject.position
        if reject.raw is None:
            # Passed on as it is, a tombstone would delete its key from a compacted topic.
            notes["tombstone"] = "true"
        headers = [_header(name, note) for name, note in notes.items()]
        key, value = reject.key, reject.raw or b""
        room = self._outbox.room - sum(len(name) + len(note) for name, note in headers)
        if len(key or b"") + len(value) > room:
            room = max(0, room - _TRUNCATION_HEADER_BYTES)
            if key is not None and len(key) > room // 2:
                headers.append(_header("key-truncated-from", len(key)))
                key = key[: room // 2]
            if len(value) > (room := room - len(key or b"")):
                headers.append(_header("truncated-from", len(value)))
                value = value[:room]
        self._outbox.send(self._dead_letter_topic, [value], [key], headers=headers)

    def flush(self) -> Json:
        self._outbox.flush()
        return {}

    def close(self) -> None:
        self._opened.close()


def _header(name: str, note: object) -> tuple[str, bytes]:
    return f"streamlearn.{name}", str(note).encode(errors="backslashreplace")
