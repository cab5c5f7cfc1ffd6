import gzip
import json
import os
import threading
from datetime import date
from decimal import Decimal

import polars as pl
import pytest

from streamlearn.errors import StreamlearnError, WrongCall
from streamlearn.fields.decoder import Decoder
from streamlearn.formats.chunks import MAX_RECORD_BYTES
from streamlearn.formats.files import FileSource
from streamlearn.formats.json_array import unwrapped
from streamlearn.records.options import Reading
from tests.formats.support import decode, drain, read

PLAIN = "size,town,label\n1.5,Köln,yes\n-2,Oslo,no\n,Lima,yes\n"
FEATURES = [{"size": 1.5, "town=Köln": 1}, {"size": -2, "town=Oslo": 1}, {"town=Lima": 1}]
LINES = (
    '{"size":1.5,"town":"Köln","label":"yes"}\n{"label":"no","town":"Oslo","size":"-2"}\n'
    '{"size":null,"town":"Lima","label":"yes"}\n'
)
SPELLINGS = {
    "plain": PLAIN,
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": PLAIN.replace("1.5", '"1,5"'),
    "byte-order mark": "\ufeff" + PLAIN,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.rstrip(),
    "padding": PLAIN.replace(",", " ,\u00a0"),
    "padded quotes": PLAIN.replace(",Oslo,", ', "Oslo" ,'),
    "blank rows": "\n" + PLAIN.replace("\n", "\n\n  \n,,\n"),
    "title": "Towns, by size\n\n" + PLAIN,
    "title with a number": "Towns,2024,Q1\n" + PLAIN,
    "padded title": "Towns,,\n,,\n" + PLAIN,
    "excel's hint": "sep=;\n" + PLAIN.replace(",", ";"),
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "trailing separator in the header": PLAIN.replace("\n", ",\n", 1),
    "trailing separator in the rows": PLAIN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "label's case": PLAIN.replace("label", "Label").replace("Lima,yes", "Lima, YES"),
    "missing marker": PLAIN.replace("\n,", "\nNA,"),
    "json": LINES,
    "json from windows": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "json array": f"[{','.join(LINES.splitlines())}]",
    "pretty json array": json.dumps(list(map(json.loads, LINES.splitlines())), indent=2),
    "json from python": LINES.replace("null", "NaN"),
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_reads_the_same(file, text, pack):
    result = read(file(pack(text.encode())))
    assert result.features == FEATURES
    assert (result.labels, result.offsets, result.rejects) == (["yes", "no", "yes"], [1, 2, 3], [])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_encodings(file, encoding):
    assert read(file(PLAIN.encode(encoding)), encoding).features == FEATURES


def test_another_encoding_is_named_as_the_cause(file):
    [(_, record, cause)] = read(file(PLAIN.encode("cp1252"))).rejects
    assert record == 1 and "--encoding" in cause
    with pytest.raises(StreamlearnError, match="--encoding"):
        read(file(PLAIN.encode("utf-16")))
    with pytest.raises(WrongCall, match="unknown"):
        read(file(PLAIN), "rot13")


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("1.5,a,yes\n2,b,no\n", {"1": 1.5, "2=a": 1}),
        ("?,3,yes\n2,4,no\n", {"2": 3}),
        ("x,a,yes\nx,b,no\nz,a,yes\n", {"1=x": 1, "2=a": 1}),
        ("2019,2020,sold\n5,6,1\n7,8,0\n", {"2019": 5, "2020": 6}),
        ("hue,cut,sold\nred,a,yes\nblue,a,no\n", {"hue=red": 1, "cut=a": 1}),
        ("1,a;b,yes\n2,c;d,no\n", {"1": 1, "2=a;b": 1}),
        ("1,5;2,5;a\n3,5;4,5;b\n", {"1": 1.5, "2": 2.5}),
        ("red,,yes\nblue,,no\nred,x,no\n", {"1=red": 1}),
        (",a,sold\n0,2,1\n", {"a": 2}),
        ("a,a,sold\n0,2,1\n", {"a": 0, "a_2": 2}),
    ],
)
def test_headers_and_their_absence(file, text, first):
    assert read(file(text), label="3").features[0] == first


