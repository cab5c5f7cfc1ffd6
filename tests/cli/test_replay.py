import gzip
from pathlib import Path

import pytest
from sklearn.datasets import load_iris

from tests.cli_support import (
    learned,
    lines_of,
    noisy_records,
    refused,
    run,
    without,
    write_lines,
)

REPORT_FIELDS = {
    *("records", "updates", "rejected", "accuracy", "rolling_accuracy", "window", "labels"),
    *("balanced_accuracy", "majority_accuracy", "no_change_accuracy", "margin_bound", "state"),
}
XOR = "a,b,label\n0,0,0\n0,1,1\n1,0,1\n1,1,0\n"


@pytest.fixture
def data():
    return write_lines("data.jsonl", noisy_records(300))


def model_of(*arguments, env=None):
    run("replay", *arguments, "--checkpoint model --fresh", env=env)
    return run("inspect model").lines[0]


def write_iris():
    iris = load_iris()
    rows = zip(iris.data.tolist(), iris.target_names[iris.target], strict=True)
    lines = [",".join([*map(str, numbers), name]) for numbers, name in rows]
    Path("iris.csv").write_text("\n".join(["a,b,c,d,species", *lines]))


def test_setosa_converges_as_in_the_textbook():
    write_iris()
    outcome = run(
        "replay iris.csv --label species --positive setosa --textbook --epochs 50 --checkpoint m"
    )
    epochs = [(event["epoch"], event["epoch_updates"]) for event in outcome.events("epoch")]
    assert epochs == [(1, 2), (2, 2), (3, 1), (4, 0)]
    assert outcome.summary["state"] == "converged"
    model = run("inspect m").lines[0]
    assert model["weights"] == pytest.approx({"a": 1.3, "b": 4.1, "c": -5.2, "d": -2.2})
    assert model["intercept"] == 1 and model.keys() >= REPORT_FIELDS


def test_xor_cycles_which_is_no_failure_and_keep_going_goes_on():
    Path("xor.csv").write_text(XOR)
    outcome = run("replay xor.csv --epochs 50")
    (finding,) = outcome.events("state")
    assert finding["state"] == outcome.summary["state"] == "cycling"
    assert {place["record"] for place in finding["witness"]} == {1, 2, 3, 4}
    assert {"period", "message", "records"} <= finding.keys()
    assert outcome.summary["records"] <= 20
    assert run("replay xor.csv --epochs 50 --keep-going").summary["records"] == 200


def test_a_hidden_layer_solves_xor_and_the_seed_chooses_it():
    Path("xor.csv").write_text(XOR)
    model = model_of("xor.csv --epochs 200 --hidden 64")
    assert model["state"] == "converged"
    assert model_of("xor.csv --epochs 200 --hidden 64 --seed 1")["weights"] != model["weights"]


def test_events_have_their_fields_and_come_at_the_cadence(data):
    outcome = run("replay", data, "--every 70 --window 100 --epochs 1")
    reports = outcome.events("report")
    assert [report["records"] for report in reports] == [70, 140, 210, 280]
    assert [report["window"] for report in reports] == [70, 100, 100, 100]
    for event in [*reports, *outcome.events("epoch"), outcome.summary]:
        assert event.keys() >= REPORT_FIELDS
        assert event["labels"]["yes"].keys() == {"support", "precision", "recall"}


def test_undefined_figures_are_null():
    summary = run("replay", write_lines("one.jsonl", noisy_records(1))).summary
    assert summary["accuracy"] is None and summary["no_change_accuracy"] is None


def test_the_summary_says_when_the_majority_does_as_well(data):
    assert run("replay", data).summary["note"] is None
    assert (
        "most common label"
        in run("replay", data, "--label town --positive x --drop a --drop label").summary["note"]
    )


@pytest.mark.parametrize("count", [300, 3000])
def test_the_summary_says_when_repeating_the_last_label_does_as_well(count):
    noise = [r | {"label": int(n >= count / 2)} for n, r in enumerate(noisy_records(count))]
    assert "repeating the last label" in run("replay", write_lines("d", noise)).summary["note"]


def test_a_model_that_fits_is_not_also_called_no_better_than_a_baseline():
    Path("and.csv").write_text("a,b,label\n0,0,0\n0,1,0\n1,0,0\n1,1,1\n")
    summary = run("replay and.csv --textbook --epochs 20").summary
    assert (summary["state"], summary["note"]) == ("converged", None)


def prose(count):
    return [{"message": f"Call {n} now", "label": n % 3 == 0} for n in range(count)]


