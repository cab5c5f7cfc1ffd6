"""`streamlearn.load` on what the commands write. The commands themselves are the oracle."""

import csv
import json
import pickle
import shutil
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import base, evaluate, metrics

import streamlearn
from streamlearn import BadRecord, StreamlearnError
from streamlearn.checkpoint import encoding, file
from tests.cli_support import noisy_records, run, without, write_lines
from tests.raw_records import OPTIONS, raw_records

FORMAT_1 = Path(__file__).parents[1] / "checkpoint" / "format_1"


def trained(records, *options, path="model.ckpt"):
    run("replay --checkpoint", path, write_lines(f"{path}.jsonl", records), *options)
    return streamlearn.load(path)


def assert_answers_as(lines, model, records):
    assert len(lines) == len(records) > 0
    for line, record in zip(lines, records, strict=True):
        label = model.predict_one(record)
        assert label == line["prediction"]
        assert model.predict_proba_one(record)[label] == pytest.approx(
            line["probability"], abs=1e-6
        )


def state(model):
    model.save("state.ckpt")
    return Path("state.ckpt").read_bytes()


@pytest.mark.parametrize(
    "options", ["", "--positive fraud", "--textbook", "--hidden 8 --epochs 2", "--late-labels"]
)
def test_it_answers_as_predict_does(options):
    model = trained(raw_records(700, outcomes=("fine", "odd", "fraud")), OPTIONS, options)
    new, before = raw_records(60, seed=1), state(model)
    assert isinstance(model, base.Classifier)
    assert_answers_as(run("predict model.ckpt", write_lines("new.jsonl", new)).lines, model, new)
    assert {"note=refund", "plan=2", "user.tags=a", "when.weekday=Mon"} <= {
        *(model.weights if len(model.labels) == 2 else model.weights["fine"])
    }
    assert state(model) == before


@pytest.mark.parametrize("options", ["", "--positive fraud"])
def test_it_learns_on_as_one_run_does(options):
    records = raw_records(400)
    whole = trained(records, OPTIONS, options, path="whole.ckpt")
    model = trained(records[:60], OPTIONS, options)  # before `session` is left out
    for record in records[60:150]:
        model.learn_one(record, record["case"]["outcome"])
    model.save("half.ckpt")
    model = pickle.loads(pickle.dumps(streamlearn.load("half.ckpt"))).clone(None, True)
    rest = [record | {"case": without(record["case"], "outcome")} for record in records[150:]]
    labels = [record["case"]["outcome"] for record in records[150:]]
    labels = [label == "fraud" for label in labels] if options else labels
    model.learn_many(pd.DataFrame(rest, dtype=object), labels)
    learners = [encoding.decode(state(one), "it").learner for one in (model, whole)]
    assert np.array_equal(*(learner.curves.weights.table for learner in learners))
    assert (model.weights, model.report()) == (whole.weights, whole.report())
    assert not any(name.startswith(("session", "secret", "ref")) for name in model.weights)


def test_a_sample_weight_counts_as_the_option_does():
    records = [record | {"w": at % 3} for at, record in enumerate(noisy_records(150))]
    whole = trained(records, "--weight w", path="whole.ckpt")
    model = trained(records[:100], "--weight w")
    for record in records[100:]:
        model.learn_one(without(record, "w"), record["label"], record["w"])
    assert model.weights == whole.weights


def test_a_clone_reads_alike_and_starts_blank():
    clone, records = trained(raw_records(300), OPTIONS).clone(), raw_records(300, seed=1)
    assert (clone.weights, clone.predict_one(records[0])) == ({}, None)
    stream = [(record, record["case"]["outcome"]) for record in records]
    assert evaluate.progressive_val_score(stream, clone, metrics.Accuracy()).get() > 0.6
    assert "note=refund" in clone.debug_one(records[0] | {"note": "Refund?"})
    assert not any(name.startswith(("session", "secret")) for name in clone.weights)


def test_rows_of_a_file_are_read_with_its_decimal_marks():
    records = noisy_records(300)
    rows = [f"{r['a']:.2f};{1000 * r['b']:_.1f};{r['label']}" for r in records]
    text = "\n".join(["a;b;label", *rows, ""]).replace(".", ",").replace("_", ".")
    Path("german.csv").write_text(text)
    run("replay german.csv --checkpoint model.ckpt")
    model, lines = streamlearn.load("model.ckpt"), run("predict model.ckpt german.csv").lines
    as_texts = list(csv.DictReader(text.splitlines(), delimiter=";"))[:40]
    assert_answers_as(lines[:40], model, as_texts)
    as_numbers = [{"a": round(r["a"], 2), "b": round(1000 * r["b"], 1)} for r in records[:40]]
    assert_answers_as(lines[:40], model, as_numbers)
    assert_answers_as(run("predict model.ckpt", write_lines("t", as_texts)).lines, model, as_texts)


