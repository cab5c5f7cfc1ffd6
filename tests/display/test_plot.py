from xml.etree import ElementTree

import pytest

from streamlearn.display import plot
from streamlearn.display.plot import MAX_EVENTS, Plot, Timeline
from streamlearn.errors import StreamlearnError, WrongCall


def texts_drawn(path, events, title="churn.csv"):
    sink = Plot(path, title)
    for event in events:
        sink.event(event)
    return {element.text for element in ElementTree.parse(path).iterfind(".//{*}text")}


def test_draws_accuracy_baselines_verdicts_and_drifts(tmp_path, report, compared):
    compare = compared("logistic")
    texts = texts_drawn(
        tmp_path / "run.svg",
        [
            report(records=1000, **compare),
            {"event": "state", "state": "converged", "records": 1500, "message": "Settled."},
            {"event": "drift", "records": 3000, "message": "Shifted."},
            report("summary", state="converged", **compare),
        ],
    )
    assert texts >= {"93.4%  rolling accuracy", "61.0%  majority baseline", "90.0%  vs logistic"}
    assert texts >= {"0.971  ROC AUC", "0.952  average precision", "0.183  log loss"}
    assert texts >= {"56.1%  line", "93.1%  curves (serving)", "0.620  vs logistic"}
    assert texts >= {"learning", "converged", "drift", "updates so far"}
    assert "cycling" not in texts


def test_the_ranking_is_on_top_only_for_a_rare_label(tmp_path, report, rare):
    for fields, on_top in ((rare, True), ({}, False)):
        Plot(tmp_path / "run.svg", "title").event(report("summary", **fields))
        drawn = (tmp_path / "run.svg").read_text()
        assert (drawn.index("ROC AUC") < drawn.index("rolling accuracy")) == on_top


def test_passes_are_drawn_with_their_updates(tmp_path, report):
    epochs = [report("epoch", records=n * 150, epoch=n, epoch_updates=47 // n) for n in (1, 2)]
    texts = texts_drawn(tmp_path / "run.svg", [*epochs, report("summary", records=300)])
    assert texts >= {"updates in the pass", "47", "23"}


@pytest.mark.filterwarnings("error::UserWarning")
def test_users_text_stays_text(tmp_path, report, compared):
    summary = report("summary", **compared("$a_$"))
    texts = texts_drawn(tmp_path / "run.svg", [summary], title="$\\frac$ <値>\x00")
    assert texts >= {"$\\frac$ <値>\\x00", "90.0%  vs $a_$"}


@pytest.mark.filterwarnings("error::UserWarning")
def test_an_empty_run_still_gives_a_png(tmp_path, empty_report):
    Plot(tmp_path / "run.PNG", "empty").event(empty_report)
    assert (tmp_path / "run.PNG").read_bytes().startswith(b"\x89PNG")


def test_a_timeline_stays_bounded_and_even():
    timeline = Timeline()
    for records in range(1, 100_001):
        timeline.add({"records": records})
    kept = [event["records"] for event in timeline.events()]
    assert MAX_EVENTS / 2 <= len(kept) <= MAX_EVENTS
    assert kept[0] < 100 and kept[-1] == 100_000
    assert len({kept[i + 1] - kept[i] for i in range(len(kept) - 2)}) == 1


@pytest.mark.parametrize(("name", "words"), [("run.pdf", ".png or .svg"), ("no/run.png", "folder")])
def test_a_wrong_path_is_refused_before_the_run(tmp_path, name, words):
    with pytest.raises(WrongCall, match=words):
        Plot(tmp_path / name, "title")


def test_a_missing_matplotlib_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setattr(plot, "find_spec", lambda name: None)
    with pytest.raises(WrongCall, match=r"streamlearn\[plot\]"):
        Plot(tmp_path / "run.png", "title")


def test_a_failed_write_is_explained(tmp_path, report):
    sink = Plot(tmp_path / "run.svg", "title")
    (tmp_path / "run.svg").mkdir()
    with pytest.raises(StreamlearnError, match="cannot write the plot"):
        sink.event(report("summary"))
