import json
import random

import msgspec
import numpy as np
import pytest

from streamlearn.errors import StreamlearnError, WrongCall
from streamlearn.fields.decoder import Decoder
from streamlearn.records.batch import MAX_LABELS
from streamlearn.records.options import Reading
from streamlearn.stream import Messages
from tests.formats.support import decode, messages, read


def labelled(labels, size=1000, **options):
    return decode(messages([{"a": 1, "label": label} for label in labels], size), **options)


def test_labels_have_one_spelling():
    result = labelled(
        [" Spam", "SPAM", "2", 2.0, "2e0", "FALSE", False, 2.5, "NA", None, 2**60 + 1]
    )
    spelled = ["Spam", "Spam", 2, 2, 2, False, False, 2.5, None, None, 2**60 + 1]
    assert json.dumps(result.labels) == json.dumps(spelled)
    assert result.decoder.label_value("spam ") == "Spam"
    assert result.decoder.label_value("7.0") == 7
    with pytest.raises(WrongCall):
        result.decoder.label_value("NA")


def test_positive_sets_one_label_against_the_rest():
    result = labelled(["cat", "Dog", 3, ""], positive="dog")
    assert result.labels == [False, True, False, None]
    assert result.decoder.label_value("DOG") is True
    assert labelled(["cat"], positive="dog").told("--positive") == 1
    assert labelled(["cat"] * 2500, positive="dog").told("--positive") == 1


def test_bad_records_change_no_state():
    good = [{"a": 1, "hue": "red", "label": "x"}, {"a": 2, "label": "y"}]
    bad = [
        *(b"{bad", b"", None, b"[1]", b'{"a":"\xff"}', b'{"a":' * 100_000 + b"1" + b"}" * 100_000),
        {"a": [0] * 250_001},
        {"a": 1e200, "new": "text", "label": "z"},
        {"a": float("inf"), "label": "Y"},
        {"hue": "blue", "label": ["z"]},
        {"hue": "blue", "label": "z" * 500},
    ]
    result = decode(messages([good[0], *bad, good[1]]))
    assert result.labels == ["x", "y"]
    assert [reject[:2] for reject in result.rejects] == [(1, n + 2) for n in range(len(bad))]
    assert result.decoder.state() == decode(messages(good)).decoder.state()


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize("draw", [lambda rng: rng.random(), lambda rng: rng.randrange(10**6)])
def test_a_continuous_label_is_refused_as_such(draw, size):
    rng = random.Random(0)
    with pytest.raises(StreamlearnError, match="continuous"):
        labelled([draw(rng) for _ in range(300)], size)


def test_the_limit_on_labels():
    rng = random.Random(0)
    labels = [rng.randrange(MAX_LABELS) for _ in range(3000)] + [*range(MAX_LABELS), "more", 5]
    result = labelled(labels)
    assert result.labels == [*labels[:-2], 5]
    assert "'more'" in result.rejects[0][2]
    with pytest.raises(StreamlearnError, match="nearly always new"):
        labelled([f"name{index}" for index in range(1500)])


def test_options_reach_nested_fields():
    record = {"m": {"y": "a", "id": 7, "junk": [1e200]}, "post": {"t": "Hi"}, "old": {"v": 1}}
    options = {"label": "m.y", "id": "m.id", "drop": ("m.junk", "old"), "text": ("post.t",)}
    for count in 1, 100:
        result = decode(messages([record] * count), **options)
        assert (result.features[-1], result.labels[-1]) == ({"post.t=hi": 1}, "a")
        assert result.ids == [7] * count


def test_a_late_label_is_a_record_with_no_features():
    values = [b'{"k":"a","x":1}', b"{", b'{"k":"a","label":1}']
    result = decode([Messages(2, [5, 6, 9], values, [b"p", b"q", b"r"], [1500, 0, -1])], id="k")
    assert (result.features, result.labels, result.ids) == ([{"x": 1}, {}], [None, 1], ["a", "a"])
    [batch] = result.batches
    assert (batch.partitions[0], batch.message_keys, batch.rejects[0].key) == (
        2,
        [b"p", b"r"],
        b"q",
    )
    np.testing.assert_array_equal(batch.times, [1.5, np.nan])


def test_a_records_own_time():
    times = [12.5, "60", "1970-01-02T00:00:00", "1970-01-01T01:00:00+01:00", None, "soon"]
    result = decode(messages([{"at": time} for time in times]), time="at")
    np.testing.assert_array_equal(result.batches[0].times, [12.5, 60, 86400, 0, np.nan])
    assert result.features == [{}] * 5 and "'soon'" in result.rejects[0][2]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't STOP, don't_2", "don t stop 2"),
        ("ÉTÉ\u00a0«Привет»—हिन्दी", "été привет हिन्दी"),
        ("£5👍 日本", "£ 5 👍 日 本"),
        (12.5, "12 5"),
        (["One", "two"], "one two"),
        ("N/A", ""),
    ],
)
def test_words(text, words):
    [features] = decode(messages([{"t": text}]), text=("t",)).features
    assert features == {f"t={word}": 1 for word in words.split()}


def categories(values, size=1000, **options):
    return decode(messages([{"c": value, "label": 1} for value in values], size), **options)


