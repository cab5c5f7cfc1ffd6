"""The files of other learners give the records that their own readers give."""

from datetime import date
from decimal import Decimal

import fastavro
import numpy as np
import polars as pl
import pytest
import zstandard
from scipy.io import arff
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from streamlearn.errors import StreamlearnError
from streamlearn.formats.files import FileSource
from tests.formats.support import decode, drain, messages, published, read

ARFF = """% A comment, with commas
@RELATION 'made up'

@attribute 'the size' REAL
@attribute town {'New York', Oslo, 7}
@attribute class {stay,leave}
@DATA
1.5,'New York',stay
% another
?,7,leave
-2e3,?,stay
"""
VW = """1 2.5 'first|a x:0.5 word word |b:2 x:-1 hue:red
-1 | label:3 y:.5
|a x:1
"""


def weights(result):
    return [weight for batch in result.batches for weight in batch.weights]


def test_arff_as_scipy_reads_it(file):
    rows, _ = arff.loadarff(path := file(ARFF))
    expected = [
        ({} if np.isnan(size) else {"the size": size})
        | ({} if town == b"?" else {f"town={town.decode()}": 1})
        for size, town, _ in rows
    ]
    result = read(path, label="class")
    assert (result.features, result.labels) == (expected, [row[2].decode() for row in rows])
    assert decode(messages(published(path)), label="class", category=("town",)) == result


def test_only_a_question_mark_is_a_gap_in_arff(file):
    header = "@relation r\n@attribute x real\n@attribute k {NA,EU}\n@attribute label {NA,EU}\n"
    result = read(file(header + "@data\n1,NA,NA\nNaN,EU,EU\n2,?,EU\n"))
    assert result.features == [{"x": 1, "k=NA": 1}, {"k=EU": 1}, {"x": 2}]
    assert result.labels == ["NA", "EU", "EU"]


def test_arff_rows_that_are_sparse_weighted_or_bad(file):
    rows = [
        "{1 Oslo, 2 leave}",
        "{0 3}, {4}",
        '1, "Oslo", stay, % note',
        "1,Bern,stay",
        "1,7",
        "{3 1}",
    ]
    result = read(file(ARFF + "\n".join(rows) + "\n"), label="class")
    towns = [(0, "Oslo"), (3, "New York"), (1, "Oslo")]
    assert result.features[3:] == [{"the size": size, f"town={town}": 1} for size, town in towns]
    assert (result.labels[3:], weights(result)[3:]) == (["leave", "stay", "stay"], [1, 4, 1])
    rejects = [reject for batch in result.batches for reject in batch.rejects]
    assert [(r.line, r.raw.decode()) for r in rejects] == list(enumerate(rows[3:], 15))


@pytest.mark.parametrize(("old", "new"), [("REAL", "relational"), ("@DATA", ""), ("town", "class")])
def test_an_unusable_arff_header_is_named(file, old, new):
    with pytest.raises(StreamlearnError, match=r"attribute|@data"):
        read(file(ARFF.replace(old, new)))


@pytest.mark.parametrize("more", [{}, {"comment": "by, hand", "query_id": range(50)}])
def test_libsvm_as_scikit_learn_reads_it(tmp_path, more):
    rng, path = np.random.default_rng(0), str(tmp_path / "data")
    X = rng.normal(size=(50, 6)) * (rng.random((50, 6)) < 0.4)
    X[0] = 0
    dump_svmlight_file(X, rng.choice([-1, 1], 50), path, **more)
    X, y = load_svmlight_file(path, zero_based=True)
    result = read(path)
    assert result.features == [dict(zip(map(str, r.indices), r.data, strict=True)) for r in X]
    assert result.labels == y.tolist() and decode(messages(published(path))) == result


