"""Fuzz the reading of files and messages: python scripts/fuzz_reading.py -max_total_time=600

Needs atheris. Any input may be refused, but none may crash, and what is read must not depend on
where chunks end, or on whether a table comes as a file or as published messages. With
NUMBA_BOUNDSCHECK=1 and an empty NUMBA_CACHE_DIR, a kernel that steps outside an array fails too.
"""

import sys
import tempfile
from collections.abc import Iterable
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import Any

import atheris

with atheris.instrument_imports(
    include=["streamlearn"],
    exclude=[  # numba cannot compile instrumented code
        f"streamlearn.{name}"
        for name in (
            "records.hash_kernel",
            "records.keys",
            "fields.key_kernel",
            "formats.code_kernel",
        )
    ],
):
    from streamlearn.errors import StreamlearnError
    from streamlearn.fields.decoder import Decoder
    from streamlearn.formats.chunks import Chunk
    from streamlearn.formats.lines import Lines
    from streamlearn.formats.publishing import as_json
    from streamlearn.formats.text_files import TextFile
    from streamlearn.records.options import Reading
    from streamlearn.stream import Messages

SEEDS = [
    b'a,t,y\n1.5,"two\nlines",yes\n NA ,"say ""hi""",no\n\n"1,234",5" disk,\n',
    b"\xef\xbb\xbfTitle;;\r\na;t;y;\r\n1,5;\xc3\x89t\xc3\xa9;1;\r\n1.234,5;-inf;0;\r\n",
    b"a\tt\ty\ntrue\t1.50\t1.0\n007\t\xc2\xa0x\t1\n",
    b'{"a":1,"t":"Hi there","y":true,"n":{"e":[1,2.5],"g":["p"," q"]}}\n{"a":NaN,"n":null}\n',
    b'{"a":"7","t":3,"y":"No","n.e":[null],"b":1e101}\n{"a":"red","y":2,"n":{"e":[0,0]}}\n',
    b'[\n {"a": -0.30000000000000004e-3, "t": "\\u00e9\\""},\n {"y": 1, "n": [{"e": true}]}\n]',
    b'a,t,y\n0.30000000000000004,"Hi, there",1\n -1e-7 ,x,"0"\n',
    b"a;t;y\n1,5;x;1\n-2,25;y;0\n",
    b"a,t,y\n01/02/24 9:30 PM,2024-05-31T12:00Z,1\n13/02/24,31 May 2024,0\n01/02/24,x,1\n",
    b'{"before":null,"after":{"a":1,"y":1},"op":"c"}\n{"before":{},"after":null,"op":"d"}\n',
    b'{"schema":{"type":"","fields":[{"name":"io.debezium.time.Date","field":"a"}]},'
    b'"payload":{"a":9,"y":1}}\n',
    b"@relation r\n@attribute a real\n@attribute y {p,'q r'}\n@data\n1,'q r'\n{0 2}, {3}\n",
    b"1 2 'tag|n:2 a:1.5 t b:c | y:1\n-1 |n a:2\n",
    b"+1 qid:1 1:.5 3:2 # note\n-1 2:1e3\n",
]
READINGS = [
    Reading("y"),
    Reading("y", text=("t",), id="a"),
    Reading("y", "1", drop=("a",), category=("t",)),
]


def chunks(data: bytes, reading: Reading, most_rows: int) -> list[Chunk]:
    lines = Lines(BufferedReader(BytesIO(data)), "input", "utf-8")
    return [chunk for chunk, _ in TextFile(lines, "input", reading, most_rows, None).chunks()]


def decoded(decoder: Decoder, source: Iterable[Chunk]) -> tuple[list[Any], list[Any]]:
    records: list[Any] = []
    rejects: list[Any] = []
    for batch in (batch for chunk in source for batch in decoder.decode(chunk)):
        rejects += [(len(records) + reject.row, reject.position) for reject in batch.rejects]
        features = batch.features
        names = features.names(features.keys)
        column_names = features.names(features.column_keys)
        for row, label in enumerate(batch.labels):
            own = slice(*features.starts[row : row + 2])
            pairs = [*zip(names[own], features.values[own].tolist(), strict=True)]
            pairs += zip(column_names, features.columns[row].tolist(), strict=True)
            values = {(name, value) for name, value in pairs if value == value}
            records.append((values, label, batch.ids and batch.ids[row]))
    return records, rejects


def check(data: bytes) -> None:
    reading = READINGS[len(data) % len(READINGS)]
    try:
        whole = chunks(data, reading, 50_000)
        decoder = Decoder(reading)
        expected = decoded(decoder, whole)
    except StreamlearnError:
        return
    assert decoded(Decoder(reading), chunks(data, reading, 2)) == expected
    messages = [message for chunk in whole for message in as_json(chunk)[0]]
    resolved = decoder.state().reading
    as_spelled = Reading(**{name: getattr(resolved, name) for name in vars(Reading())})
    published = decoded(Decoder(as_spelled), [Messages(0, range(len(messages)), messages)])
    # `publish` writes 1,5 as 1.5, even where that is a name.
    if reading == READINGS[0] and not decoder.state().codes:
        assert published[0] == expected[0]


def main() -> None:
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, "-max_len=400", "-len_control=0", "-timeout=30", corpus], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