def test_a_field_that_never_repeats_is_left_out_unless_kept():
    serials = [f"s{index}" for index in range(5000)]
    result = categories(serials)
    assert result.left_out == [(99, "c")] and result.told("'c' is left out") == 1
    assert result.features == [{f"c={serial}": 1} for serial in serials[:99]] + [{}] * 4901
    assert all(categories(serials[:600], keep=("c",)).features)
    assert all(categories(serials[:600], text=("c",)).features)
    assert all(categories([[serial] for serial in serials[:600]]).features)


def test_a_large_vocabulary_comes_back():
    result = categories([f"s{index % 1200}" for index in range(2100)])
    assert [bool(row) for row in result.features] == [True] * 99 + [False] * 1900 + [True] * 101


def test_one_common_value_among_rare_ones_keeps_a_field():
    assert not categories(
        [f"s{index}" if index % 4 == 0 else "none" for index in range(9000)]
    ).left_out


def test_later_passes_are_not_repeats():
    records = [{"id": f"s{index}", "hue": f"h{index % 3}", "label": 1} for index in range(40)]
    decoder = decode(messages(records)).decoder
    ending = decoder.end_pass(40)
    assert (len(ending), ending.left_out) == (0, ["id"])
    again = decode([*messages(records)] * 30, decoder.state())
    assert again.features == [{f"hue={record['hue']}": 1} for record in records] * 30


def test_a_left_out_field_is_withheld_until_a_pass_settles_it():
    serials = [f"s{index}" for index in range(150)]
    result = categories(serials)
    assert [(len(batch), batch.withheld) for batch in result.batches] == [(99, ()), (51, ("c",))]
    result.decoder.end_pass(1 << 62)
    again = categories(serials, state=result.decoder.state())
    assert again.batches[0].withheld == () and again.decoder.left_out() == {"c"}


def test_resuming_anywhere_changes_nothing():
    records = [{"c": f"s{n % 300}", "n": n, "label": "aAbB"[n % 4]} for n in range(620)]
    whole = decode(messages(records))
    for cut in 1, 99, 100, 499, 500:
        decoder = Decoder(Reading())
        list(decoder.decode(next(messages(records[:cut]))))
        rest = decode(messages(records[cut:]), decoder.state())
        assert (rest.features, rest.labels) == (whole.features[cut:], whole.labels[cut:])
        assert rest.decoder.state() == whole.decoder.state()


def test_state_and_notices_stay_small_with_endless_fields():
    records = [{f"k{n}.{i}": "v" if i else 1 for i in range(30)} for n in range(1000)]
    result = decode(messages(records))
    assert len(msgspec.json.encode(result.decoder.state())) < 400_000
    assert len("".join(result.notices)) < 2000


@pytest.mark.parametrize("size", [50, 5000])
def test_each_notice_is_given_once(size):
    records = [
        {"row": n, "age": n % 7, "gone": 1, "cost": "$5", "label": n % 2} for n in range(1800)
    ]
    for record in records[1100:]:
        del record["gone"]
        record |= {"age": "unknown", "label": "other"}
    result = decode(messages(records, size))
    for words in "Fields read", "'row' rises", "'age' mixes", "'gone' has stopped", "'other'", "$5":
        assert result.told(words) == 1
    assert len(result.notices) == 6


def test_why_nothing_was_learned(file):
    assert "no records" in read(file("")).decoder.why_nothing()
    assert "no records" in read(file("a,label\n")).decoder.why_nothing()
    assert "all 2 records" in decode(messages([b"{", b"}"])).decoder.why_nothing()
    assert "'a', 'y'" in decode(messages([{"a": 1, "y": 0}])).decoder.why_nothing()


def test_state_from_another_input(file):
    state = read(file("a,y\n1,Yes\n"), label="y").decoder.state()
    result = decode(messages([{"b": 2, "label": "YES"}]), state)
    assert (result.features, result.labels) == ([{"b": 2}], ["Yes"])


@pytest.fixture
def trained(file):
    rows = "".join(f"{n % 2},s{n},{n},Hi\n" for n in range(120))
    return read(file("y,serial,size,say\n" + rows), label="1", text=("4",)).decoder.state()


@pytest.mark.parametrize(
    "text",
    [
        "say,size\nHo,3\n",
        "y,serial,SIZE,Say\ninf,s1,3,Ho\n",
        "s1,3,Ho\n",
        "1,s1,3,Ho\n",
        '{"size":3,"say":"Ho","serial":"s1","y":[1]}\n',
    ],
)
def test_predicting_reads_fields_as_training_did(file, trained, text):
    result = read(file(text), state=trained, training=False, label="1")
    assert (result.features, result.labels) == ([{"size": 3, "say=ho": 1}], [None])


def test_predicting_needs_the_trained_fields(file, trained):
    with pytest.raises(StreamlearnError, match="lacks 'size'"):
        read(file("say,weight\nHo,3\n"), state=trained, training=False)
    with pytest.raises(StreamlearnError, match="no header and 2 columns"):
        read(file("3,4\n"), state=trained, training=False)
    assert read(file('{"say":"Ho"}'), state=trained, training=False).told("No record had 'size'")


def test_predicting_needs_an_id_only_if_it_is_newly_asked_for(file):
    state = read(file("k,a,label\nx,1,0\n"), id="k").decoder.state()
    assert read(file("a,b\n2,3\n"), state=state, training=False, id="k").ids == [None]
    assert read(file("a,b\n2,3\n"), state=state, training=False, id="B").ids == [3]
    with pytest.raises(WrongCall, match="--id"):
        read(file("a,b\n2,3\n"), state=state, training=False, id="c")
