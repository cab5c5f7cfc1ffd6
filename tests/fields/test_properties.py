"""Any table or message reads as an independent reader says, wherever chunks end."""

import csv
import io
import json

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.fields.test_agreement import ODD_TEXTS, expected
from tests.formats.support import decode, messages, published, read

examples = settings(
    max_examples=60, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
texts = st.one_of(
    st.sampled_from([text for text in ODD_TEXTS if text != "007"]),
    st.text('ab" ,;\n\\é', max_size=6),
    st.floats(allow_nan=False).map(repr),
)
keys = st.sampled_from(["a", "b", "a.b", "0", "a.0", "values", 'q"'])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)


@examples
@given(st.lists(st.tuples(texts, texts), min_size=1, max_size=12), st.sampled_from([0, 1]))
def test_what_the_csv_module_writes_is_read_back(file, rows, quoting):
    text = io.StringIO()
    table = [("a", "b", "label"), *((*row, "x") for row in rows)]
    csv.writer(text, quoting=quoting).writerows(table)
    result = read(path := file(text.getvalue()))
    assert (result.offsets, result.features) == expected([{"a": a, "b": b} for a, b in rows])
    assert decode(messages(published(path))) == result


@examples
@given(st.lists(st.dictionaries(keys, values, max_size=4), min_size=1, max_size=8))
def test_messages_mean_the_same_whether_or_not_they_fit_the_schema(records):
    records = json.loads(json.dumps(records * 3))
    result = decode(messages(records))
    assert decode(messages(records, 1)) == result
    if "NaN" not in json.dumps(records):  # which in a list is a gap, as null is
        assert (result.offsets, result.features) == expected(records)
    for options in (
        {"category": ("a",), "id": "b"},
        {"drop": ("a",), "text": ("b",), "label": "a.0"},
    ):
        assert decode(messages(records, 1), **options) == decode(messages(records), **options)
