"""Which fields the options reach, through each door and from one run to the next."""

import pytest

from tests.formats.support import decode, messages, published, read


@pytest.mark.parametrize(
    "text", ["a,Leak,k,y,y.old,z\n1,2,3,4,5,0\n", '{"a":1,"Leak":2,"k":3,"y":4,"y.old":5,"z":0}']
)
def test_what_a_saved_model_ignored_stays_ignored(file, text):
    saved = read(file("a,leak,k,y\n1,2,3,0\n"), label="y", drop=("leak",), id="k").decoder.state()
    state = saved
    for _ in range(3):
        result = read(file(text), state=state, label="z")
        assert result.features == [{"a": 1, "y.old": 5}]
        state = result.decoder.state()
    kept = read(file(text), state=saved, label="z", keep=("leak", "y"))
    assert kept.features == [{"a": 1, "Leak": 2, "y": 4, "y.old": 5}]
    for without in "a,z\n1,0\n", '{"a":1,"z":0}':
        result = read(file(without), state=saved, label="z")
        assert result.features == [{"a": 1}] and not result.told("No record")


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_options_match_keys_in_any_letter_case(file, size):
    path = file("a,b,k,t,y\n" + "1,,7,Hi,x\n" * 20 + "1,2,8,Ho,z\n" * 20)
    options = {"label": "Y", "drop": ("B",), "id": "K", "text": ("T",)}
    result = decode(messages(published(path), size), **options)
    assert result == read(path, **options)
    resumed = decode(messages(published(path), size), result.decoder.state(), **options)
    assert resumed == result


def test_letter_case_in_nested_keys_and_exact_matches():
    record = {"Meta": {"Y": 1, "x": 2}, "b": 3, "B": 4, "Geo.lat": 5}
    result = decode(messages([record]), label="meta.y", drop=("B", "geo"))
    assert (result.features, result.labels) == ([{"Meta.x": 2, "b": 3}], [1])


@pytest.mark.parametrize("count", [5, 300])
@pytest.mark.parametrize("option", ["drop", "keep", "text", "id"])
def test_a_field_that_no_record_has_is_named_once(option, count):
    options = {option: "typo" if option == "id" else ("typo", "a")}
    result = decode(messages([{"a": 1, "label": 1}] * count, 7), **options)
    assert result.told("No record has had") == result.told("'typo'") == 1


@pytest.mark.parametrize(
    ("values", "out"),
    [
        ([0, *range(399)], True),
        ([0, *range(19)], True),
        (range(10), True),
        ([0, *range(18)], False),
        (range(9), False),
        ([*range(150)] * 2, False),
    ],
)
def test_the_end_of_a_pass_judges_all_the_values(values, out):
    records = [{"ts": f"t{value}", "label": 1} for value in values]
    decoder = decode(messages(records)).decoder
    assert decoder.end_pass(1 << 62).left_out == ["ts"] * out
    assert any(decode(messages(records), decoder.state()).features) != out


def test_ids_keep_their_spelling_through_every_door(file):
    path = file("id,a,label\n" + "1.10,1,x\n1.1,1,x\n7,1,x\n007,1,x\n" * 3)
    ids = ["1.10", 1.1, 7, "007"] * 3
    assert read(path, id="id").ids == ids
    for size in 1, 100:
        assert decode(messages(published(path), size), id="id").ids == ids


def test_columns_that_go_with_a_dropped_one_are_named(file):
    result = read(file("price,price.old,a,label\n1,2,3,x\n"), drop=("price",))
    assert result.features == [{"a": 3}] and result.told("also drops 'price.old'") == 1


def test_a_left_out_field_is_told_with_the_option_to_add():
    result = decode(messages([{"my text": f"hi {n}", "label": 1} for n in range(100)]))
    assert result.told("--text 'my text'") == 1


def test_a_message_is_not_told_to_use_an_option_for_files():
    [(*_, cause)] = decode(messages([b'{"a":"\xff"}'])).rejects
    assert "UTF-8" in cause and "--encoding" not in cause
