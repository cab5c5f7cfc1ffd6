"""Writes the format-1 fixtures, with the answers that release 0.1.0 gives for them.

The fixtures stand for what users have stored, so none is ever rewritten: only missing ones are
made. Run this with the Python of an installed 0.1.0, from the root of that release's source:

    python PATH/TO/generate.py

`inputs/` has the made-up records. Each folder in `saved/` has what a command stored, and:

- `commands.json`: the command that goes on from there, its input, and the one that predicts;
- `opened.json`: what `inspect` and `predict` answer;
- `resumed.json`: the summary, and what `inspect` answers, once the input is learned to its end.
"""

import contextlib
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

from streamlearn.run import checkpoint

HERE = Path(__file__).resolve().parent
INPUTS, SAVED = HERE / "inputs", HERE / "saved"
COUNT = 700
FIRST = 300
"""Messages in each of a topic's two partitions when its fixture is saved; 50 more follow."""

OWN_MODEL = """from river import linear_model, preprocessing

logistic = preprocessing.StandardScaler() | linear_model.LogisticRegression()
"""

LATE = "late.jsonl --id id --late-labels --time at --late-age 3600"
REPLAYS = {
    "semicolons": "customers.csv --label Churn --text note",
    "outputs": "dirty.jsonl --positive yes --predictions predictions.jsonl --rejects rejects.jsonl",
    "parquet": "points.parquet",
    "many-labels": "points.csv --label sector --drop label",
    "textbook": "points.csv --drop sector --textbook",
    "hidden": "points.csv --drop sector --hidden 8 --seed 3",
    "hashed": "customers.csv --label Churn --text note --max-features 12",
    "epochs": "points.csv --drop sector --keep-going --epochs 4",
    "late-labels": LATE,
    "expired-label": f"{LATE} --expired-label no",
    "half-proof": "wide.csv --drop x22",
    "proof": "xor.csv --textbook",
    "own-model": "numbers.csv --model fixture_models:logistic",
}


def points(rng, count):
    for _ in range(count):
        a, b, town = round(rng.gauss(0, 1), 2), round(rng.gauss(50, 30), 1), rng.choice("xyz")
        score = a + (b - 50) / 30 + (town == "x") + rng.gauss(0, 0.4)
        yield {"a": a, "b": b, "town": town, "label": "yes" if score > 0 else "no"}


def customers(rng, count):
    words = ["bill", "router", "Straße", "slow", "thanks", "moving", "price", "fine", "later"]
    for number in range(count):
        fee, plan = rng.uniform(10, 90), rng.choice(["basic", "plus", "größer"])
        note = rng.sample(words, 2)
        score = (fee - 50) / 20 + (plan == "basic") + 2 * ("price" in note) + rng.gauss(0, 0.4)
        yield {
            "customer": f"K-{number:04}",
            "fee": f"{fee:.2f}".replace(".", ",") if number % 41 else None,
            "plan": plan,
            "note": " ".join(note),
            "Churn": "Yes" if score > 0.7 else "No",
        }


def late(rng, count):
    """Most labels come 40 records late, and some early. Two lack a record, and a few never come."""
    messages = [(n + 0.7, {"id": f"stray{n}", "label": "no"}) for n in (100, 200)]
    for number, record in enumerate(points(rng, count)):
        label = {"id": number, "label": record.pop("label")}
        messages.append((number, {"id": number} | record))
        if number % 29:
            messages.append((number + (40.5 if number % 5 else -19.5), label))
    return [message | {"at": 1000 + int(at * 20)} for at, message in sorted(messages, key=_time)]


def _time(message):
    return message[0]


def wide(rng, count):
    for _ in range(count):
        record = {f"x{n}": rng.randrange(10) for n in range(24)}
        yield record | {"label": int(record["x0"] + record["x1"] + rng.gauss(0, 0.8) > 9)}


def inputs(count, seed):
    rng = random.Random(seed)
    sectors = [
        r | {"sector": r["town"] + ("-high" if r["a"] > 0 else "-low")} for r in points(rng, count)
    ]
    dirty = [{"a": 1, "label": []} if n % 90 == 7 else r for n, r in enumerate(points(rng, count))]
    pairs = [(rng.randrange(2), rng.randrange(2)) for _ in range(count)]
    return {
        "customers.csv": list(customers(rng, count)),
        "dirty.jsonl": dirty,
        "points.parquet": list(points(rng, count)),
        "points.csv": sectors,
        "numbers.csv": [{k: r[k] for k in ("a", "b", "label")} for r in points(rng, count)],
        "late.jsonl": late(rng, count * 4 // 7),
        "wide.csv": list(wide(rng, count)),
        "xor.csv": [{"p": p, "q": q, "label": p ^ q} for p, q in pairs],
        "messages.jsonl": list(points(rng, count)),
    }


def write(path, records):
    if path.exists():
        return
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(r, separators=(",", ":")) + "\n" for r in records))
    elif path.suffix == ".parquet":
        pl.DataFrame(records).write_parquet(path, row_group_size=200)
    else:
        pl.DataFrame(records).write_csv(path, separator=";" if "customers" in path.name else ",")