@pytest.mark.parametrize("option", ["label", "drop", "keep", "text", "id", "time"])
def test_an_absent_column_is_refused_with_the_list(file, option):
    value = ("tow",) if option in ("drop", "keep", "text") else "tow"
    with pytest.raises(WrongCall, match=f"'size', 'town', 'label'.*--{option}"):
        read(file("size,town,label\n"), **{option: value})


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1.234", "7"], [1.234, 7]),
        (["\u22121,5", "\u22127"], [-1.5, -7]),
        (["1 234,5", "7"], [1234.5, 7]),
        (["7"] * 300 + ["2,5"], [7] * 300 + [2.5]),
    ],
)
def test_grouped_numbers(file, cells, numbers):
    result = read(file("a;label\n" + "".join(f"{cell};1\n" for cell in cells)))
    assert [features["a"] for features in result.features] == numbers
    assert result.told("decimal")


def test_an_ambiguous_comma_is_not_guessed(file):
    path = file("a;b;label\n1,234;1;1\n5;1;0\n")
    [(_, record, cause)] = read(path).rejects
    assert record == 1 and "decimals or thousands" in cause
    assert not read(path, drop=("a",)).rejects


def test_quotes(file):
    rows = ['"a,b"', '"two\nlines"', '"say ""hi"""', '5" disk', '"so" it goes', '"open', "last"]
    result = read(file("t,label\n" + "".join(f"{row},1\n" for row in rows)))
    texts = ["a,b", "two\nlines", 'say "hi"', '5" disk', '"so" it goes', "last"]
    assert result.features == [{f"t={text}": 1} for text in texts]
    [reject] = result.batches[-1].rejects or result.batches[-2].rejects
    assert (reject.position, reject.line, reject.raw) == ({"record": 6}, 8, b'"open,1')


def test_a_quoted_cell_may_span_chunks(file):
    result = read(file('t,label\na,0\n"' + "x\n" * 1200 + '",1\nb,0\n'), small=True)
    assert result.labels == [0, 1, 0]


@pytest.mark.parametrize("long", ["1,2,0,9", "1,2,0,"])
@pytest.mark.parametrize("short_first", [True, False])
def test_a_long_and_a_short_row_do_not_cancel(file, long, short_first):
    rows = ["1,2", long] if short_first else [long, "1,2"]
    result = read(file("a,b,label\n3,4,1\n3,4,1\n" + "\n".join(rows) + "\n5,6,0\n"))
    assert result.offsets == [1, 2, 5]
    assert [reject[:2] for reject in result.rejects] == [(2, 3), (2, 4)]


def test_bad_rows_are_numbered_and_placed(file):
    result = read(file("a,label\n1,0\n\n2\ninf,1\na,label\n3,1\n"))
    assert result.offsets == [1, 5]
    rejects = [reject for batch in result.batches for reject in batch.rejects]
    assert [(r.row, r.position["record"], r.line, r.raw) for r in rejects] == [
        (1, 2, 4, b"2"),
        (1, 3, 5, b"inf,1"),
        (1, 4, 6, b"a,label"),
    ]


@pytest.mark.parametrize(
    ("before", "after"), [("a,label\n", "2,1\n"), ('{"a":"', '{"a":2,"label":1}\n')]
)
def test_an_endless_line_is_refused_and_the_next_is_read(file, before, after):
    result = read(file(before + "1," * 2 * MAX_RECORD_BYTES + "\n" + after))
    assert result.features == [{"a": 2}]
    assert "larger than" in result.rejects[0][2]


def test_what_cannot_be_read_says_why(file, tmp_path):
    for path, cause in [
        (tmp_path / "absent", "No such file"),
        (tmp_path, "directory"),
        (file(gzip.compress(PLAIN.encode())[:-12]), "gzip"),
        (file('{\n  "a": 1\n}'), "jq -c"),
        (file(b"PAR1\x15 cut short"), "Parquet"),
    ]:
        with pytest.raises(StreamlearnError, match=cause):
            read(path)


def test_parquet_types(tmp_path):
    flat = {
        "n": [3],
        "d": [Decimal("1.50")],
        "day": [date(2020, 1, 2)],
        "b": [True],
        "label": [1.0],
    }
    expected = {"n": 3, "d": 1.5, "day.weekday=Thu": 1, "b": 1}
    nested = {"e": [[0.5, 2.0]], "s": [{"k": "v", "raw": [b"\xff"]}], "g": [["p"]]}
    for columns, more in (
        ({}, {}),
        (nested, {"e.0": 0.5, "e.1": 2, "s.k=v": 1, "s.raw=ff": 1, "g=p": 1}),
    ):
        pl.DataFrame(flat | columns).write_parquet(tmp_path / "data")
        result = read(tmp_path / "data")
        assert (result.features, result.labels) == ([expected | more], [1])


