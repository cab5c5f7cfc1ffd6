"""What Avro's and Protobuf's values mean, and what damage does."""

import math
import random
import sys
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry.confluent.types import decimal_pb2

from tests.registry.support import NOISY, avro, decoding, framed, message_classes, record_schema

MOMENT = datetime(2024, 3, 1, 10, 30, tzinfo=UTC)
PROTO = 'syntax = "proto3";'


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


def test_avro_values_mean_what_they_mean_in_json(fake):
    schema = record_schema(
        maybe=["null", "double"],
        either=["int", "string"],
        plan={"type": "enum", "name": "Plan", "symbols": ["FREE", "PAID"]},
        home=["null", record_schema("Home", rooms="long")],
        tags={"type": "array", "items": "string"},
        counts={"type": "map", "values": "double"},
        price=logical("bytes", "decimal", precision=6, scale=2),
        at=logical("long", "timestamp-millis"),
        exact=logical("long", "timestamp-nanos"),
        day=logical("int", "date"),
        key=logical("string", "uuid"),
    )
    same = {"maybe": None, "either": "x", "plan": "PAID", "home": {"rooms": 2**60}, "tags": ["a"]}
    written = {
        "counts": {"gap": math.nan, "huge": -math.inf},
        "price": Decimal("-12.50"),
        "at": MOMENT,
        "exact": int(MOMENT.timestamp()) * 10**9,
        "day": date(2024, 3, 1),
        "key": uuid.UUID(int=1),
    }
    meant = {
        "counts": {"gap": None, "huge": -sys.float_info.max},
        "price": -12.5,
        "at": "2024-03-01T10:30:00Z",
        "exact": "2024-03-01T10:30:00Z",
        "day": "2024-03-01",
        "key": "00000000-0000-0000-0000-000000000001",
    }
    fake.add(1, schema)
    assert decoding(fake.url)(avro(1, schema, same | written)) == [same | meant]


def test_avro_references_may_refer_on_and_make_a_union(fake):
    town, home = record_schema("geo.Town", zip="int"), record_schema("Home", town="geo.Town")
    fake.add("geo.Town", town)
    fake.add("Home", home, references=["geo.Town"])
    fake.add(1, ["geo.Town", "Home"], references=["Home", "geo.Town"])
    records = [{"zip": 1}, {"town": {"zip": 2}}]
    assert decoding(fake.url)(*(avro(1, [town, home], record) for record in records)) == records


def test_debeziums_own_types_are_times_and_numbers(fake):
    def named(name, kind):
        return kind | {"connect.name": f"io.debezium.{name}"}

    decimal = named("data.VariableScaleDecimal", record_schema("D", scale="int", value="bytes"))
    schema = record_schema(
        at=["null", named("time.MicroTimestamp", {"type": "long"})],
        day=named("time.Date", {"type": "int"}),
        year=named("time.Year", {"type": "int"}),
        price=decimal,
        tax=["null", "D"],
    )
    amounts = {"price": {"scale": 1, "value": b"\xff"}, "tax": {"scale": 0, "value": b"\7"}}
    fake.add(1, schema)
    message = avro(1, schema, {"at": 3600 * 10**6, "day": 1, "year": 2024, **amounts})
    meant = {"at": "1970-01-01T01:00:00", "day": "1970-01-02", "year": 2024}
    assert decoding(fake.url)(message) == [meant | {"price": -0.1, "tax": 7}]


def test_a_default_of_the_wrong_type_does_no_harm(fake):
    schema = record_schema(a="double")
    fake.add(1, schema | {"fields": [{"name": "a", "type": "double", "default": None}]})
    assert decoding(fake.url)(avro(1, schema, {"a": 1.5})) == [{"a": 1.5}]


def test_a_damaged_avro_message_leaves_its_neighbours_alone(fake):
    fake.add(1, NOISY)
    fake.add(2, record_schema("Link", next=["null", "Link"]))
    record = {"a": 1.0, "b": 2.0, "town": "x", "label": "yes"}
    good = avro(1, NOISY, record)
    damaged = [good[:5], good[:-1], good + b"!", good[:-1] + b"\xff", framed(2, b"\2" * 900_000)]
    first, *causes, last = decoding(fake.url)(good, *damaged, good)
    assert first == last == record
    assert all("does not fit its Avro schema" in cause for cause in causes)


@pytest.mark.parametrize(
    ("schema", "kind", "complaint"),
    [
        ("{", None, "not valid Avro"),
        (record_schema(a="Missing"), None, "not valid Avro"),
        (record_schema(a={"type": "array", "items": "null"}), None, "take no bytes"),
        (record_schema(a={"type": "array", "items": record_schema("No")}), None, "take no bytes"),
        ("message {", "PROTOBUF", "not valid Protobuf"),
        ("<schema/>", "XSD", "'XSD'"),
    ],
)
def test_a_schema_that_cannot_be_used_rejects_its_messages(fake, schema, kind, complaint):
    fake.add(1, schema, kind)
    decode = decoding(fake.url)
    for _ in range(2):
        assert complaint in decode(framed(1, b"\2\0"))[0]
    assert len(fake.asked) == 1


