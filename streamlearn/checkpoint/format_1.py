"""Format 1, of release 0.1.0, as the present format. Nothing else knows format 1.

Keys that this does not know are passed on, for the schemas to refuse.
"""

from typing import Any

import msgspec
import numpy as np

from streamlearn.checkpoint.schema import Array, require

Fields = dict[str, Any]

_NEW_OPTIONS: Fields = {"category": [], "missing": []}
_NEW_OPTIONS |= dict.fromkeys(["default_label", "weight", "root"])
_NEW_FIGURES: Fields = {"suspects": [], "serving": None, "training_accuracy": None}
_NEW_FIGURES |= dict.fromkeys(["roc_auc", "average_precision", "log_loss"])
_NEW_FIGURES |= dict.fromkeys(["line_accuracy", "curves_accuracy"])
_NEW_SUMS = ["loss", "losses", "gain", "gain_variance", "least_doubt"]
_NEW_SUMS += ["line_hits", "line_tests", "curves_hits", "curves_tests"]
_NO_PROOF = "Its proof ignored a field that has since been used again, so give it more records."
_ERA_COLUMN, _FIRST_LANE, _LANES = 3, 4, 5
_SHORT, _LONG, _MOVED = 1, 2, 4
_FADE_AN_ERA = np.array([1 - 1 / 30, 1 - 1 / 1000]) ** 4096


def migrated(saved: Fields) -> Fields:
    """A checkpoint, a group's snapshot, or a group's model as `inspect --save` wrote it."""
    model, options = saved.pop("model"), saved.pop("recipe")
    fields, report = saved.pop("decoder"), saved.pop("report") | _NEW_FIGURES
    learner = model.pop("learner", None)
    pickled = {"data": model.pop("pickle"), "format": 1} if learner is None else None
    require(not model, "the model")
    report["serving"] = learner and "line"
    if place := saved.pop("place", None):
        report = _unpack_snapshot(saved, fields, learner["labels"]) | report
        saved["position"] = place.pop("position", None)
        saved["partition"] = {"number": place.pop("partition"), "last": None} | place
    repeated = saved.get("repeated", 0)
    if "watch" in saved:
        require(saved.pop("rejected") == report["rejected"], "the count of rejects")
        saved["progress"] = _progress(saved, fields, options, report)
    if (position := saved["position"]) and "topic" not in position:
        saved["position"] = _file_position(position)
    return saved | {
        "options": options | _NEW_OPTIONS | {"line": False, "margin": 0.0},
        "fields": _decoder(fields) | {"repeated": repeated},
        "learner": learner and migrated_learner(learner) | {"balance": not options["textbook"]},
        "pickle": pickled,
        "report": report,
    }


def migrated_learner(learner: Fields) -> Fields:
    model = dict(learner.pop("model"))
    table, labels = model.pop("table"), learner["labels"]
    require(model.pop("size") == len(table) and model.pop("labels") == max(len(labels), 2), "size")
    require(model.pop("vacant") == (not labels or labels[0] is None), "the list of labels")
    lanes = table[:, _FIRST_LANE:].reshape(len(table), -1, _LANES).copy()
    # A row caught up on the fading of its averages only when it was next used.
    missed = model.pop("era") - table[:, _ERA_COLUMN]
    require((missed >= 0).all(), "the era")
    lanes[..., [_SHORT, _LONG]] *= _FADE_AN_ERA ** missed[:, None, None]
    figures = np.zeros((8, _MOVED))
    for row, name in {0: "errors", 2: "margins", 3: "temperature", 5: "curvature"}.items():
        figures[row] = model.pop(name)
    line = {name: model.pop(name) for name in ("lag", "leader", "seen", "updates")}
    line |= {"table": lanes[..., :_MOVED], "figures": figures, "usual_gap": 0.0}
    switches = {name: bool(model[name]) for name in ("standardize", "frozen", "average", "hashing")}
    numbers = table[model["keys"] & 1 == 1, :_ERA_COLUMN]
    scaler = {"statistics": _statistics(numbers, line["seen"]), "counted": line["seen"]}
    rule = {"balance": False, "margin": 0.0, "negatives": 10.0, "positives": 10.0, "others": 0.0}
    weights = {"line": line, "moved": lanes[..., _MOVED], "usual_weight": 1.0, "curves": None}
    return learner | model | switches | scaler | rule | weights


def _statistics(numbers: Array, seen: int) -> Array:
    """From the count, mean and sum of squares, which are all that was kept.

    The weights were learned on centred numbers, so each passes for one that was always present.
    Only a tag, which is 1 or absent, was left as it is.
    """
    count, mean, squares = numbers.T
    statistics = np.zeros((len(numbers), 14))
    statistics[:, :3] = statistics[:, 7:10] = numbers
    statistics[:, 3] = seen - count - ((mean == 1) & (squares == 0) & (count != seen))
    statistics[:, 10] = squares / np.maximum(count, 1)
    return statistics


def _unpack_snapshot(saved: Fields, fields: Fields, labels: list[Any]) -> Fields:
    """Puts back what a snapshot left out to save room. Gives the report's counts."""
    tally = saved["watch"]["tally"]
    tally["window"] = tally["window"].view("<u2").astype(np.int64) - 1
    saved["labels"] = labels
    fields["labels"]["values"] = [label for label in labels if label is not None]
    shares = ("", "rolling_", "balanced_", "majority_", "no_change_")
    unknown = dict.fromkeys([*(f"{kind}accuracy" for kind in shares), "majority_beaten"])
    counts = {name: tally[name] for name in ("records", "updates", "unlabelled")}
    return unknown | counts | {"rejected": saved["rejected"], "window": 0, "labels": {}}


