"""Codes, gaps and labels: what the input leaves open, and the options that settle it."""

import json
from decimal import Decimal
from fractions import Fraction

import msgspec
import numpy as np
import pytest

from streamlearn.checkpoint.fields import SavedDecoder
from streamlearn.errors import BadRecord, StreamlearnError, WrongCall, quoted
from streamlearn.fields.decoder import Decoder
from streamlearn.records.options import Reading
from streamlearn.records.values import flatten
from tests.formats.support import decode, messages, published, read


def table(**columns):
    columns.setdefault("label", ["x"] * len(next(iter(columns.values()))))
    return "".join(
        ",".join(map(str, row)) + "\n" for row in [columns, *zip(*columns.values(), strict=True)]
    )


@pytest.fixture
def every_way(file):
    """Reads a table, and checks that its messages give the same in chunks of any size."""

    def every_way(text, **options):
        result = read(path := file(text), **options)
        for size in 1, 1000:
            other = decode(messages(published(path), size), **options)
            assert other == result and other.decoder.notes() == result.decoder.notes()
        return result

    return every_way


def test_a_leading_zero_makes_a_field_codes(every_way, file):
    text = table(zip=["18611", "01276", "18611"], n=[1.5, "07", 2])
    result = every_way(text)
    assert result.features[1:] == [{"zip=01276": 1, "n": 7}, {"zip=18611": 1, "n": 2}]
    assert result.told("'01276'") == 1 and result.left_out == [(1, "zip")]
    state = result.decoder.state()
    assert read(file("zip,n\n18611,3\n"), state=state, training=False).features == [
        {"zip=18611": 1, "n": 3}
    ]
    assert every_way(text, keep=("zip",)).features[1] == {"zip": 1276, "n": 7}


def test_a_late_or_rejected_leading_zero_changes_no_field(every_way):
    assert every_way(table(n=[5] * 100 + ["05", 6])).features[-2:] == [{"n": 5}, {"n": 6}]
    assert every_way(table(n=["05", 6], m=["inf", 1])).features == [{"n": 6, "m": 1}]


def test_category_reads_values_as_written(every_way):
    result = every_way(table(c=["1.10", "1.1", "7", "true", "NA", "1e400"]), category=("C",))
    names = [["c=1.10"], ["c=1.1"], ["c=7"], ["c=true"], [], ["c=1e400"]]
    assert list(map(list, result.features)) == names
    assert flatten(result.batches[-1].record_as_learned(2)) == {"c": ("7",)}
    assert decode(messages([{"c": [3, 1]}]), category=("c",)).features == [{"c=1": 1, "c=3": 1}]


def test_category_on_the_label_admits_scattered_codes(file):
    codes = [10_000 + 977 * n for n in range(150)] + ["007", 7]
    path = file(table(a=[1] * len(codes), label=codes))
    with pytest.raises(StreamlearnError, match="--category"):
        read(path)
    assert read(path, category=("label",)).labels == codes


def test_hexadecimal_ids_reject_nothing(every_way):
    ids = ["76E876", "3e123456", *(f"a{n:x}" for n in range(150)), "1e400", "Infinity"]
    result = every_way(table(trace=ids, n=[1] * len(ids)))
    assert not result.rejects and result.features[0] == {"trace=76E876": 1, "n": 1}
    assert len(every_way(table(trace=ids, n=[1] * len(ids)), keep=("trace",)).rejects) == 2


def test_a_field_that_repeats_very_late_comes_back(file):
    users = [f"u{n % 130_000}" for n in range(257_000)]
    decoder = Decoder(Reading())
    chunks = messages([b'{"u":"%b"}' % user.encode() for user in users], 50_000)
    batches = [batch for chunk in chunks for batch in decoder.decode(chunk)]
    assert sum(len(batch) for batch in batches if batch.withheld == ("u",)) == 256_000 - 100
    assert batches[-1].record(0) == {"u": users[255_999]} and not decoder.left_out()


def test_missing_replaces_the_usual_marks(every_way):
    text = table(a=["\\N", "NA", "-999", "-999.0", "None", "1"])
    assert every_way(text).features[:3] == [{}, {}, {"a": -999}]
    result = every_way(text, missing=("-999", "none", "2"))
    assert result.features == [{"a=\\N": 1}, {"a=NA": 1}, {}, {}, {}, {"a": 1}]