@pytest.mark.parametrize(
    ("records", "options", "cause"),
    [
        (prose(900), "", "without 'message'"),
        ([*prose(900)[:400], {"message": 645, "label": True}, *prose(900)[400:]], "", "'message'"),
        (prose(40), "--epochs 9", "without 'message'"),
        (noisy_records(900), "--drop a --drop b --drop town", "--drop"),
        ([{"a": None, "label": n % 2} for n in range(900)], "", "empty"),
    ],
)
def test_records_with_no_usable_feature_fail_with_no_verdict(records, options, cause):
    outcome = run("replay", write_lines("d", records), options, status=1)
    assert "no usable feature" in outcome.err and cause in outcome.err.splitlines()[-1]
    assert {event["event"] for event in outcome.lines} <= {"report", "epoch"}
    assert {event["state"] for event in outcome.lines} <= {"learning"}


def test_numbers_among_texts_that_do_not_repeat_are_a_feature():
    records = [{"a": f"error {n}" if n % 3 else n % 2, "label": n % 2} for n in range(900)]
    outcome = run("replay", write_lines("d", records))
    assert "is left out" in outcome.err and outcome.summary["records"] == 900


def test_features_may_begin_late_or_end_early():
    blank = [{"label": "no"}] * 300
    summary = run("replay", write_lines("d", blank + noisy_records(900) + blank[:9])).summary
    assert (summary["records"], summary["state"]) == (1209, "cycling")


def test_what_a_terminal_would_obey_is_escaped_in_json():
    odd = ["a\x9b2J", "b\u202ec\U000e0041", "café"]
    write_lines("d", [{"a": n % 3, "label": odd[n % 3]} for n in range(90)] + ["\x9b".encode()])
    replayed = run("replay d --checkpoint m --predictions p --rejects r")
    shown, predicted = run("inspect m"), run("predict m d")
    wrong = run("replay d", [odd[0]], status=2)
    texts = [Path(name).read_text() for name in "pr"]
    for text in texts + [each.out + each.err for each in (replayed, shown, predicted, wrong)]:
        assert text.replace("\n", "").isprintable()
    assert list(shown.lines[0]["labels"]) == odd and "café" in shown.out
    assert {line["prediction"] for line in predicted.lines} == set(odd)


def test_the_demo_converges_cycles_and_drifts():
    outcome = run("demo")
    assert [s["state"] for s in outcome.events("summary")] == ["converged", "cycling", "converged"]
    (drift,) = outcome.events("drift")
    assert {"records", "message"} <= drift.keys()


def test_each_prediction_is_made_before_its_record_is_learned():
    records = [record | {"n": 100 + n} for n, record in enumerate(noisy_records(200))]
    del records[50]["label"]
    outcome = run("replay", write_lines("d.jsonl", records), "--id n --predictions p")
    lines = lines_of("p")
    assert [(p["position"], p["id"]) for p in lines] == [
        ({"record": n + 1}, 100 + n) for n in range(200)
    ]
    assert lines[0]["prediction"] is None and lines[0]["probability"] is None
    assert all(0.5 <= line["probability"] <= 1 for line in lines[20:])
    pairs = zip(lines[1:], records[1:], strict=True)
    right = [line["prediction"] == record["label"] for line, record in pairs if "label" in record]
    assert outcome.summary["accuracy"] == sum(right) / len(right)
    assert (outcome.summary["records"], outcome.summary["unlabelled"]) == (199, 1)


def test_options_choose_the_fields():
    records = [
        r | {"serial no": f"s{n}", "note": "Red fox"} for n, r in enumerate(noisy_records(150))
    ]
    write_lines("d.jsonl", records)

    def fields(*options, env=None):
        return {
            name.partition("=")[0] for name in model_of("d.jsonl", *options, env=env)["weights"]
        }

    assert fields() == {"a", "b", "town", "note"}
    assert fields("--drop a --drop note --id b --keep", ["serial no"]) == {"town", "serial no"}
    assert model_of("d.jsonl --label town")["weights"].keys() == {"x", "y", "z"}
    variables = {"STREAMLEARN_DROP": "a note", "STREAMLEARN_KEEP": "'serial no'"}
    assert fields(env=variables) == {"b", "town", "serial no"}
    assert {"note=red", "note=fox"} <= model_of("d.jsonl --text note")["weights"].keys()


def test_a_column_number_an_encoding_and_gzip():
    Path("d.gz").write_bytes(gzip.compress("size,kind\n1,café\n2,thé\n".encode("cp1252")))
    summary = run("replay d.gz --label 2 --encoding cp1252").summary
    assert summary["labels"].keys() == {"café", "thé"}