def test_infinity_in_nested_parquet_is_rejected(tmp_path):
    inf = float("inf")
    columns = {"a": [inf, 1.0, 2.0], "v": [[1.0], [-inf], [float("nan")]], "label": [0, 1, 0]}
    pl.DataFrame(columns).write_parquet(tmp_path / "data")
    result = read(tmp_path / "data")
    assert result.features == [{"a": 2}]
    assert ["infinite" in cause for *_, cause in result.rejects] == [True, True]


@pytest.mark.parametrize("size", [1, 2, 3, 1000])
def test_a_json_array_is_split_wherever_reads_end(size):
    records = [{"t": 'a"],\\', "v": [1, {"w": "}"}]}, {}, {"t": "\\\\"}]
    text = json.dumps(records, indent=1).encode()
    blocks = (text[start : start + size] for start in range(0, len(text), size))
    assert list(map(json.loads, b"".join(unwrapped(blocks)).splitlines())) == records


def test_a_second_pass_repeats_no_notice(file):
    path = str(file("1,2\n3,4\n"))
    chunks = [*drain(FileSource(path)), *drain(FileSource(path))]
    assert decode(chunks, label="2").told("no header") == 1


def write(path, kind, values):
    frame = pl.DataFrame({"a": values, "label": [value % 2 for value in values]})
    if kind == "gzip":
        path.write_bytes(gzip.compress(frame.write_csv().encode()))
    else:
        getattr(frame, f"write_{kind}")(path)


def stop_early(path):
    source, count = FileSource(str(path), small_chunks=True), 0
    while count < 600:
        count += sum(len(chunk.offsets) for chunk in source.read())
    source.close()
    return source.position(), count


@pytest.mark.parametrize("kind", ["csv", "gzip", "ndjson", "parquet"])
def test_resuming(tmp_path, kind):
    path = tmp_path / "data"
    write(path, kind, range(2000))
    position, count = stop_early(path)
    path = path.rename(tmp_path / "moved")
    total = 2000 if kind == "parquet" else 2100
    write(path, kind, range(total))
    rest = decode(drain(FileSource(str(path), resume=position)))
    assert rest.features == [{"a": value} for value in range(count, total)]
    assert rest.offsets == list(range(count + 1, total + 1))
    for changed in [*range(300), 301, *range(301, 2000)], range(10):
        write(path, kind, changed)
        with pytest.raises(StreamlearnError, match=r"--init-from.*--fresh"):
            FileSource(str(path), resume=position)


def test_a_last_line_that_went_on_is_a_change(file):
    path = file("a,label\n1,y")
    source = FileSource(str(path))
    list(drain(source))
    path.write_text("a,label\n1,y\n2,n\n")
    assert decode(drain(FileSource(str(path), resume=source.position()))).labels == ["n"]
    path.write_text("a,label\n1,yes\n")
    with pytest.raises(StreamlearnError, match="not the input"):
        FileSource(str(path), resume=source.position())


@pytest.mark.parametrize(
    ("header", "row"), [("a,label\r", "{},1\r"), ("", '{{"a":{},"label":1}}\n')]
)
def test_a_slow_pipe_is_answered_record_by_record(tmp_path, header, row):
    os.mkfifo(path := tmp_path / "pipe")
    source, decoder = FileSource(str(path)), Decoder(Reading())
    assert not source.seekable and source.read() == []
    with path.open("w", newline="") as pipe:
        pipe.write(header)
        for value in range(3):
            print(row.format(value), end="", file=pipe, flush=True)
            chunks = (chunk for _ in range(100) for chunk in source.read())
            batches = (batch for chunk in chunks for batch in decoder.decode(chunk))
            assert next(filter(len, batches)).record(0) == {"a": value}
    assert not list(drain(source))
    with pytest.raises(StreamlearnError, match="pipe"):
        FileSource(str(path), resume=source.position())


def test_closing_early_leaves_no_thread(file):
    before = set(threading.enumerate())
    source = FileSource(str(file("a,label\n" + "1,0\n" * 5000)), small_chunks=True)
    source.read()
    source.close()
    assert set(threading.enumerate()) <= before