def test_a_label_that_may_be_a_gap_is_counted_and_named(every_way):
    text = table(a=[1] * 6, label=["NA", "EU", "APAC"] * 2)
    result = every_way(text)
    [note] = result.decoder.notes()
    assert "2 of 6" in note and "'NA'" in note and "--missing" in note and note in result.notices
    result.decoder.end_pass(1 << 62)
    assert every_way(text, state=result.decoder.state()).decoder.notes() == [note]
    settled = every_way(text, missing=("",))
    assert settled.labels == ["NA", "EU", "APAC"] * 2 and not settled.decoder.notes()


def test_an_omitted_label_is_counted_or_given_its_default():
    records = [{"a": 1, "label": True}, {"a": 2}, {"a": 3, "label": None}]
    [note] = decode(messages(records)).decoder.notes()
    assert "2 of 3" in note and "--default-label" in note
    result = decode(messages(records), default_label="false")
    assert result.labels == [True, False, False] and not result.decoder.notes()
    assert decode(messages(records), default_label="ok", positive="yes").labels == result.labels
    with pytest.raises(WrongCall, match="--default-label"):
        Decoder(Reading(default_label="NA"))


def test_yes_and_true_are_one_label_and_other_spellings_are_named(every_way):
    text = table(a=[1] * 206, label=["yes", "no"] * 100 + ["true", "FALSE", 1, 0, "Y", "Y"])
    result = every_way(text, positive="yes")
    assert result.labels[200:] == [True, False, True, False, False, False]
    assert result.told("A new label") == result.told("'Y'") == 1
    assert every_way(text).labels[200:] == ["yes", "no", "yes", "no", "Y", "Y"]


def predict(file, trained, given):
    state = read(file(table(v=trained * 20))).decoder.state()
    return decode(messages([{"v": value} for value in given], 7), state, training=False)


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (["t", "f"], [True]),
        (["true", "false"], ["Y"]),
        (["Male", "Female"], ["male"]),
        (["M", "F"], ["male", "female"] * 5),
        (["low", "high"], [1, 2] * 5),
        ([1.5, 2], ["$1.50"] * 10),
    ],
)
def test_predicting_refuses_a_field_that_has_changed(file, trained, given):
    with pytest.raises(StreamlearnError, match="Field 'v'"):
        predict(file, trained, given)


@pytest.mark.parametrize(
    ("trained", "given", "notices"),
    [
        (["Oslo", "Lima"], ["Rome", "Bern"] * 10 + ["Oslo"], 0),
        (["May", "June"], ["July"] * 20, 1),
        (["2024-05", "2024-06"], ["2024-07", "2024-08"] * 10, 1),
        ([1.5, 2], ["unknown"], 1),
    ],
)
def test_predicting_allows_values_that_are_merely_new(file, trained, given, notices):
    assert predict(file, trained, given).told("Field 'v'") == notices


def test_masked_values_are_missing():
    record = {"v": np.ma.masked_equal([-9.0, 2.0], -9), "m": np.ma.masked}
    assert flatten(record) == {"v.1": 2}


@pytest.mark.parametrize(
    "value", [10**5000, [10**5000], Decimal("sNaN"), Decimal("1e999"), Fraction(10**5000)], ids=type
)
def test_numbers_that_python_cannot_print_or_compare_are_bad_records(value):
    with pytest.raises(BadRecord, match="field 'a"):
        flatten({"a": value})
    assert len(quoted(value)) <= 60


@pytest.mark.parametrize(
    ("old", "new"), [('"labelled"', '"labeled"'), ('"changes": 0', '"changes": -1')]
)
def test_a_damaged_state_is_refused(old, new):
    state = decode(messages([{"a": 1, "label": 0}])).decoder.state()
    text = json.dumps(msgspec.to_builtins(state))
    assert msgspec.json.decode(text, type=SavedDecoder) == state
    with pytest.raises(msgspec.ValidationError):
        msgspec.json.decode(text.replace(old, new), type=SavedDecoder)


def test_a_weight_is_a_number_that_is_no_feature(file):
    path = file("W;x;label\n1,5;1;a\n;2;a\n-1;3;a\nheavy;4;a\n0;5;a\ninf;6;a\nNA;7;a\n")
    lists = [{"W": [1], "x": 8}, {"W": {"a": 1}, "x": 9}]
    for result in read(path, weight="w"), decode(messages(published(path) + lists, 2), weight="w"):
        assert result.features == [{"x": 1}, {"x": 2}, {"x": 5}, {"x": 7}]
        assert [w for batch in result.batches for w in batch.weights] == [1.5, 1, 0, 1]
        assert all("'W'" in cause for *_, cause in result.rejects)
        for text in "W,x\nheavy,1\n", "x\n1\n":
            predicted = read(file(text), state=result.decoder.state(), training=False)
            assert predicted.features == [{"x": 1}] and predicted.batches[-1].weights is None