def test_records_come_in_their_envelopes_or_bare():
    records = noisy_records(200)
    events = [{"before": r, "after": r, "op": "u", "source": {}} for r in records]
    whole, model = trained(events, path="whole.ckpt"), trained(events[:150])
    for event in events[150:]:
        assert model.predict_proba_one(event) == model.predict_proba_one(event["after"])
        model.learn_one(event, event["after"]["label"])
    assert model.weights == whole.weights
    with pytest.raises(BadRecord, match="delete"):
        model.predict_one(events[0] | {"after": None, "op": "d"})


def test_values_of_numpy_pandas_and_datetime_mean_what_their_texts_do():
    model = trained(raw_records(300), OPTIONS)
    plain = {"amount": 70, "plan": 2, "when": "2024-05-06 03:15", "user": {"at": [3, 0.5]}}
    typed = {"amount": np.float32(70), "plan": np.int64(2), "when": datetime(2024, 5, 6, 3, 15)}
    typed |= {"user": {"at": np.array([3, 0.5]), "town": pd.NA, "tags": pd.NaT}, "note": np.nan}
    assert model.predict_proba_one(typed) == model.predict_proba_one(plain)


@pytest.mark.parametrize("as_trained", [int, float])
def test_codes_that_pandas_has_made_floats_are_known(as_trained):
    records = [{"plan": as_trained(at % 3), "label": at % 3 == 2} for at in range(90)]
    model = trained(records, "--category plan")
    assert list(model.predict_many(pd.DataFrame({"plan": [2, 1, None]})))[:2] == [True, False]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_table_is_answered_as_its_rows_are(frame):
    model = trained(raw_records(300), OPTIONS)
    rows = [without(record, "amount", "user") for record in raw_records(20, seed=1)]
    assert list(model.predict_many(frame(rows))) == list(map(model.predict_one, rows))
    shares = list(model.predict_proba_many(frame(rows))["fraud"])
    assert shares == [model.predict_proba_one(row)["fraud"] for row in rows]


def test_a_bad_record_raises_and_changes_nothing():
    model = trained(noisy_records(200))
    before = state(model)
    for call, cause in [
        (lambda: model.predict_one({"a": float("inf")}), "field 'a'"),
        (lambda: model.predict_one([1]), "must be a dict"),
        (lambda: model.predict_one({(1, 2): 1}), "JSON"),
        (lambda: model.learn_one({"a": 1e200}, "yes"), "field 'a'"),
        (lambda: model.learn_one({"a": 1}, None), "label"),
        (lambda: model.learn_one({"a": 1}, (1, 2)), "label"),
        (lambda: model.learn_one({"a": 1}, "yes", -1), "weight"),
        (lambda: model.learn_many(pd.DataFrame({"a": [9, np.inf]}), ["no"] * 2), "row 1: field"),
    ]:
        with pytest.raises(BadRecord, match=cause):
            call()
    assert state(model) == before


@pytest.mark.parametrize("name", ["late-labels", "hashed", "hidden", "many-labels", "semicolons"])
def test_a_file_of_format_1_answers_as_predict_does(name):
    for folder in (FORMAT_1 / "inputs", FORMAT_1 / "saved" / name):
        shutil.copytree(folder, ".", dirs_exist_ok=True)
    command = json.loads(Path("commands.json").read_text())["predict"]
    [path] = [Path(word) for word in command.split() if word.startswith("new-")]
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    if path.suffix == ".csv":
        records = list(csv.DictReader(lines, delimiter=";" if ";" in lines[0] else ","))
    else:
        records = list(map(json.loads, lines))
    assert_answers_as(run(command).lines, streamlearn.load("model.ckpt"), records)


def test_a_pickled_model_is_refused_by_name(monkeypatch):
    records = write_lines("a.jsonl", noisy_records(50))
    run("replay --model own_models:bayes --drop town --checkpoint own.ckpt", records)
    monkeypatch.setattr(pickle, "Unpickler", None)
    with pytest.raises(StreamlearnError, match="own_models:bayes as a pickle"):
        streamlearn.load("own.ckpt")


def test_saving_harms_no_other_file_and_no_run():
    model = trained(noisy_records(50))
    for path, cause in ("model.ckpt", "checkpoint of a run"), ("model.ckpt.jsonl", "is not a"):
        before = Path(path).read_bytes()
        with pytest.raises(StreamlearnError, match=cause):
            model.save(path)
        assert Path(path).read_bytes() == before
    streamlearn.Monitor(model).save("copy.ckpt")
    assert file.read(Path("copy.ckpt")).report.records == 50