def write_inputs():
    INPUTS.mkdir(exist_ok=True)
    (INPUTS / "fixture_models.py").write_text(OWN_MODEL)
    for name, records in inputs(COUNT, seed=1).items():
        write(INPUTS / name, records)
    for name, records in inputs(7, seed=2).items():
        write(INPUTS / f"new-{name}", [r for r in records if r.keys() != {"id", "label", "at"}])


def streamlearn(command, stdout=subprocess.PIPE):
    words = [sys.executable, "-m", "streamlearn", *command.split(), "--log-level", "error"]
    done = subprocess.run(words, stdout=stdout, check=True)
    return [json.loads(line) for line in (done.stdout or b"").splitlines()]


def stop_in_mid_file(command):
    """With no reader for its reports, a replay saves and stops after its first chunk."""
    reader, writer = os.pipe()
    os.close(reader)
    streamlearn(f"{command} --every 50", stdout=writer)
    os.close(writer)


def note(name, value):
    Path("kept", name).write_text(json.dumps(value, ensure_ascii=False) + "\n", encoding="utf-8")


def keep(*names):
    for name in names:
        shutil.copy(name, "kept")


def note_opened(command, source, more=""):
    predict = f"predict model.ckpt new-{source}{more}"
    note("commands.json", {"resume": command, "input": source, "predict": predict})
    shown = streamlearn("inspect model.ckpt")[0]
    note("opened.json", {"inspect": shown, "predict": streamlearn(predict)})
    return shown


def note_resumed(command, inspect="inspect model.ckpt"):
    summary = streamlearn(command)[-1]
    del summary["seconds"]
    note("resumed.json", {"summary": summary, "inspect": streamlearn(inspect)[0]})
    return summary


@contextlib.contextmanager
def making(name):
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        shutil.copytree(INPUTS, ".", dirs_exist_ok=True)
        Path("kept").mkdir()
        yield
        shutil.copytree("kept", SAVED / name)


def replayed(name, options):
    command = f"replay {options} --window 200 --checkpoint model.ckpt"
    if name == "epochs":
        streamlearn(command.replace("--epochs 4", "--epochs 2"))
    else:
        stop_in_mid_file(command)
    keep("model.ckpt", *(["predictions.jsonl", "rejects.jsonl"] if name == "outputs" else []))
    model = " --model fixture_models:logistic" if name == "own-model" else ""
    shown = note_opened(command, options.split()[0], model)
    state = checkpoint.read(Path("model.ckpt"))
    if name == "half-proof":
        sums = state["watch"]["prover"]["sums"]
        assert sums["count"] and sums["half_size"] and shown["state"] != "cycling"
    assert name != "proof" or shown["state"] == "cycling"
    assert name != "hashed" or state["model"]["learner"]["model"]["hashing"]
    assert note_resumed(command)["records"] > shown["records"] > 0


def consumed(broker, name):
    """The topic and the group are both named `fixture-` and the name."""
    from tests import kafka_support as kafka

    topic = kafka.create_topic(broker, 2, name=f"fixture-{name}")
    lines = Path("messages.jsonl").read_bytes().splitlines()
    server = f"--bootstrap-server {broker.address}"
    where = f"--group {topic}" if name == "group" else "--checkpoint model.ckpt"
    command = f"consume --topic {topic} --until-end --window 200 {where}"
    inspect = f"inspect --group {topic} {server}" if name == "group" else "inspect model.ckpt"
    for partition in (0, 1):
        kafka.produce(broker, topic, lines[partition::2][:FIRST], partition=partition)
    streamlearn(f"{command} {server}")
    if name == "group":
        streamlearn(f"{inspect} --save model.ckpt")
        for message in kafka.read_all(broker, f"streamlearn-{topic}-state"):
            Path("kept", f"{message.key.decode()}.snapshot").write_bytes(message.value)
    keep("model.ckpt")
    note_opened(command, "messages.jsonl")
    with kafka.admin(broker) as client:
        note("topic.json", {"name": topic, "id": client.describe_topics([topic])[0]["topic_id"]})
    for partition in (0, 1):  # one at a time, since the order decides the weights
        kafka.produce(broker, topic, lines[partition::2][FIRST:], partition=partition)
        note_resumed(f"{command} {server}", inspect)


def main():
    assert checkpoint.FORMAT == 1, "Run this with release 0.1.0."
    sys.path.insert(0, str(Path.cwd()))
    from scripts.kafka_broker import KafkaBroker

    write_inputs()
    for name, options in REPLAYS.items():
        if not (SAVED / name).exists():
            with making(name):
                replayed(name, options)
    if missing := [name for name in ("daemon", "group") if not (SAVED / name).exists()]:
        with KafkaBroker() as broker:
            for name in missing:
                with making(name):
                    consumed(broker, name)


if __name__ == "__main__":
    main()
