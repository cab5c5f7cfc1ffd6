"""`streamlearn serve` as a process, asked over loopback."""

import json
import math
import os
import re
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

import streamlearn
from streamlearn.limits import MAX_BODY_BYTES, MAX_BODY_RECORDS
from tests import kafka_support as kafka
from tests.cli_support import (
    Process,
    encoded,
    noisy_records,
    on,
    refused,
    run,
    strict_json,
    without,
    write_lines,
)
from tests.group.support import Group
from tests.raw_records import OPTIONS, raw_records


class Server(Process):
    def __init__(self, *arguments):
        super().__init__("serve --port 0", *arguments)

    def __enter__(self):
        try:
            self.port = int(self.until(lambda so: re.search(r"127.0.0.1:(\d+)\n", so.err))[1])
        except BaseException:
            self.kill()
            raise
        return self

    def ask(self, path, body=None, **headers):
        with closing(HTTPConnection("127.0.0.1", self.port, kafka.PATIENCE_SECONDS)) as connection:
            body = json.dumps(body) if isinstance(body, dict | list) else body
            connection.request("GET" if body is None else "POST", path, body, headers)
            response = connection.getresponse()
            text = response.read().decode()
        is_json = response.headers["Content-Type"] == "application/json"
        return response.status, strict_json(text) if is_json else text

    def predict(self, body):
        status, answer = self.ask("/predict", body)
        assert status == 200, answer
        return answer

    def until_health(self, **wanted):
        return self.until(lambda _: wanted.items() <= (h := self.ask("/health")[1]).items() and h)


def predicted(checkpoint, records, *options):
    lines = run("predict", checkpoint, write_lines("asked.jsonl", records), *options).lines
    return [without(line, "position") for line in lines]


def train(path, records, *options):
    run("replay --fresh --checkpoint", path, write_lines(f"{path}.jsonl", records), *options)