def test_features_past_the_limit_are_hashed_with_a_word(data):
    assert "hashed" in run("replay", data, "--max-features 2").err
    assert "hashed" not in run("replay", data).err


def test_variables_serve_as_options_do(data):
    run("replay", data, "--textbook --window 50 --positive no --checkpoint by-option")
    variables = {"TEXTBOOK": "1", "WINDOW": "50", "POSITIVE": "no", "CHECKPOINT": "by-variable"}
    variables["LOG_LEVEL"] = "error"
    outcome = run("replay", data, env={f"STREAMLEARN_{k}": v for k, v in variables.items()})
    assert learned("by-variable") == learned("by-option")
    assert outcome.err == ""


def test_bad_records_are_counted_listed_and_change_nothing(data):
    records = noisy_records(300)
    write_lines("bad.jsonl", [b"{bad", *records[:9], *[b"[1]"] * 7, *records[9:]])
    outcome = run("replay bad.jsonl --rejects r --epochs 2 --keep-going")
    assert outcome.summary["rejected"] == 8 and outcome.err.count("Rejected") == 5
    assert [line["position"]["record"] for line in lines_of("r")] == [1, *range(11, 18)]
    assert lines_of("r")[0]["raw"] == "{bad"
    clean = run("replay", data, "--epochs 2 --keep-going").summary
    assert clean["accuracy"] == outcome.summary["accuracy"]


def test_strict_stops_at_the_first_bad_record():
    write_lines("bad.jsonl", [*noisy_records(3), b"{bad", *noisy_records(3)])
    assert "record 4" in refused("replay bad.jsonl --strict --predictions p")
    assert len(lines_of("p")) == 3


def test_plot(data):
    run("replay", data, "--plot run.svg")
    assert "<svg" in Path("run.svg").read_text()


def test_the_slow_path_gives_the_fast_paths_events_and_predictions():
    records = [record | {"n": n} for n, record in enumerate(noisy_records(400))]
    write_lines("d.jsonl", [*records[:99], b"{bad", *records[99:]])
    fast = run("replay d.jsonl --id n --every 100 --predictions fast")
    slow = run("replay d.jsonl --id n --every 100 --predictions slow --late-labels")
    assert [without(event, "seconds") for event in fast.lines] == [
        without(event, "seconds", "late_labels") for event in slow.lines
    ]
    assert lines_of("fast") == lines_of("slow")


@pytest.mark.parametrize(
    ("call", "status", "complaint"),
    [
        ("absent.csv", 1, "No such file"),
        (".", 1, "directory"),
        ("empty", 1, "no records"),
        ("loop", 1, "symbolic links"),
        ("data.jsonl --label kind", 1, "'a', 'b'"),
        ("data.jsonl --window 0", 2, "--window"),
        ("data.jsonl --hidden 999999999", 2, "hidden"),
        ("data.jsonl --label \udcff", 2, "UTF-8"),
        ("data.jsonl --checkpoint-seconds nan", 2, "seconds"),
        ("data.jsonl --checkpoint loop", 1, "symbolic links"),
        ("data.jsonl --checkpoint absent/m", 1, "folder that exists"),
        ("data.jsonl --checkpoint data.jsonl", 2, "overwrite an input"),
        ("data.jsonl --predictions p --rejects p", 2, "overwrite --predictions"),
        ("data.jsonl --predictions -", 2, "standard output"),
        ("data.jsonl --predictions absent/p", 1, "Cannot write"),
        ("data.jsonl --init-from absent", 1, "Cannot read the checkpoint"),
        ("data.jsonl --keep-going", 2, "--epochs"),
        ("- --epochs 2", 2, "pipe"),
        ("data.jsonl --late-labels", 2, "--id"),
        ("data.jsonl --late-max 5", 2, "--late-labels"),
        ("data.jsonl --late-labels --id a --late-age 5", 2, "--time"),
        ("data.jsonl --late-labels --id a --epochs 2", 2, "--epochs"),
    ],
)
def test_what_cannot_work_is_one_line_and_a_status(data, call, status, complaint):
    Path("empty").touch()
    Path("loop").symlink_to("loop")
    assert complaint in refused("replay", call, status=status)
    assert len(lines_of(data)) == 300


def test_a_converged_model_gets_its_own_records_right():
    Path("data.csv").write_text("a,label\n" + "".join(f"{a},{int(a > 7)}\n" for a in range(1, 11)))
    assert run("replay data.csv --epochs 500 --checkpoint m").summary["state"] == "converged"
    assert [line["prediction"] for line in run("predict m data.csv").lines] == [0] * 7 + [1] * 3
    assert "is a checkpoint" in refused("replay data.csv --predictions m", status=2)
