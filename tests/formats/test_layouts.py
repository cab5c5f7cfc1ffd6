"""Headers that are hard to tell, with and without a trained model to go by."""

import pytest

from streamlearn.errors import StreamlearnError
from streamlearn.formats.files import FileSource
from tests.formats.support import decode, drain, read

COMMAS = "a;label\n1,5;x\n2,5;y\n", {}
HEADERLESS = "red,big,a\nblue,small,b\nred,small,a\nblue,big,b\n", {"label": "3"}
WORDS = "text,label\nwin,spam\nsee,ham\n", {"text": ("text",)}


def predicted(file, training, text):
    state = read(file(training[0]), **training[1]).decoder.state()
    return read(file(text), state=state, training=False, **training[1])


@pytest.mark.parametrize(
    ("training", "text", "features"),
    [
        (COMMAS, "a\n4,99\n5,99\n", [{"a": 4.99}, {"a": 5.99}]),
        (COMMAS, "Prices\nA\n4,99\n", [{"a": 4.99}]),
        (COMMAS, "4,99\n5\n", [{"a": 4.99}, {"a": 5}]),
        (COMMAS, "a;label\n1,234;\n", [{"a": 1.234}]),
        (COMMAS, "a,label\n1.234,\n", [{"a": 1.234}]),
        (
            HEADERLESS,
            "red,big\nblue,small\n",
            [{"1=red": 1, "2=big": 1}, {"1=blue": 1, "2=small": 1}],
        ),
        (WORDS, "text\nwin, now\nsee\n", [{"text=win": 1, "text=now": 1}, {"text=see": 1}]),
    ],
)
def test_predicting_goes_by_the_training_file(file, training, text, features):
    result = predicted(file, training, text)
    assert (result.features, result.rejects) == (features, [])


def test_predicting_skips_no_row_of_a_headerless_file(file):
    with pytest.raises(StreamlearnError, match="none is a header"):
        predicted(file, HEADERLESS, "red\nblue,small\nred,big\n")


@pytest.mark.parametrize(
    ("top", "records"), [("2019,2020,won", 300), ("n/k,1.5,a", 301), ("3,4,a", 301)]
)
def test_a_first_row_is_data_if_its_category_recurs(file, top, records):
    rows = "".join(f"{n},{n / 2},{'ab'[n % 2]}\n" for n in range(300))
    result = read(file(f"{top}\n{rows}"), label="3")
    assert (len(result.labels), set(result.labels)) == (records, {"a", "b"})


def test_a_files_notices_are_given_on_one_pass_only(file):
    path = str(file("1,2,a\n3,4,b\n"))
    passes = (chunk for _ in range(3) for chunk in drain(FileSource(path)))
    assert decode(passes, label="3").told("no header") == 1


def test_row_names_from_r_are_an_index(file):
    result = read(file('"a"\t"label"\n"1"\t0.5\t"x"\n"2"\t0.7\t"y"\n'))
    assert (result.features, result.labels) == ([{"a": 0.5}, {"a": 0.7}], ["x", "y"])


def test_a_row_of_the_wrong_width_gets_the_advice_that_fits(file):
    long, short = read(file("a,b,label\n1,2,x\n1,2,3,x\n1,x\n")).rejects
    assert "quote cells" in long[2] and "missing" not in long[2]
    assert "add what is missing" in short[2]