@pytest.mark.parametrize("size", [7, 10_000])
def test_stray_fractions_among_labels_are_only_rejected(size):
    labels = [0, 1] * 100 + [n + 0.5 for n in range(24)] + [0, 1]
    result = decode(messages([{"x": 1, "label": label} for label in labels], size))
    assert result.labels == [*labels[:220], 0, 1] and len(result.rejects) == 4


@pytest.mark.parametrize("size", [7, 10_000])
def test_amounts_that_are_mostly_zero_are_no_classes(size):
    records = [{"x": 1, "label": 0 if n % 20 else n + 0.25} for n in range(1, 1000)]
    with pytest.raises(StreamlearnError, match="is continuous"):
        decode(messages(records, size))


@pytest.mark.parametrize("same_file", [True, False])
def test_new_records_after_a_pass_bring_a_field_back(same_file):
    first = [{"user": f"u{n}", "label": n % 2 or None} for n in range(300)]
    decoder = decode(messages(first)).decoder
    decoder.end_pass(300)
    again = decode(messages(first), decoder.state())
    assert not any(again.features) and not any(batch.withheld for batch in again.batches)
    decoder = Decoder(Reading(), again.decoder.state())
    if not same_file:
        decoder.reopen()
    [chunk] = messages(first * (1 + same_file))
    *_, without, back = decoder.decode(chunk)
    assert without.withheld == ("user",) and len(without) == 199
    assert back.record(0) == {"user": "u199"} and "300 of 600" in decoder.notes()[0]


def test_a_leading_zero_in_a_dict_is_a_code():
    assert flatten({"zip": " 01276", "n": "0", "x": "0.5"}) == {"zip": "01276", "n": 0, "x": 0.5}


@pytest.mark.parametrize(
    ("columns", "last"),
    [
        ({"x": range(9), "y": range(9)}, "Total,36,"),
        ({"name": "abcdefghi", "y": range(9)}, "Average:,4,"),
        ({"name": "abcdefghi", "y": range(9), "label": [0, 1, 1] * 3}, "GRAND TOTAL,36,6"),
    ],
)
def test_a_totals_row_is_rejected(file, columns, last):
    result = read(path := file(table(**columns) + last + "\n"))
    assert len(result.labels) == len(published(path)) == 9
    assert "sums up the table" in result.rejects[0][-1]


@pytest.mark.parametrize("labels", [[0, 1] * 10, "ab" * 10])
def test_total_may_be_a_category(file, labels):
    result = read(file(table(cover=["Total", "Partial"] * 10, x=range(20), label=labels)))
    assert len(result.labels) == 20


def test_a_label_has_its_columns_decimal_mark(every_way, file):
    text = "x;label\n1;1,0\n2;0,0\n3;<NA>\n"
    assert every_way(text).labels == [1, 0, None]
    assert every_way(text, positive="1").labels == [True, False, None]
    assert read(file(text), category=("label",)).labels == ["1,0", "0,0", None]


def test_no_notice_calls_an_id_a_number(file):
    result = read(file('id,x,label\n"1,234",1,a\n1234,2,b\n'), id="id")
    assert result.ids == ["1,234", 1234] and not result.told("decimal")


def test_labels_that_are_respelled_early_are_named():
    labels = ["t", "f"] * 150 + [True, False] * 5
    assert decode(messages({"x": 1, "label": label} for label in labels)).told("A new label") == 2


def test_cells_that_were_read_ahead_follow_a_change_of_reading(file):
    records = [{"zip": "01" if n == 90 else str(n % 3), "label": n % 2} for n in range(4000)]
    records[3000] = {"zip": 1, "label": [1]}
    result = read(file("".join(json.dumps(one) + "\n" for one in records)), small=True)
    assert result == decode(messages(records)) and result.features[-1] == {"zip=0": 1}


def test_a_field_comes_back_when_a_few_values_take_over():
    users = [*range(4400), *[0] * 3601]
    result = decode(messages({"user": f"u{n}", "label": 1} for n in users))
    assert result.features[-1] == {"user=u0": 1}


def test_a_flood_of_stray_labels_does_not_stop_a_stream_that_had_classes():
    labels = ["a", "b"] * 100 + [f"stray {n}" for n in range(1100)] + ["a"]
    result = decode(messages({"x": 1, "label": label} for label in labels))
    assert len(result.rejects) == 102 and result.labels[-1] == "a"
