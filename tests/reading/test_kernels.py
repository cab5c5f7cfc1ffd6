"""Whatever the kernels read, they read bit for bit as the libraries do."""

import math
import random
import struct
from unittest import mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamlearn.errors import StreamlearnError
from streamlearn.fields.decoder import Decoder
from streamlearn.formats.delimited import DelimitedReader
from streamlearn.formats.files import FileSource
from streamlearn.formats.parsing.fields import Fields
from streamlearn.formats.parsing.json_scanner import JsonScanner
from streamlearn.records.options import Reading
from tests.reading.support import decode, drain, messages, read

examples = settings(max_examples=150, deadline=None, suppress_health_check=list(HealthCheck))
numbers = st.one_of(
    st.floats(-1e90, 1e90).map(repr),
    st.integers(-(10**20), 10**20).map(str),
    st.from_regex(r"-?[0-9]{1,3}(\.[0-9]{0,19})?([eE][+-]?[0-9]{0,2})?", fullmatch=True),
    st.sampled_from(["-0", "-0.0", "0e9", "9007199254740993", "1.50"]),
)
options = st.sampled_from([{}, {"text": ("a",), "id": "b"}, {"drop": ("a",), "time": "b"}])


def exactly(result):
    features = [{name: value.hex() for name, value in row.items()} for row in result.features]
    return features, repr((result.labels, result.ids)), result.offsets, result.rejects


words = st.sampled_from(["", " ", "NA", "true", "a", "b", "label", "é", "1,5", "-1,234", "1.234,5"])
cells = st.tuples(st.sampled_from(["{}", "{}", '"{}"', " {} "]), numbers | words)
rows = st.lists(cells.map(lambda cell: cell[0].format(cell[1])), min_size=3, max_size=3)


@examples
@given(st.lists(rows, max_size=5), st.sampled_from(",;\t"), options)
def test_tables_read_the_same_without_the_kernels(file, rows, separator, options):
    path = file("".join(separator.join(row) + "\n" for row in [["a", "b", "label"], *rows]))

    def outcome():
        try:
            return exactly(read(path, **options))
        except StreamlearnError as error:
            return str(error)

    quick = outcome()
    with mock.patch.object(DelimitedReader, "_grid", return_value=None):
        assert outcome() == quick


def objects(values):
    keys = st.sampled_from(['"a"', '"b"', '"label"', '"c"', '"c.a"', '"c.0"', r'"\u0061"', '""'])
    members = st.tuples(keys, st.sampled_from([":", ": ", " :"]), values).map("".join)
    return st.lists(members, max_size=4).map(lambda found: "{" + ", ".join(found) + "}")


scalars = numbers | st.sampled_from(
    ["true", "false", "null", "NaN", "nul", '""', '" x"', '"7"', r'"\u00e9\n"', r'"\ud800"', '"é"']
)
values = st.recursive(
    scalars,
    lambda inner: objects(inner) | st.lists(inner, max_size=3).map(lambda v: f"[{','.join(v)}]"),
    max_leaves=5,
)


@examples
@given(st.lists(objects(values).map(str.encode), min_size=1, max_size=4), options)
def test_messages_read_the_same_without_the_kernels(records, options):
    one_by_one = decode(messages(records * 8, 1), **options)
    assert exactly(decode(messages(records * 8), **options)) == exactly(one_by_one)


def test_numbers_are_rounded_as_python_rounds_them():
    rng = random.Random(0)
    spelled = [repr(rng.gauss(0, 1) * 10 ** rng.randint(-60, 60)) for _ in range(20_000)]
    spelled += [f"{rng.randrange(10**18)}e{rng.randint(-80, 80)}" for _ in range(20_000)]
    spelled += [str(2**power + step) for power in range(53, 59) for step in range(-70, 70)]
    spelled += [f"{2**52 + step}.5" for step in range(100)]
    scanned = JsonScanner(Fields(Reading())).scan([f'{{"a":{one}}}'.encode() for one in spelled])
    assert len(scanned.declined) < 1000
    for text, [value] in zip(spelled, scanned.cells.columns.tolist(), strict=True):
        assert math.isnan(value) or struct.pack("d", value) == struct.pack("d", float(text))


def test_ordinary_messages_are_not_declined():
    records = [
        b'{"label": "x", "a": 0.30000000000000004, "b": -1e-07, "c": null, "d": NaN}\n',
        b'{"e":{"v":[1,2.5],"tags":["p","q"],"o":[{"k":true}]},"a":"caf\\u00e9","label":1}',
    ]
    assert JsonScanner(Fields(Reading())).scan(records).declined == []


@pytest.mark.parametrize(
    "text", ['a,label\r\n"x, y",1\r\n,0\r\n', "a;label\n1,5;1\n-2,25;0\n", "a,label\n1,1\n2\n"]
)
def test_ordinary_tables_are_not_declined(file, text):
    assert list(drain(FileSource(str(file(text)))))[-1].grid


def test_short_decimals_in_a_table_are_exact_and_their_lookalikes_stay_text(file):
    rng = random.Random(0)
    cells = [
        f"{rng.uniform(-1, 1) * 10 ** rng.randint(0, 9):.{rng.randint(0, 10)}f}"
        for _ in range(20_000)
    ]
    cells += ["1.2.3", "1-2", "--1", "1.x", "12:30", "1/2", "-", "."]
    decoder = Decoder(Reading(keep=("a",)))
    chunks = drain(FileSource(str(file("a,label\n" + "".join(f"{cell},1\n" for cell in cells)))))
    batches = [batch for chunk in chunks for batch in decoder.decode(chunk)]
    values = [batch.record(row)["a"] for batch in batches for row in range(len(batch))]
    assert values == [*map(float, cells[:-8]), *cells[-8:]]
