"""`--model`, `--compare`, `predict` and `inspect`."""

from pathlib import Path

import pytest
from river import linear_model, metrics, naive_bayes, preprocessing

from streamlearn import Perceptron
from tests.cli_support import lines_of, noisy_records, refused, run, without, write_lines

RECORDS = noisy_records(300)


@pytest.fixture(autouse=True)
def data():
    write_lines("data.jsonl", RECORDS)


def rivers_accuracy(model, label_of):
    accuracy = metrics.Accuracy()
    for at, record in enumerate(RECORDS):
        x, y = without(record, "town", "label"), label_of(record["label"])
        # Before the first label there is none to answer with.
        if at and (prediction := model.predict_one(x)) is not None:
            accuracy.update(y, prediction)
        model.learn_one(x, y)
    return accuracy.get()


def test_an_own_pipeline_scores_as_in_river_whether_run_or_compared():
    pipeline = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    expected = pytest.approx(rivers_accuracy(pipeline, "yes".__eq__))
    replay = "replay data.jsonl --drop town --positive yes"
    assert run(replay, "--model own_models:logistic").summary["accuracy"] == expected
    compared = run(replay, "--compare own_models:logistic").summary["compare"]
    assert compared == {"own_models:logistic": expected}


def test_a_class_is_called_and_keeps_the_users_labels():
    outcome = run("replay data.jsonl --drop town --model own_models:bayes --predictions p")
    expected = rivers_accuracy(naive_bayes.GaussianNB(), str)
    assert outcome.summary["accuracy"] == pytest.approx(expected)
    assert {line["prediction"] for line in lines_of("p")} == {None, "yes", "no"}


def test_compared_models_are_in_each_report_and_change_nothing():
    alone = run("replay data.jsonl --every 100")
    compare = "replay data.jsonl --every 100 --compare logistic --compare passive-aggressive"
    beside = run(compare, "--checkpoint m")
    assert [without(e, "compare", "compared") for e in beside.events("report")] == alone.events(
        "report"
    )
    for report in beside.events("report"):
        assert report["compare"].keys() == {"logistic", "passive-aggressive"}
        assert min(report["compare"].values()) > 0.7
    assert "start afresh" in run(compare, "--checkpoint m").err


@pytest.mark.parametrize("pair", [(0, 1), (-1, 1), (1, 2), ("no", "yes"), ("ham", "spam")])
def test_a_two_label_model_learns_and_answers_in_the_users_labels(pair):
    rows = "a,label\n" + "1,{1}\n-1,{0}\n".format(*pair) * 20
    Path("d.csv").write_text(rows)
    run("replay d.csv --model own_models:logistic --predictions p")
    assert [repr(line["prediction"]) for line in lines_of("p")[-2:]] == [*map(repr, pair[::-1])]
    Path("d.csv").write_text(rows + "0,7\n")
    assert run("replay d.csv --model own_models:logistic --rejects r").summary["rejected"] == 1
    assert "--positive" in Path("r").read_text()


def test_a_compared_model_that_fails_does_not_stop_the_run():
    outcome = run("replay data.jsonl --compare own_models:bayes")
    assert outcome.err.count("--compare own_models:bayes failed") == 1
    assert outcome.summary["records"] == len(RECORDS)
    assert outcome.summary["compare"] == {"own_models:bayes": None}


def test_a_record_that_the_model_cannot_take_is_rejected_as_it_came():
    Path("d.csv").write_text("a,label\n1,1\nx,0\ninf,0\n2,0\n")
    assert run("replay d.csv --model own_models:logistic --rejects r").summary["records"] == 2
    assert [line["raw"] for line in lines_of("r")] == ["x,0", "inf,0"]


@pytest.mark.parametrize(
    ("options", "status", "complaint"),
    [
        ("--model own_models", 2, "package.module:name"),
        ("--model own_models:absent", 2, "cannot be loaded"),
        ("--model sys:exit", 2, "cannot be loaded"),
        ("--model own_models:regressor", 2, "no river classifier"),
        ("--model own_models:bayes --textbook", 2, "--textbook"),
        ("--model own_models:bayes", 1, "failed at record 1"),
        ("--model own_models:logistic", 1, "none of the records"),
        ("--model own_models:unsaveable --checkpoint m", 1, "lambdas"),
        ("--compare forest", 2, "logistic"),
    ],
)
def test_a_model_that_cannot_serve_is_explained(options, status, complaint):
    assert complaint in refused("replay data.jsonl", options, status=status)