ANSWERS = "--threshold 0.3 --top 2"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """One server, and its checkpoint, for the tests that change neither."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("served"))
        path = Path("model.ckpt").resolve()
        # No record of training shows whether the day or the month comes first.
        train(path, [r for r in raw_records(1500) if r["when"] < "13"], OPTIONS)
        server = Server(path, ANSWERS)
    with server:
        yield server, path
        server.stop()


def test_it_answers_as_predict_and_load_do(served):
    server, path = served
    records = [record for record in raw_records(300, seed=1) if record["when"] < "13"]
    lines, model = predicted(path, records, ANSWERS), streamlearn.load(path)
    assert server.predict(records) == lines
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(server.predict, records)) == lines
    scores = [model.predict_proba_one(record)["fraud"] for record in records]
    shares = [{top["label"]: top["probability"] for top in line["top"]} for line in lines]
    assert [share.get("fraud", 0) for share in shares] == pytest.approx(scores, abs=1e-6)
    assert server.predict([]) == []


def test_the_votes_of_all_reasons_add_up_to_the_served_score():
    train("model.ckpt", raw_records(3000), OPTIONS)
    records, model = raw_records(40, seed=1), streamlearn.load("model.ckpt")
    with Server("model.ckpt --explain 1000") as server:
        answers = server.predict(records)
        assert server.ask("/predict", [records[0], {"amount": 1e200}, 7])[1]["index"] == 1
    assert answers == predicted("model.ckpt", records, "--explain 1000")
    assert [answer["reasons"] for answer in answers] == list(map(model.explain_one, records))
    for answer in answers:
        votes = sum(reason["vote"] for reason in answer["reasons"])
        assert 1 / (1 + math.exp(-votes)) == pytest.approx(answer["probability"], abs=1e-6)
    assert model.report()["serving"] == "curves"


def test_no_answer_depends_on_another_record(served):
    server, _ = served
    record = raw_records(1)[0] | {"when": "03/05/2024 10:00"}
    alone = server.predict(record)
    others = [record | {"when": "31/05/2024 10:00", "amount": "much"}] * 1200
    assert server.predict([*others, record])[-1] == alone == server.predict(record)


def test_a_bad_record_is_refused_with_its_cause_and_place(served):
    server, _ = served
    for body, cause, index in [
        (b"", "empty", None),
        (b"{bad", "not valid JSON", None),
        (b"7", "no object", None),
        (b'{"note": "\xff"}', "send UTF-8", None),
        (b'{"amount": 1e999}', "field 'amount'", None),
        (b'[{"amount": 1}, {"amount": NaN}, {"amount": Infinity}]', "field 'amount'", 2),
        (b"[{}, [1]]", "no object", 1),
        (b'[{"ref": [1]}]', "field 'ref'", 0),
        (b'[{"amount": 1}', "not a valid JSON array", None),
        (b"[" * 100_000, "not a valid JSON array", None),
    ]:
        status, answer = server.ask("/predict", body)
        assert (status, answer.get("index")) == (400, index) and cause in answer["error"]
    assert [server.ask(path)[0] for path in ("/predict", "/", "/health/")] == [405, 404, 404]


def test_a_bad_request_spoils_none_that_come_with_it(served):
    server, _ = served
    bodies = [[{"amount": 5}, {"amount": 1e200 if at % 3 else at}] for at in range(90)]
    one_by_one = [server.ask("/predict", body) for body in bodies]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda body: server.ask("/predict", body), bodies)) == one_by_one
    assert [status for status, _ in one_by_one] == [200, 400, 400] * 30


def test_bodies_have_a_limit_however_they_are_sent(served):
    server, _ = served
    full = b'{"plan": 1}'.ljust(MAX_BODY_BYTES)
    assert server.predict(full) == server.predict(iter([full[:5], full[5:]]))
    assert server.ask("/predict", iter([full, b" "]))[0] == 413
    assert server.ask("/predict", b"", **{"Content-Length": str(10**12)})[0] == 413
    assert len(server.predict([{}] * MAX_BODY_RECORDS)) == MAX_BODY_RECORDS
    assert server.ask("/predict", [{}] * (MAX_BODY_RECORDS + 1))[0] == 413


def test_without_a_token_a_foreign_host_header_is_refused(served):
    server, _ = served
    for host in "example.invalid", "localhost.example.invalid:80", "127.0.0.1@example.invalid":
        for path, body in ("/predict", {}), ("/health", None), ("/metrics", None):
            assert server.ask(path, body, Host=host)[0] == 403
    for host in "LOCALHOST:1", "127.0.0.1", "[::1]:8000":
        assert server.ask("/predict", {}, Host=host)[0] == 200


def test_the_metrics_count_requests_and_predictions(served):
    server, _ = served

    def figures():
        families = text_string_to_metric_families(server.ask("/metrics")[1])
        samples = (sample for family in families for sample in family.samples)
        return {
            (s.name.removeprefix("streamlearn_serve_"), *s.labels.values()): s.value
            for s in samples
        }

    server.ask("/predict", b"{")
    before = figures()
    server.predict([{}] * 3)
    server.ask("/predict", b"{")
    after = figures()
    names = ("predictions_total",), ("requests_total", "200"), ("requests_total", "400")
    assert [after[name] - before[name] for name in names] == [3, 1, 1]
    assert (after["current",], after["loads_total",]) == (1, 1)


def test_a_token_guards_all_but_the_status_and_reaches_no_log():
    train("model.ckpt", noisy_records(50))
    Path("token").write_text("open-sesame\n")
    with Server("model.ckpt --token-file token --log-level debug") as server:
        for given in "", "Bearer", "Bearer open", "Basic open-sesame", "Bearer open-sesamé":
            assert server.ask("/predict", {}, Authorization=given)[0] == 401
        assert server.ask("/metrics")[0] == 401
        assert server.ask("/health") == (200, {"status": "ok"})
        allowed = {"Authorization": "bearer open-sesame", "Host": "models.invalid"}
        assert server.ask("/predict", {}, **allowed)[0] == 200
        assert server.ask("/health", **allowed)[1]["records"] == 50
        outcome = server.stop(signal.SIGINT)
    assert "sesame" not in outcome.err + outcome.out


def test_wrong_calls_are_refused_before_serving(dead_address):
    assert "bearer token" in refused("serve model.ckpt --host 0.0.0.0", status=2)
    Path("token").write_text("\n")
    assert "not empty" in refused("serve model.ckpt --token-file token", status=2)
    assert "--bootstrap-server" in refused("serve --group g", status=2)
    assert dead_address in refused("serve --port 0 --group g --bootstrap-server", dead_address)
    assert "not both" in refused("serve model.ckpt --group g", status=2)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "free --port" in refused("serve model.ckpt --port", taken.getsockname()[1])
    train("own.ckpt", noisy_records(50), "--model own_models:bayes --drop town")
    assert "own_models:bayes as a pickle" in refused("serve own.ckpt --port 0")


def test_a_damaged_or_missing_file_leaves_the_last_good_model_serving():
    path, records = Path("model.ckpt"), noisy_records(20, seed=1)
    with Server(path) as server:
        assert server.ask("/health")[0] == server.ask("/predict", {})[0] == 503
        train(path, noisy_records(100))
        server.until_health(status="ok", records=100)
        good, lines = path.read_bytes(), predicted(path, records)
        path.write_bytes(good[:-9])
        server.until(lambda _: "checksum" in str(server.ask("/health")[1]["problem"]))
        assert server.predict(records) == lines
        path.unlink()
        server.until(lambda _: "No such file" in server.ask("/health")[1]["problem"])
        assert server.ask("/health")[1]["status"] == "stale" and server.predict(records) == lines
        train(path, [record | {"label": record["town"]} for record in noisy_records(200)])
        server.until_health(status="ok", records=200, problem=None)
        assert server.predict(records) == predicted(path, records) != lines
        assert "last good model" in server.stop().err


def loaders_of(server):
    tasks = Path(f"/proc/{server.pid}/task").glob("*/children")
    children = [int(pid) for task in tasks for pid in task.read_text().split()]
    return [pid for pid in children if b"spawn_main" in command_of(pid)]


def command_of(pid):
    """Empty once the process has ended."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    return b""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_loading_process_is_replaced_and_ends_with_the_server():
    train("model.ckpt", noisy_records(50))
    with Server("model.ckpt") as server:
        [loader] = loaders_of(server)
        os.kill(loader, signal.SIGKILL)
        train("model.ckpt", noisy_records(60))
        server.until_health(status="ok", records=60)
        [loader] = loaders_of(server)
    kafka.wait_until(lambda: not command_of(loader))