def test_vowpal_wabbit(file):
    result = read(file(VW), id="record:tag")
    first = {"a.x": 0.5, "a.word": 2, "b.x": -2, "b.hue=red": 1}
    assert (
        result.features == [first, {".label": 3, "y": 0.5}, {"a.x": 1}] == read(file(VW)).features
    )
    assert (result.labels, result.ids) == ([1, -1, None], ["first", None, None])
    assert weights(result) == [2.5, 1, 1]


@pytest.mark.parametrize(
    ("label", "named"),
    [
        ("1:0.5 2:1", "cost-sensitive"),
        ("1:2:0.4", "bandit"),
        ("1,3", "multilabel"),
        ("shared", "multi-line"),
    ],
)
def test_other_labels_of_vowpal_wabbit_are_named(file, label, named):
    assert named in read(file(f"{label} | x:1\n")).rejects[0][-1]


@pytest.mark.parametrize("row", ["1|12:30|a", "1 | 2 | a", "1 | 12:30 | a", "1\t12:30\ta"])
def test_a_table_is_not_taken_for_them(file, row):
    assert read(file(f"{row}\n" * 5), label="3").labels == ["a"] * 5


@pytest.mark.parametrize("text", [ARFF, VW, "1 1:2\n0 2:3\n"])
def test_a_grown_file_resumes_in_its_format(tmp_path, text):
    (path := tmp_path / "data").write_text(text)
    list(drain(source := FileSource(str(path))))
    path.write_text(text + text.splitlines(keepends=True)[-1])
    [chunk] = drain(FileSource(str(path), resume=source.position()))
    assert (chunk.values, [*chunk.offsets]) == (published(path)[-1:], [len(published(path))])


@pytest.mark.parametrize("write", ["write_ipc", "write_ipc_stream"])
def test_arrow_as_parquet(tmp_path, write):
    frame = pl.DataFrame({"x": [1.5, None], "zip": ["12", "7"], "label": [True, False]})
    frame = frame.cast({"zip": pl.Categorical})
    frame.write_parquet(tmp_path / "parquet")
    getattr(frame, write)(tmp_path / "arrow", compression="zstd")
    assert read(tmp_path / "arrow") == read(tmp_path / "parquet")
    assert read(tmp_path / "arrow").features == [{"x": 1.5, "zip=12": 1}, {"zip=7": 1}]


def test_zstd_of_several_frames_and_cut_short(tmp_path):
    rows = "".join(f"{n * n},{n % 2}\n" for n in range(3000)).encode()
    data = b"".join(map(zstandard.compress, [b"x,label\n", rows[:999], rows[999:]]))
    (path := tmp_path / "data").write_bytes(data)
    assert read(path).features == [{"x": n * n} for n in range(3000)]
    for damaged in data[:-5], data + b"junk!":
        path.write_bytes(damaged)
        with pytest.raises(StreamlearnError, match="damaged or incomplete"):
            read(path)


def test_avro_reads_resumes_and_names_damage(tmp_path):
    kinds = {
        "x": ["null", {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}],
        "day": {"type": "int", "logicalType": "date"},
        "label": {"type": "enum", "name": "E", "symbols": ["a", "b"]},
    }
    fields = [{"name": name, "type": kind} for name, kind in kinds.items()]
    rows = [
        {"x": Decimal(n) / 4, "day": date(2024, 5, 31), "label": "ab"[n % 2]} for n in range(900)
    ]
    with (path := tmp_path / "data").open("wb") as out:
        fastavro.writer(out, {"type": "record", "name": "R", "fields": fields}, rows, "deflate")
    result = read(path)
    assert result.features == [{"x": n / 4, "day.weekday=Fri": 1} for n in range(900)]
    assert result.labels == ["a", "b"] * 450
    source = FileSource(str(path), small_chunks=True)
    first = next(chunks := drain(source))
    chunks.close()
    rest = drain(FileSource(str(path), resume=source.position()))
    assert decode([first, *rest]) == result
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(StreamlearnError, match="as Avro"):
        read(path)
