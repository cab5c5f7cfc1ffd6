"""Predictions, events and dead letters, written to topics at least once."""

from itertools import repeat

import msgspec

from streamlearn.broker.cluster import Cluster
from streamlearn.broker.outbox import Outbox, header_bytes
from streamlearn.records.batch import Reject
from streamlearn.stream import Headers, Json, Predictions, Sink

_MAX_CAUSE_CHARACTERS = 500
_TRUNCATION_HEADER_BYTES = 100


class TopicSink(Sink):
    """Writes the outputs of a run on `source_topic` to at least one other topic.

    Missing topics are created with the source's number of replicas. On a topic that may be
    compacted, a message that would have no key gets one, as the broker demands.
    """

    def __init__(
        self,
        cluster: Cluster,
        source_topic: str,
        labels_topic: str | None = None,
        *,
        predictions_topic: str | None = None,
        events_topic: str | None = None,
        dead_letter_topic: str | None = None,
    ) -> None:
        self.wants_predictions = predictions_topic is not None
        self._predictions_topic = predictions_topic
        self._events_topic = events_topic
        self._dead_letter_topic = dead_letter_topic
        self._source_topic, self._labels_topic = source_topic, labels_topic
        topics = dict.fromkeys(filter(None, (predictions_topic, events_topic, dead_letter_topic)))
        replicas = cluster.require_topic(source_topic).replicas
        for topic in topics:
            cluster.ensure_topic(topic, replicas=replicas)
        self._outbox = Outbox(cluster, topics)

    def predictions(self, predictions: Predictions) -> None:
        if self._predictions_topic is None or not len(predictions.served):
            return
        lines, keys = predictions.json_lines.splitlines(), predictions.batch.message_keys
        headers = predictions.batch.message_headers
        if len(predictions.rows) < len(predictions.batch.offsets):
            rows = predictions.rows.tolist()
            keys, headers = keys and [keys[r] for r in rows], headers and [headers[r] for r in rows]
        if self._predictions_topic in self._outbox.need_keys:
            pairs = zip(keys or [None] * len(lines), lines, strict=True)
            keys = [_prediction_key(line) if key is None else key for key, line in pairs]
        if headers and any(headers):
            headers = list(map(self._fitting, headers, lines, keys or repeat(None)))
        self._outbox.send(self._predictions_topic, lines, keys, headers=headers)

    def _fitting(self, headers: Headers | None, line: bytes, key: bytes | None) -> Headers | None:
        """Headers that would make a prediction too large are left off, so that it is still sent."""
        room = self._outbox.safe_room - len(line) - len(key or b"")
        return headers if headers and header_bytes(headers) <= room else None

    def event(self, event: Json) -> None:
        if self._events_topic is not None:
            key = event["event"].encode() if self._events_topic in self._outbox.need_keys else None
            # One partition keeps the events in order.
            self._outbox.send(self._events_topic, [msgspec.json.encode(event)], [key], partition=0)

    def reject(self, reject: Reject) -> None:
        if self._dead_letter_topic is None:
            return
        cause = reject.cause[:_MAX_CAUSE_CHARACTERS]
        notes: Json = {"cause": cause, "topic": self._source_topic, **reject.position}
        if "labels_partition" in notes:
            notes |= {"topic": self._labels_topic, "partition": notes.pop("labels_partition")}
        if reject.raw is None:
            # Passed on as it is, a tombstone would delete its key from a compacted topic.
            notes["tombstone"] = "true"
        headers = [_header(name, note) for name, note in notes.items()]
        key, value = reject.key, reject.raw or b""
        if key is None and self._dead_letter_topic in self._outbox.need_keys:
            key = _position_key(reject.position)
        room = self._outbox.safe_room - sum(len(name) + len(note) for name, note in headers)
        if len(key or b"") + len(value) > room:
            room = max(0, room - _TRUNCATION_HEADER_BYTES)
            if key is not None and len(key) > room // 2:
                headers.append(_header("key-truncated-from", len(key)))
                key = key[: room // 2]
            if len(value) > (room := room - len(key or b"")):
                headers.append(_header("truncated-from", len(value)))
                value = value[:room]
        self._outbox.send(self._dead_letter_topic, [value], [key], headers=[headers])

    def flush(self) -> Json:
        self._outbox.flush()
        return {}

    def close(self) -> None:
        self._outbox.close()


def _prediction_key(line: bytes) -> bytes:
    """The record's id, or else its position."""
    prediction = msgspec.json.decode(line)
    if prediction.get("id") is None:
        return _position_key(prediction["position"])
    return str(prediction["id"]).encode()


def _position_key(position: Json) -> bytes:
    return ":".join(map(str, position.values())).encode()


def _header(name: str, note: object) -> tuple[str, bytes]:
    return f"streamlearn.{name}", str(note).encode(errors="backslashreplace")
