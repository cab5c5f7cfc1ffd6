"""A checkpoint whose checksum is right is still refused unless its contents are."""

import hashlib
import json
import random
import struct
from pathlib import Path

import pytest

from streamlearn.checkpoint import encoding
from tests.cli_support import noisy_records, refused, run, write_lines

FORMAT_1 = Path(__file__).parent / "format_1" / "saved" / "half-proof" / "model.ckpt"
DIGEST_START, BODY_START = 27, 59
OWN_KEYS = (
    "labels",
    "tallies",
    "profiles",
    "told",
    "found",
    "misses",
    "gaps",
    "outputs",
    "numerals",
)
"""Their keys are the user's names, or are no longer read."""


@pytest.fixture(params=["format 1", "today's"])
def stored(request):
    if request.param == "format 1":
        return FORMAT_1.read_bytes()
    write_lines("data.jsonl", noisy_records(25))
    run("replay data.jsonl --checkpoint m")
    return Path("m").read_bytes()


def parts(stored):
    end = BODY_START + 8 + struct.unpack_from("<Q", stored, BODY_START)[0]
    return json.loads(stored[BODY_START + 8 : end]), bytearray(stored[end:])


def sealed(stored, fields, arrays):
    text = json.dumps(fields).encode()
    body = struct.pack("<Q", len(text)) + text + arrays
    return stored[:DIGEST_START] + hashlib.sha256(body).digest() + body


def places(value, parent=None):
    for key, inner in value.items() if isinstance(value, dict) else ():
        if parent not in OWN_KEYS:
            yield value, key
        yield from places(inner, key)


def find(fields, name):
    return next(holder for holder, key in places(fields) if key == name)


def test_no_key_can_be_renamed(stored):
    fields, arrays = parts(stored)
    for holder, key in list(places(fields)):
        holder[f"{key}_"] = holder.pop(key)
        with pytest.raises(encoding.Unreadable, match="damaged"):
            assert not encoding.decode(sealed(stored, fields, arrays), key), key
        holder[key] = holder.pop(f"{key}_")
    assert encoding.decode(sealed(stored, fields, arrays), "it").report.records


@pytest.mark.parametrize("name", ["leader", "previous", "dropped", "hidden"])
@pytest.mark.parametrize("value", [-9, 10**6, 2**70, "1", None])
def test_a_wrong_index_is_refused(stored, name, value):
    fields, arrays = parts(stored)
    find(fields, name)[name] = value
    Path("bad").write_bytes(sealed(stored, fields, arrays))
    assert "damaged" in refused("inspect bad")


def test_an_array_cannot_change_its_shape(stored):
    fields, arrays = parts(stored)
    shapes = [holder[key][1] for holder, key in places(fields) if key.endswith("array")]
    assert len(shapes) > 10
    for shape in shapes:
        axis = random.Random(len(shape)).randrange(len(shape))
        shape[axis] += 1
        with pytest.raises(encoding.Unreadable):
            encoding.decode(sealed(stored, fields, arrays), "it")
        shape[axis] -= 1


def test_every_value_comes_back():
    labels = [True, 2.5, "x", 10**30]
    write_lines(
        "data.jsonl", [{"a": 5e-324 * n, "\0array": n, "label": labels[n % 4]} for n in range(9)]
    )
    run("replay data.jsonl --textbook --checkpoint m")
    saved = encoding.decode(Path("m").read_bytes(), "m")
    assert repr(saved.learner.labels) == repr([False, *labels])
    assert "\0array" in saved.learner.names and 0 < abs(saved.learner.line.table[1]).max() < 1e-320
    assert encoding.encode(saved) == Path("m").read_bytes()
