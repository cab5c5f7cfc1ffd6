"""Every format against `flatten`, and every way in against the others."""

import csv
import io
import json
import random

import polars as pl
import pytest

from streamlearn.errors import BadRecord
from streamlearn.formats.chunks import SPACES
from streamlearn.formats.files import FileSource
from streamlearn.formats.publishing import as_json
from streamlearn.records.keys import category_key, number_key
from streamlearn.records.values import flatten
from tests.formats.support import decode, drain, messages, named_features, read

ODD_TEXTS = [
    *("", " ", "?", "NA", "n/a", "#N/A", "NaN", "-nan", "NULL", "None", "no", "True", "FALSE"),
    *("1", "+1", "007", "1.", ".5", "1.50", "1e5", "1E-7", "1e", "-", ".", "0x10", "1_0", "\u0661"),
    *("inf", "-Infinity", "1e101", "1e400", "9007199254740993", "2020-13-02", "nan(1)", "infinite"),
    *(
        "Red",
        "red",
        "été",
        "a b",
        'q"q',
        "x" * 40,
        "y" * 300,
        "a\\b",
        "日本",
        "\u22122.5",
        "\u2212nan",
    ),
    *(f"{space}{text}{space}" for space in SPACES if space != "\r" for text in ("2", "p")),
]

EVERY_FIELD = ("n", "whole", "flag", "hue", "geo", "geo.lat", "geo.in.town", "vector", "tags")


def expected_features(record):
    features = {}
    for name, value in flatten(record).items():
        if isinstance(value, float) or value == "007":  # --keep reads it as a number
            features[name] = float(value)
        else:
            texts = [value] if isinstance(value, str) else value
            features |= {f"{name}={text}": 1.0 for text in texts}
    return features


def expected(records):
    good = {}
    for number, record in enumerate(records, 1):
        try:
            good[number] = expected_features({k: v for k, v in record.items() if k != "label"})
        except BadRecord:
            continue
    return list(good), list(good.values())


def table_rows(seed):
    rng = random.Random(seed)

    def number():
        digits = "".join(rng.choices("0123456789", k=rng.randint(1, 25)))
        return rng.choice(
            [repr(rng.gauss(0, 1e3)), f"0.{digits}", f"{digits}e-{rng.randint(0, 330)}"]
        )

    return [
        {
            "clean": number(),
            "mostly": number() if rng.random() < 0.9 else rng.choice(ODD_TEXTS),
            "odd": rng.choice(ODD_TEXTS),
            "hue": rng.choice(["red", "Red", "blue"]),
            "label": rng.choice(["a", " A", "b", "", "1.0", "1"]),
        }
        for _ in range(1200)
    ]


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def json_records(seed):
    rng = random.Random(seed)
    odd = [None, True, 3, 2**70, 10**400, -0.5, [], {}, [None], ["t", None], [1, "2"], {"z": [{}]}]

    def usually(value):
        return value if rng.random() < 0.95 else rng.choice(rng.choice([odd, ODD_TEXTS]))

    def record():
        fields = {
            "n": usually(rng.gauss(0, 1)),
            "whole": usually(rng.randint(-(2**63), 2**64)),
            "flag": usually(rng.random() < 0.5),
            "hue": usually(rng.choice(["red", "blue"])),
            "geo": usually({"lat": usually(rng.random()), "in": {"town": usually("Oslo")}}),
            "vector": usually([rng.random() for _ in range(20)]),
            "tags": usually(rng.choices(ODD_TEXTS, k=rng.choice([0, 1, 3, 20]))),
            "wide": {f"é{index}": index for index in range(17)},
            "label": rng.choice([0, 1, 1.0, True, "x", -70_000, None]),
        }
        if rng.random() < 0.02:
            fields[rng.choice(["geo.lat", 'q"', "vector.0"])] = 1
        return dict(rng.sample(list(fields.items()), len(fields) - (rng.random() < 0.2)))

    return [record() for _ in range(700)]


def test_tables_agree_with_flatten(file):
    rows = table_rows(1)
    result = read(file(as_csv(rows)), keep=("odd", "mostly"))
    assert (result.offsets, result.features) == expected(rows)


