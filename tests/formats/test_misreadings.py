"""Files that are easy to misread without any error."""

import gzip
import json

import pandas as pd
import polars as pl
import pytest

from streamlearn.errors import StreamlearnError
from streamlearn.formats.files import FileSource, InputChanged
from streamlearn.formats.text_files import MAX_BLANK_LINES
from tests.formats.support import decode, drain, messages, published, read


def column(cells, separator=",", other="1"):
    quote = '"{}"'.format if separator == "," else str
    rows = [("a", "b", "label"), *((quote(cell), other, "x") for cell in cells)]
    return "".join(separator.join(row) + "\n" for row in rows)


@pytest.mark.parametrize("small", [False, True])
@pytest.mark.parametrize("separator", "\t;,")
@pytest.mark.parametrize("first", [0, 450])
def test_two_stray_quotes_swallow_no_rows(file, separator, first, small):
    texts = ["fine"] * 700
    texts[first], texts[first + 120] = '"Good so far', 'it is 9"'
    rows = [("t", "n", "label"), *((text, str(n % 9), "x") for n, text in enumerate(texts))]
    result = read(file("".join(separator.join(row) + "\n" for row in rows)), small=small)
    assert [
        batch.record(row)["t"] for batch in result.batches for row in range(len(batch))
    ] == texts


def test_prose_with_a_comma_on_each_line_is_one_cell(file):
    result = read(file('label,t\nx,"Dear Ann\nwell, no"\ny,plain\n'))
    assert result.features == [{"t=Dear Ann\nwell, no": 1}, {"t=plain": 1}]


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (r'"a 3\" nail"', 'a 3" nail'),
        (r'"3\""', '3"'),
        (r'"\"so\", no"', '"so", no'),
        ('"one \\"\ntwo"', 'one "\ntwo'),
        (r'"C:\dir\"', "C:\\dir\\"),
        ("x^2", "x^2"),
    ],
)
def test_quotes_escaped_by_backslashes(file, cell, text):
    result = read(file(f"t,label\n{cell},0\nplain,1\n{cell},0\n"))
    assert result.features == [{f"t={text}": 1}, {"t=plain": 1}, {f"t={text}": 1}]


@pytest.mark.parametrize(
    ("cells", "separator", "values"),
    [
        (["192.168.100.200", "172.217.169.142"], ",", None),
        (["192.168.100.200", "10.0.0.1"], ";", None),
        (["1,2", "1,3", "2,4"] * 9, ",", None),
        (["1,2", "1,2,4", "1,3,4"], ";", None),
        (["1.234.567", "2.000"], ";", [1234567, 2000]),
        ([f"92,89{n}" for n in range(6)], ";", [float(f"92.89{n}") for n in range(6)]),
        (
            [*"12345", *(f"{n},000" for n in "12345")],
            "\t",
            [1, 2, 3, 4, 5, *range(1000, 6000, 1000)],
        ),
        (
            [*"12345", *(f"{n}.000" for n in "12345")],
            ";",
            [1, 2, 3, 4, 5, *range(1000, 6000, 1000)],
        ),
    ],
)
def test_a_column_is_read_by_its_own_cells(file, cells, separator, values):
    for other in "7.462", "0.5", "0,5" if separator != "," else '"0,5"':
        path = file(column(cells, separator, other))
        result = read(path, keep=("a",))
        records = [batch.record(row) for batch in result.batches for row in range(len(batch))]
        assert [record["a"] for record in records] == (values or cells)
        assert {record["b"] for record in records} == {7.462 if other == "7.462" else 0.5}
        assert decode(messages(published(path)), keep=("a",)) == result


def test_an_id_is_never_parsed(file):
    assert read(file(column(["1,234", "1234", "0,5"])), id="a").ids == ["1,234", 1234, "0,5"]


@pytest.mark.parametrize("index", [False, True])
def test_a_header_of_numbers_from_pandas(file, index):
    frame = pd.DataFrame([[5, 1, 7, 0], [6, 2, 8, 1]])
    result = read(file(frame.to_csv(index=index)), label="3")
    assert (result.features[0], result.labels) == ({"0": 5, "1": 1, "2": 7}, [0, 1])


