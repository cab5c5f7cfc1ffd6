"""Records in envelopes mean what the bare ones do."""

import json

import pytest

from streamlearn.errors import WrongCall
from streamlearn.formats.chunks import converted
from streamlearn.stream import Messages
from tests.formats.support import decode, messages, read

ROWS = [{"amount": n + 0.5, "churn": n % 2} for n in range(4)]
PLAIN = decode(messages(ROWS), label="churn")
CONNECT = "org.apache.kafka.connect.data."


def change(row, op="u"):
    return {"before": ROWS[0], "after": row, "source": {"lsn": 7}, "op": op, "ts_ms": 1}


def connect(payload, *fields):
    return {"schema": {"type": "struct", "fields": fields}, "payload": payload}


@pytest.mark.parametrize(
    ("wrap", "label", "root"),
    [
        (change, "churn", None),
        (change, "after.churn", None),
        (lambda row: dict(reversed(change(row).items())), "After.Churn", "after"),
        (lambda row: change(json.dumps(row)), "churn", None),
        (lambda row: change(row | {"gap": float("nan")}), "churn", None),
        (lambda row: {"_id": 1} | change(row), "after.churn", None),
        (connect, "payload.churn", None),
        (lambda row: connect(change(row)), "payload.after.churn", None),
        (lambda row: connect(change(row)), "churn", "payload.after"),
        (lambda row: {"meta": 1, "Data": {"row": row}}, "data.row.churn", "data.row"),
        (lambda row: {"data.row": json.dumps(row)}, "churn", "data.row"),
        (lambda row: {"data": change(row)}, "churn", "data"),
    ],
)
def test_wrapped_records(file, wrap, label, root):
    wrapped = list(map(wrap, ROWS))
    result = read(file("\n".join(map(json.dumps, wrapped))), label=label, root=root)
    assert result == PLAIN == decode(messages(wrapped, 1), label=label, root=root)
    for records in wrapped, ROWS:
        predicted = decode(messages(records), result.decoder.state(), training=False)
        assert predicted.features == PLAIN.features


@pytest.mark.parametrize("size", [1, 100])
def test_deletes_are_passed_over_and_rejects_are_as_they_came(size):
    bad = change({"amount": 1e200, "churn": 0})
    events = [None, change(ROWS[1]), change(None, "d"), None, bad, connect(None), change(ROWS[2])]
    result = decode(messages(events, size), label="churn")
    assert (result.offsets, result.labels) == ([2, 7], [1, 0])
    rejects = [(r.position["record"], r.raw) for batch in result.batches for r in batch.rejects]
    assert rejects == [(1, None), (5, json.dumps(bad).encode())]


@pytest.mark.parametrize(
    "record",
    [
        {"op": "d", "source": {"port": 1}, "label": 1},
        {"before": 1, "after": 2, "op": "u", "label": 1},
        {"before": {"x": 1}, "after": {"x": 2}, "op": "u", "label": 1},
        {"schema": "v1", "payload": {"x": 1}, "label": 1},
    ],
)
def test_a_record_that_only_has_such_names_is_left_alone(record):
    assert decode(messages([record])).labels == [1]


@pytest.mark.parametrize("outer", ["", "payload."])
def test_an_event_of_another_shape_does_not_give_the_label_away(outer):
    events = [{"before": row, "after": row} for row in ROWS]
    events = [{"payload": event} for event in events] if outer else events
    label, before = f"{outer}after.churn", f"{outer}before.churn"
    amounts = {f"{outer}{side}.amount" for side in ("before", "after")}
    assert decode(messages(events), label=label).features[1].keys() == amounts
    assert before in decode(messages(events), label=label, keep=(before,)).features[1]


def test_tombstones_in_a_file_are_passed_over(file):
    events = [change(ROWS[1]), change(None, "d"), None, change(ROWS[2])]
    result = read(file("\n".join(map(json.dumps, events))), label="churn")
    assert (result.labels, result.rejects) == ([1, 0], [])


def test_logical_types_as_connect_writes_them():
    def decimal(scale):
        return {"name": f"{CONNECT}Decimal", "parameters": {"scale": str(scale)}}

    fields = {
        "amount": (decimal(2), "+sQ=", -13.4),
        "numeric": (decimal(2), 1.5, 1.5),
        "gap": (decimal(2), None, None),
        "day": ({"name": f"{CONNECT}Date"}, 19874, "2024-05-31"),
        "at": ({"name": f"{CONNECT}Timestamp"}, 1717164309123, "2024-05-31T14:05"),
        "clock": ({"name": f"{CONNECT}Time"}, 25200005, "07:00"),
        "nano": (
            {"name": "io.debezium.time.NanoTimestamp"},
            1717164309 * 10**9,
            "2024-05-31T14:05",
        ),
        "free": (
            {"name": "io.debezium.data.VariableScaleDecimal"},
            {"scale": 3, "value": "AQ=="},
            0.001,
        ),
        "v": ({"items": decimal(1)}, ["BQ==", "AIA="], [0.5, 12.8]),
        "m": ({"keys": {"type": "string"}, "values": decimal(0)}, {"k": "AP8="}, {"k": 255}),
    }
    schema = [kind | {"field": name} for name, (kind, _, _) in fields.items()]
    written, meant = ({name: field[side] for name, field in fields.items()} for side in (1, 2))
    assert decode(messages([connect(written, *schema)])) == decode(messages([meant]))
    [reject] = decode(messages([connect(written | {"amount": "?"}, *schema)])).rejects
    assert "does not fit its schema" in reject[-1]


def test_a_decimal_without_its_schema_gets_a_notice():
    assert decode(messages([{"amount": "AQID"}, {"amount": "BUA="}])).told("schemas.enable") == 1


def test_a_wrong_root_is_named(file):
    assert "--root" in decode(messages([{"data": {"x": 1}}]), root="data.row").rejects[0][-1]
    with pytest.raises(WrongCall, match="--root"):
        read(file("x,label\n1,1\n"), root="data")


def test_a_message_that_is_passed_over_takes_its_headers_with_it():
    chunk = Messages(0, range(2), [b"gone", b"{}"], headers=[[("n", b"0")], [("n", b"1")]])
    kept = converted(chunk, lambda value: None if value == b"gone" else value)
    assert (kept.offsets, kept.headers) == ([1], [[("n", b"1")]])