@pytest.mark.parametrize("size", [1, 7, 100, 1000])
def test_messages_agree_with_flatten(size):
    records = json_records(2)
    result = decode(messages(records, size), keep=EVERY_FIELD)
    assert (result.offsets, result.features) == expected(records)


def test_one_odd_record_leaves_the_others_in_their_columns():
    records = [{"a": index, "label": 1} for index in range(200)]
    records[3], records[5], records[7] = b"{bad", {"a": None}, {"a": 1, "b": {"c": 2}}
    [batch] = decode(messages(records)).batches
    assert batch.features.columns.shape == (199, 1)
    assert batch.features.names(batch.features.keys) == ["a", "b.c"]


def test_sparse_records_never_become_columns():
    rng = random.Random(3)
    sparse = [{f"k{rng.randrange(100_000)}": 1.5 for _ in range(50)} for _ in range(200)]
    for records in sparse, [{"inner": record} for record in sparse]:
        result = decode(messages(records))
        assert result.batches[0].features.columns.shape == (200, 0)
        assert result.features == expected(records)[1]


@pytest.mark.parametrize(
    "options", [{}, {"id": "odd"}, {"text": ("odd", "mostly")}, {"label": "hue", "id": "clean"}]
)
def test_every_way_in_and_chunk_size_gives_the_same(file, tmp_path, options):
    rows = table_rows(4)
    for number, row in enumerate(rows):
        row["serial"] = f"s{number % 450}"
    path = file(as_csv(rows))
    published = [message for chunk in drain(FileSource(str(path))) for message in as_json(chunk)[0]]
    pl.DataFrame(rows).write_parquet(tmp_path / "parquet")
    result = read(path, **options)
    assert result.left_out
    assert read(path, small=True, **options) == result
    assert read(tmp_path / "parquet", **options) == result
    assert read(file(b"\n".join(published)), **options) == result
    assert decode(messages(published, 13), **options) == result


@pytest.mark.parametrize("late", ["", "NA", "inf", "76E876", "7 ", "x", '"2"', '"1,234"', "1e"])
def test_a_column_of_plain_numbers_may_hold_anything_later(file, late):
    path = file("a,b,label\n" + "1.50,2,x\n" * 600 + f"{late},3,x\n,,\na,b,label\n4,5,x\n")
    result = read(path, small=True)
    rows = [{"a": 1.5, "b": 2}] * 600 + [{"a": late.strip('"').replace(",", ""), "b": 3}]
    assert result.features == expected([*rows, {"a": 4, "b": 5}])[1]
    assert "repeats the header" in result.rejects[-1][2]
    state = read(file("a,b,label\n1,2,x\n"), category=("a",)).decoder.state()
    assert read(path, small=True, state=state).features[0] == {"a=1.50": 1, "b": 2}


def test_published_numbers_are_numbers_where_that_loses_nothing(file):
    path = file('a,b,c,d,e,f\n1.50,007,12e345, x"y ,,-3\n1,2\n')
    published = [as_json(chunk) for chunk in drain(FileSource(str(path)))]
    [message], [reject] = published[-1]
    assert json.loads(message) == {"a": 1.5, "b": "007", "c": "12e345", "d": 'x"y', "f": -3}
    assert reject.position == {"record": 2}


def test_only_objects_are_published():
    [chunk] = messages([b'{"a":1}\n', b"[1]", b"{bad", b'{"a":2}'])
    published, rejects = as_json(chunk)
    assert published == [b'{"a":1}', b'{"a":2}']
    assert [(reject.row, reject.position["record"]) for reject in rejects] == [(1, 2), (1, 3)]


def test_a_record_as_learned_gives_its_rows_features_and_keys():
    records = [record | {"say": "Été, été: it's 5 €!"} for record in json_records(5)[:100]]
    result = decode(messages(records), text=("say",), category=("n",), keep=EVERY_FIELD)
    for batch in result.batches:
        for row, features in enumerate(named_features(batch.features)):
            assert (
                expected_features(json.loads(json.dumps(batch.record_as_learned(row)))) == features
            )
            assert batch.record(row)["say"] == "Été, été: it's 5 €!"
        keys = batch.features.keys
        for key, name in zip(keys.tolist(), batch.features.names(keys), strict=True):
            field, is_text, text = name.partition("=")
            assert key == (category_key(number_key(field), text) if is_text else number_key(field))