def test_an_index_is_no_feature_unless_asked_for(file):
    path = file(pd.DataFrame({"a": [5, 6], "label": [0, 1]}, index=[9, 4]).to_csv())
    result = read(path)
    assert result.features == [{"a": 5}, {"a": 6}] and result.told("index") == 1
    assert decode(messages(published(path))) == result
    assert read(path, id="1").ids == [9, 4]
    assert read(path, keep=("1",)).features[0] == {"Unnamed: 0": 9, "a": 5}


def test_a_categorical_of_digits_in_parquet_holds_names(tmp_path):
    frame = pl.DataFrame({"shop": ["12", "7"], "n": ["12", "7"], "k": [3, 4], "label": [0, 1]})
    note = {"columns": [{"name": "k", "pandas_type": "categorical"}]}
    path = tmp_path / "data"
    frame.cast({"shop": pl.Categorical}).write_parquet(path, metadata={"pandas": json.dumps(note)})
    assert read(path).features[0] == {"shop=12": 1, "n": 12, "k=3": 1}


def test_vectors_from_spark(tmp_path):
    vectors = [
        {"type": 0, "size": 3, "indices": [2], "values": [0.5]},
        {"type": 0, "size": 3, "indices": [], "values": []},
        {"type": 1, "size": None, "indices": None, "values": [1.0, 0.0, 2.0]},
        {"type": 0, "size": 1 << 18, "indices": [9000], "values": [4.0]},
    ]
    pl.DataFrame({"v": vectors, "label": [0, 1, 0, 1]}).write_parquet(tmp_path / "data")
    dense = [{"v.0": a, "v.1": b, "v.2": c} for a, b, c in ((0, 0, 0.5), (0, 0, 0), (1, 0, 2))]
    assert read(tmp_path / "data").features == [*dense, {"v.9000": 4}]


def test_json_inside_a_string_is_read_or_named(file):
    record = json.dumps({"a": 1.5, "label": "x"})
    twice = file(f"{json.dumps(record)}\n" * 3)
    assert read(twice).features == [{"a": 1.5}] * 3
    assert published(twice) == [record.encode()] * 3
    result = decode(messages([{"after": record}]))
    assert "'after' holds JSON inside a string" in result.decoder.why_nothing()
    assert result.told("JSON inside a string") == 1


def test_what_would_grow_without_bound_is_refused(file):
    [(*_, cause)] = decode(messages([{"k" * 600: [1] * 50}])).rejects
    assert "shorten the name" in cause
    with pytest.raises(StreamlearnError, match="blank lines in a row"):
        read(file(gzip.compress(b"a,label\n1,0\n2,1\n" + b"\n" * 2 * MAX_BLANK_LINES)))


@pytest.mark.parametrize(
    "text",
    [
        'a,t,label\n1,p,ham\n2,q,spam\n3,r,ham\n4,"two\nlines",spam\n5,s,ham\n',
        "".join(f'{{"a":{n},"label":"ham"}}\n' for n in range(5)),
    ],
)
def test_a_file_cut_anywhere_resumes_as_one_run_over_all_of_it(file, text):
    path = file(text)
    whole = read(path)
    for cut in range(len(text) - 30, len(text)):
        path.write_text(text[:cut])
        source, chunks, positions = FileSource(str(path)), [], []
        for chunk in drain(source):
            chunks.append(chunk)
            positions.append(source.position())
        assert not any(chunk.unfinished for chunk in chunks[:-1])
        assert not decode(drain(FileSource(str(path), resume=positions[-1]))).offsets
        path.write_text(text)
        try:
            rest = FileSource(str(path), resume=positions[-1])
        except InputChanged:
            assert chunks.pop().unfinished
            rest = FileSource(str(path), resume=positions[-2])
        assert decode([*chunks, *drain(rest)]) == whole