def _progress(saved: Fields, fields: Fields, options: Fields, report: Fields) -> Fields:
    watch, late = saved.pop("watch"), saved.pop("late_labels")
    tally, prover, verdict = watch["tally"], watch["prover"], watch["verdict"]
    require(tally.pop("cursor") == tally["records"] % len(tally["window"]), "the window")
    by_label = np.pad(tally["by_label"], ((0, max(2 - len(tally["by_label"]), 0)), (0, 0)))
    tally["by_label"] = np.hstack([by_label, by_label[:, :1]])  # all records counted as tested
    tally |= {"repeats": 0, "repeat_hits": 0} | dict.fromkeys(_NEW_SUMS, 0.0)
    tally |= {"scores": np.zeros((2, 1024)), "doubts": np.zeros(20)}
    tally["suspects"] = np.zeros((20, 2), np.int64)
    prover["sums"] = _sums(prover["sums"])
    withheld = [name for name, counted in fields["tallies"].items() if counted["out"]]
    if fields.get("changes", 0) > len(withheld):
        # A field is back, and may separate what was proved.
        prover |= {"sums": None, "resting_until": 0}
        if verdict["proof"]:
            verdict |= {"proof": None, "state": "learning"}
            report |= {"state": "learning", "message": _NO_PROOF, "witness": None, "period": None}
    if late:
        report["late_labels"]["too_late"] = 0
        expired = options["expired_label"]
        answering = expired is None or late["expired"] > 0 or expired in report["labels"]
        late |= _waiting(late.pop("waiting"), withheld) | {"too_late": 0, "answering": answering}
    return {
        "watch": watch | {"labels": saved.pop("labels"), "withheld": []},
        "repeated": saved.pop("repeated"),
        "pass_ended": saved.pop("pass_ended"),
        "feature_found": True,
        "last_stray": None,
        "late_labels": late,
    }


def _sums(sums: Fields) -> Fields | None:
    sizes = sums.pop("size"), sums.pop("half_size")
    require(sizes == (len(sums["cells"]), len(sums["half_keys"])), "the size of the sums")
    renamed = {name.replace("half_", "pending_"): value for name, value in sums.items()}
    return renamed if renamed.pop("collecting") else None


def _waiting(text: Array, withheld: list[str]) -> Fields:
    """Records and labels waited in one list."""
    sides: dict[str, list[Any]] = {"records": [], "labels": []}
    for name, time, record, label in msgspec.json.decode(text.data):
        side = sides["labels" if record is None else "records"]
        if record is not None:
            x, served, *place = record
            record = [x, [served, []], *place, withheld, 1.0]
        side.append((name, time, len(side) + 1, label if record is None else record))
    return {
        side: {
            "entries": np.frombuffer(msgspec.json.encode(entries), np.uint8),
            "arrivals": len(entries),
            "delays": np.zeros(1024),
            "given_up": np.zeros((0, 2), np.int64),
        }
        for side, entries in sides.items()
    }


def _file_position(old: Fields) -> Fields:
    if "parquet" in old:
        return {"kind": "parquet", "digest": old.pop("parquet")} | old
    dialect = old["dialect"] and _dialect(old["dialect"], old["dialect"]["names"])
    return old | {"kind": "text", "dialect": dialect, "in_quotes": False}


def _decoder(old: Fields) -> Fields:
    # Early checkpoints lack these, and a group's leanest snapshots kept only `reported`.
    old = {"dialect": None, "changes": 0, "spellings": {"found": {}, "misses": {}}} | old
    survey = {"records": 0, "profiles": {}, "told": {}} | old["survey"]
    mixed = survey["told"].get("mixed", ())
    profiles = {name: _profile(one, name in mixed) for name, one in survey["profiles"].items()}
    in_envelope = old["reading"]["label"].startswith(("payload.", "after.", "before."))
    new = {
        "reading": old["reading"] | _NEW_OPTIONS,
        "dialect": old["dialect"] and _dialect(old["dialect"], old["columns"]),
        "codes": [],
        "envelopes": {"opened": not in_envelope, "has_changes": False},
        "timestamps": None,  # they were categories, or left out
        "indexes": [],  # such a column was a feature, and has its weight
        "labels": old["labels"]
        | {"are_classes": False, "negatives": None, "gaps": {}, "counted": None},
        "tallies": {name: _tally(tally) for name, tally in old["tallies"].items()},
        "survey": survey | {"profiles": profiles},
    }
    return old | new


def _dialect(old: Fields, names: list[str]) -> Fields:
    """The file's one decimal mark becomes that of each column."""
    kept = {key: value for key, value in old.items() if key != "numerals"}
    return kept | {"names": names, "marks": [old["numerals"]["decimal"]] * len(names)}


def _profile(old: Fields, mixed: bool) -> Fields:
    """Which categories a field had was not stored, so any will pass as known."""
    numbers = old["kind"] == "numbers"
    keys: list[int] | None = [] if numbers and not mixed else None
    return old | {"whole": False, "numbers": numbers or mixed, "keys": keys}


def _tally(old: Fields) -> Fields:
    """A field that was left out for good starts to be counted again."""
    if old["out"] and old["settled"]:
        return old | {"values": 0, "settled": False}
    return old