def test_it_follows_a_daemon_through_a_kill_of_either(broker, new_topic, start):
    topic, records = new_topic(), noisy_records(20, seed=9)
    consume = f"consume {on(broker, topic)} --checkpoint model.ckpt --checkpoint-seconds 0.2"

    def learns(server, total):
        kafka.produce(broker, topic, encoded(noisy_records(100, seed=total)))
        server.until_health(status="ok", records=total)
        assert server.predict(records) == predicted("model.ckpt", records)

    daemon = start(consume)
    with Server("model.ckpt") as server:
        learns(server, 100)
        daemon.kill()
        daemon.wait()
        start(consume)
        learns(server, 200)
    with Server("model.ckpt") as server:
        learns(server, 300)


def test_it_follows_a_group(broker, client):
    group, records = Group(broker, client), noisy_records(20, seed=9)
    with Server(group.inspect.removeprefix("inspect")) as server:
        assert "has no state of group" in server.ask("/health")[1]["problem"]
        for total in 400, 800:
            group.fill().to_the_end()
            server.until_health(status="ok", records=total)
            group.report("--save group.ckpt")
            assert server.predict(records) == (lines := predicted("group.ckpt", records))
        group.overwrite(b"1", b"damaged")
        assert "partition 1" in server.until_health(status="stale", records=800)["problem"]
        assert server.predict(records) == lines
        server.stop()