def test_json_needs_only_its_frame_removed_and_other_messages_pass(fake):
    fake.add(1, {"type": "object"}, "JSON", references=["never-asked-for"])
    messages = framed(1, b'{"a": 1}'), b'{"a": 2}', None
    assert decoding(fake.url)(*messages) == [{"a": 1}, {"a": 2}, None]


EVERYTHING = f"""{PROTO}
import "google/protobuf/duration.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "google/type/date.proto";
import "home.proto";
message Row {{
  enum Plan {{ FREE = 0; PAID = 1; }}
  double total_price = 1;
  int64 big = 2;
  bool churn = 3;
  Plan plan = 4;
  optional int32 age = 5;
  Home home = 6;
  repeated Home others = 7;
  map<string, Plan> plans = 8;
  oneof contact {{ string mail = 9; uint64 phone = 10; }}
  google.protobuf.Timestamp at = 11;
  google.protobuf.Duration took = 12;
  google.protobuf.Int64Value visits = 13;
  google.type.Date day = 14;
  google.protobuf.Struct extra = 15;
  Row parent = 16;
}}"""
HOME = f"{PROTO} message Home {{ sint64 rooms = 1; }}"


@pytest.fixture
def row(fake):
    fake.add("home.proto", HOME, "PROTOBUF")
    fake.add(1, EVERYTHING, "PROTOBUF", references=["home.proto"])
    kind = message_classes(EVERYTHING, home=HOME)["Row"]
    return lambda **values: framed(1, b"\0" + kind(**values).SerializeToString())


def test_protobuf_values_mean_what_they_mean_in_json_and_a_zero_is_a_zero(fake, row):
    zeros = {"total_price": 0, "big": 0, "churn": False, "plan": "FREE", "others": [], "plans": {}}
    same = {"big": 2**60, "plan": "PAID", "age": 0, "phone": 0, "plans": {"tv": "FREE"}}
    same |= {"home": {"rooms": 0}, "others": [{"rooms": -1}], "extra": {"a": [1, "b"]}}
    written = {
        "at": {"seconds": int(MOMENT.timestamp())},
        "took": {"seconds": 1, "nanos": 500_000_000},
        "visits": {"value": 0},
        "day": {"year": 2024, "month": 3, "day": 1},
        "parent": {"plan": 7},
    }
    meant = {"at": "2024-03-01T10:30:00Z", "took": 1.5, "visits": 0, "day": "2024-03-01"}
    meant["parent"] = zeros | {"plan": "UNKNOWN_7"}
    assert decoding(fake.url)(row(), row(**same, **written)) == [zeros, zeros | same | meant]


def test_random_bytes_give_a_record_or_a_reject(fake, row):
    rng = random.Random(0)
    fake.add(2, NOISY)
    good = row(big=5, at={"seconds": 2**30}, extra={"a": 1}, day={"year": 1, "month": 1, "day": 1})
    messages = [framed(rng.choice([1, 2]), rng.randbytes(rng.randrange(20))) for _ in range(2000)]
    for place in range(5, len(good)):
        messages += [good[:place] + bytes([b]) + good[place + 1 :] for b in range(0, 256, 5)]
    outcomes = decoding(fake.url)(*messages)
    assert all(isinstance(outcome, dict) or "does not fit" in outcome for outcome in outcomes)
    assert {type(outcome) for outcome in outcomes} == {dict, str}


def test_the_indexes_choose_among_a_schemas_messages(fake):
    text = "message A { int32 a = 1; } message B { message C { int32 c = 1; } int32 b = 1; }"
    fake.add(1, PROTO + text, "PROTOBUF")
    paths = b"\0", b"\2\0", b"\2\2", b"\4\2\0", b"\2\4", b"\2\1"
    *records, past, negative = decoding(fake.url)(*(framed(1, path + b"\x08\7") for path in paths))
    assert records == [{"a": 7}, {"a": 7}, {"b": 7}, {"c": 7}]
    assert "does not fit" in past and "does not fit" in negative


def test_a_schema_from_confluents_converter_needs_no_references_for_its_decimals(fake):
    text = """import "confluent/meta.proto"; import "confluent/type/decimal.proto";
    message Row { confluent.type.Decimal price = 1 [(confluent.field_meta) = {
        params: [{key: "scale", value: "2"}]}]; }"""
    fake.add(1, PROTO + text, "PROTOBUF")
    price = decimal_pb2.Decimal(value=(-1250).to_bytes(2, signed=True), scale=2).SerializeToString()
    message = framed(1, b"\0\n" + bytes([len(price)]) + price)
    assert decoding(fake.url)(message) == [{"price": -12.5}]