def test_predict_answers_as_the_library_does_and_learns_nothing():
    run("replay data.jsonl --checkpoint m")
    saved = Path("m").read_bytes()
    model = Perceptron(standardize=True, average=True, curves=True, balance=True)
    for record in RECORDS:
        model.learn_one(without(record, "label"), record["label"])
    new = [without(record, "label") for record in noisy_records(50, seed=1)]
    rows = [f"{r['town']},r{n},{r['b']},{r['a']}" for n, r in enumerate(new)]
    Path("new.csv").write_text("\n".join(["town,name,b,a", *rows]))
    lines = run("predict m new.csv --id name").lines
    assert [line["id"] for line in lines] == [f"r{n}" for n in range(50)]
    assert [line["prediction"] for line in lines] == [model.predict_one(x) for x in new]
    probabilities = [max(model.predict_proba_one(x).values()) for x in new]
    assert [line["probability"] for line in lines] == pytest.approx(probabilities, abs=1e-6)
    assert run("predict m new.csv --id name --predictions p").out == ""
    assert lines_of("p") == lines and Path("m").read_bytes() == saved


def test_predict_names_bad_records_and_missing_columns():
    run("replay data.jsonl --checkpoint m")
    Path("new.csv").write_bytes("a,b,town\n1,2,Åre\ninf,2,x\n3,4,y\n".encode("cp1252"))
    predict = "predict m new.csv --encoding cp1252"
    assert len(run(predict, "--rejects r").lines) == 2
    assert [line["position"] for line in lines_of("r")] == [{"record": 2}]
    assert "record 2" in refused(predict, "--strict")
    assert "overwrite" in refused(predict, "--predictions m", status=2)
    Path("new.csv").write_text("a,town\n1,x\n")
    assert "lacks 'b'" in refused(predict)


def test_predict_refuses_a_blank_model():
    write_lines("waiting.jsonl", [{"id": 1, "a": 1}])
    run("replay waiting.jsonl --id id --late-labels --checkpoint m")
    assert "before anything was learned" in refused("predict m data.jsonl")


def test_a_pickle_is_loaded_only_when_its_model_is_named_again(monkeypatch):
    replay = "replay data.jsonl --drop town"
    run(replay, "--model own_models:bayes --checkpoint m")
    assert len(run("predict m data.jsonl --model own_models:bayes").lines) == 300
    monkeypatch.setattr("pickle.loads", lambda _: pytest.fail("a pickle was loaded"))
    assert run("inspect m").lines[0]["records"] == 300
    for call in ("predict m data.jsonl", f"{replay} --checkpoint m", f"{replay} --init-from m"):
        assert "--model 'own_models:bayes'" in refused(call)


def test_inspect_shows_the_summarys_figures_and_each_labels_votes():
    summary = run("replay data.jsonl --checkpoint m").summary
    (shown,) = run("inspect m").lines
    assert without(summary, "event", "note", "seconds").items() <= shown.items()
    assert shown["votes"]["yes"]["a"] == -shown["votes"]["no"]["a"] > 0
    assert "not a streamlearn checkpoint" in refused("inspect data.jsonl")


def test_predict_after_init_from_needs_no_column_that_was_ignored():
    Path("d.csv").write_text("who,a,label\n" + "u,1,yes\nv,-1,no\n" * 10)
    run("replay d.csv --id who --checkpoint first")
    run("replay d.csv --init-from first --checkpoint second")
    assert run("inspect second").lines[0]["weights"].keys() == {"a"}
    Path("new.csv").write_text("a\n1\n-1\n")
    assert [line["prediction"] for line in run("predict second new.csv").lines] == ["yes", "no"]


def test_predict_knows_a_header_of_numbers():
    Path("d.csv").write_text("7,9,label\n" + "1,0,yes\n-1,0,no\n" * 10)
    run("replay d.csv --checkpoint m")
    Path("new.csv").write_text("9,7\n0,-1\n")
    assert [line["prediction"] for line in run("predict m new.csv").lines] == ["no"]
