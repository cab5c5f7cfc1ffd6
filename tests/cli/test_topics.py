"""`publish` and `consume` on a real broker."""

import random
import socket
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from streamlearn.broker import cluster
from tests import kafka_support as kafka
from tests.cli_support import (
    encoded,
    learned,
    lines_of,
    noisy_records,
    on,
    refused,
    run,
    saved_report,
    strict_json,
    without,
    write_lines,
)


@pytest.fixture
def topic(broker, new_topic):
    name = new_topic()
    kafka.produce(broker, name, encoded(noisy_records(20)))
    return name


def test_a_file_gives_the_same_events_replayed_or_consumed(broker, client):
    rows = [",".join(map(str, record.values())) for record in noisy_records(3000)]
    Path("data.csv").write_text("\n".join(["a,b,town,label", *rows]))
    topic = kafka.unique()
    assert "Published 3,000" in run("publish data.csv", on(broker, topic, client)).err
    replayed = run("replay data.csv --predictions replayed")
    consumed = run("consume", on(broker, topic, client), "--until-end --predictions consumed")
    assert f"streamlearn-{topic}.ckpt" in consumed.err

    def as_record(position):
        return {"record": position["offset"] + 1}

    events = [without(event, "seconds") for event in consumed.lines]
    for event in events:
        for field in ("witness", "suspects"):
            if event.get(field):
                event[field] = list(map(as_record, event[field]))
    assert events == [without(event, "seconds") for event in replayed.lines]
    assert consumed.summary["state"] == "cycling"
    lines = [line | {"position": as_record(line["position"])} for line in lines_of("consumed")]
    assert lines == lines_of("replayed")


def test_a_backlog_keyed_by_regions_of_unequal_noise_is_learned_as_its_replay(
    broker, client, new_topic
):
    rng, topic, records = random.Random(0), new_topic(4, {"retention.ms": "-1"}), []
    for n in range(24_000):
        a, flipped = round(rng.gauss(0, 1), 3), rng.random() < (0, 0, 0.05, 0.2)[n % 4]
        records.append({"a": a, "label": (a > 0) != flipped})
    for region in range(4):
        values, stamps = encoded(records[region::4]), range(region + 1, len(records) + 1, 4)
        kafka.produce(broker, topic, values, partition=region, timestamps=stamps)
    replayed = run("replay", write_lines("d.jsonl", records))
    consumed = run("consume --until-end", on(broker, topic, client))
    assert consumed.events("drift") == replayed.events("drift") == []
    for field in ("records", "updates", "rolling_accuracy"):
        assert consumed.summary[field] == replayed.summary[field]


def test_publish_keeps_its_pace_and_names_bad_records(broker, new_topic):
    Path("d.csv").write_bytes("a,town\n1,Åre\n2,x,spare\n3,y\n4,z\n".encode("cp1252"))
    topic, stopped = new_topic(), new_topic()
    run("publish d.csv --encoding cp1252 --rate 4 --rejects r", on(broker, topic))
    messages = kafka.read_all(broker, topic)
    assert [strict_json(m.value)["town"] for m in messages] == ["Åre", "y", "z"]
    assert messages[2].timestamp - messages[0].timestamp >= 50
    assert [line["position"] for line in lines_of("r")] == [{"record": 2}]
    assert "record 2" in refused("publish d.csv --encoding cp1252 --strict", on(broker, stopped))
    assert len(kafka.read_all(broker, stopped)) == 1
    Path("empty").touch()
    assert "Nothing was published" in refused("publish empty", on(broker, topic))


def test_output_topics_get_predictions_events_and_dead_letters(broker, client, new_topic):
    good = encoded(noisy_records(2))
    values, topic = [b"{bad", good[0], None, b"", good[1], b"\xff"], new_topic()
    kafka.produce(broker, topic, values, keys=[b"%d" % n for n in range(6)])
    outputs = (
        f"--predictions-topic {topic}-p --events-topic {topic}-e --dead-letter-topic {topic}-d"
    )
    outcome = run("consume --until-end --every 1", on(broker, topic, client), outputs)
    assert (outcome.summary["records"], outcome.summary["rejected"]) == (2, 4)
    assert "partition 0, offset 0: it is not valid JSON" in outcome.err
    assert "partition 0, offset 2" in outcome.err
    predictions, events, dead = (kafka.read_all(broker, f"{topic}-{end}") for end in "ped")
    positions = [(m.key, strict_json(m.value)["position"]["offset"]) for m in predictions]
    assert positions == [(b"1", 1), (b"4", 4)]
    assert [strict_json(m.value) for m in events] == outcome.lines
    assert [m.value for m in dead] == [b"{bad", b"", b"", b"\xff"]
    assert [dict(m.headers)["streamlearn.offset"] for m in dead] == [b"0", b"2", b"3", b"5"]


def test_a_prediction_carries_its_records_headers_if_they_fit(broker, client, new_topic):
    topic, answers = new_topic(2), new_topic(config={"max.message.bytes": "5000"})
    sent = [[("trace", b"\xff1"), ("trace", b"2")], [], [("big", bytes(9000))], [("a", b"b")]]
    writer = kafka.producer(broker)
    for n, value in enumerate([b"{bad", *encoded(noisy_records(4))]):
        writer.send(topic, value, b"%d" % n, sent[n - 1], partition=n % 2).get()
    writer.close()
    run("consume --until-end", on(broker, topic, client), "--predictions-topic", answers)
    received = {message.key: message.headers for message in kafka.read_all(broker, answers)}
    assert received == {b"1": sent[0], b"2": [], b"3": [], b"4": sent[3]}


def test_a_topic_of_bad_messages_fails_after_its_dead_letters_are_sent(broker, new_topic):
    topic = new_topic()
    kafka.produce(broker, topic, [b"a,b"] * 3)
    error = refused("consume --until-end", on(broker, topic), f"--dead-letter-topic {topic}-d")
    assert "all 3 records were rejected" in error
    assert len(kafka.read_all(broker, f"{topic}-d")) == 3


def test_a_missing_topic_and_an_unreachable_broker(broker, dead_address, monkeypatch):
    assert "has no topic 'absent'" in refused("consume", on(broker, "absent"))
    assert "cannot name a topic" in refused("consume", on(broker, "../up"), status=2)
    monkeypatch.setattr(cluster, "START_SECONDS", 0.3)
    for command in ("consume", f"publish {write_lines('d.jsonl', noisy_records(1))}"):
        assert dead_address in refused(command, "--topic t --bootstrap-server", dead_address)
    assert not list(Path().glob("*.ckpt"))


def test_a_checkpoint_from_one_client_resumes_on_the_other(broker, clients, topic):
    for seed, client in enumerate([*clients, clients[0]]):
        kafka.produce(broker, topic, encoded(noisy_records(300, seed)))
        run("consume --until-end --checkpoint m", on(broker, topic, client))
    assert (
        run("consume --until-end --checkpoint whole", on(broker, topic)).summary["records"] == 920
    )
    assert learned("m") == learned("whole")


def test_a_lost_checkpoint_is_noticed(broker, topic):
    consume = f"consume --until-end --checkpoint m {on(broker, topic)}"
    run(consume)

    def groups():
        with kafka.admin(broker) as admin:
            return [g["group_id"] for g in admin.list_groups() if topic in g["group_id"]]

    (group,) = kafka.wait_until(groups)
    assert kafka.committed(broker, group) == {0: 20}
    Path("m").unlink()
    error = refused(consume)
    assert "checkpoint is missing" in error and "--fresh" in error
    assert run(consume, "--fresh").summary["records"] == 20


def recreate(broker, topic):
    kafka.delete_topic(broker, topic)
    kafka.create_topic(broker, name=topic)
    kafka.produce(broker, topic, encoded(noisy_records(30)))


def expire(broker, topic):
    kafka.produce(broker, topic, encoded(noisy_records(35)))
    kafka.delete_records(broker, topic, before=25)


@pytest.mark.parametrize(("mishap", "complaint"), [(recreate, "recreated"), (expire, "20 to 24")])
def test_a_position_that_is_gone_is_refused_with_two_ways_on(broker, topic, mishap, complaint):
    consume = f"consume --until-end {on(broker, topic)}"
    run(consume, "--checkpoint m")
    mishap(broker, topic)
    error = refused(consume, "--checkpoint m")
    assert complaint in error and "--init-from" in error and "--fresh" in error
    assert saved_report("m")["records"] == 20
    carried = run(consume, "--init-from m --checkpoint next").summary
    fresh = run(consume, "--checkpoint m --fresh").summary
    assert carried["records"] == fresh["records"] == 30
    assert run("inspect next").lines[0]["weights"] != run("inspect m").lines[0]["weights"]


def test_a_files_checkpoint_and_a_topics_are_told_apart(broker, topic):
    run("replay", write_lines("d.jsonl", noisy_records(5)), "--checkpoint file")
    assert "learned from a file" in refused("consume --checkpoint file", on(broker, topic))
    run("consume --until-end --init-from file --checkpoint m", on(broker, topic))
    assert "not the input" in refused("replay d.jsonl --checkpoint m")


def test_an_idle_daemon_reports_holds_its_checkpoint_and_stops_on_sigterm(broker, topic, start):
    variables = {"STREAMLEARN_TOPIC": topic, "STREAMLEARN_BOOTSTRAP_SERVER": broker.address}
    daemon = start(
        "consume --start latest --checkpoint m --checkpoint-seconds 999", on(broker, topic)
    )
    daemon.until(lambda _: Path("m").exists())
    assert "Another process" in run("consume --checkpoint m", env=variables, status=1).err
    kafka.produce(broker, topic, encoded(noisy_records(7)))
    daemon.until(lambda outcome: outcome.events("report"))
    assert saved_report("m")["records"] == 0
    assert daemon.stop().summary["records"] == saved_report("m")["records"] == 7


def test_a_login_over_tls_learns_and_shows_no_secret(broker, client, topic, start, monkeypatch):
    login = (
        f"--topic {topic} --bootstrap-server {broker.secure_address} --client {client} "
        f"--security-protocol sasl_ssl --ssl-cafile {broker.certificate} --log-level debug "
        f"--sasl-username {broker.USERNAME}"
    )
    Path("password").write_text(broker.PASSWORD + "\n")
    write_lines("d.jsonl", noisy_records(5))
    published = run(
        "publish d.jsonl --sasl-password-file password --sasl-mechanism SCRAM-SHA-512", login
    )
    monkeypatch.setenv("STREAMLEARN_SASL_PASSWORD", broker.PASSWORD)
    consumed = start(f"consume --until-end --checkpoint m --events-topic {topic}-e", login).finish()
    assert consumed.summary["records"] == 25
    said = published.err + consumed.err + consumed.out
    assert broker.PASSWORD.encode() not in said.encode() + Path("m").read_bytes()


def test_a_client_certificate_and_unreadable_passwords(broker, topic):
    consume = (
        f"consume --until-end --topic {topic} --bootstrap-server {broker.mutual_tls_address} "
        f"--security-protocol SSL --ssl-cafile {broker.certificate} "
        f"--ssl-certfile {broker.certificate} --ssl-keyfile {broker.key}"
    )
    assert run(consume).summary["records"] == 20
    assert "password file absent" in refused(consume, "--ssl-password-file absent", status=2)


def page(port, path):
    no_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with no_proxy.open(f"http://127.0.0.1:{port}/{path}") as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def test_health_fails_while_the_broker_is_down_and_outputs_wait(private_broker, start):
    broker = private_broker()
    topic = kafka.create_topic(broker)
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        port = reserved.getsockname()[1]
        assert "--metrics-port" in refused("consume", on(broker, topic), f"--metrics-port {port}")
    options = f"--metrics-port {port} --metrics-host 127.0.0.1 --checkpoint-seconds 0"
    daemon = start(
        "consume --checkpoint m --every 1", on(broker, topic), options, f"--events-topic {topic}-e"
    )
    daemon.until_it_says("Saving checkpoints")
    assert page(port, "health")[0] == 200
    kafka.produce(broker, topic, encoded(noisy_records(3000)))
    daemon.until(lambda outcome: outcome.out)
    broker.kill()
    daemon.until_it_says("is unreachable")
    assert page(port, "health") == (503, "the broker is unreachable\n")
    broker.start()
    daemon.until(lambda _: "streamlearn_records_total 3000.0" in page(port, "metrics")[1])
    daemon.until(lambda _: page(port, "health")[0] == 200)
    daemon.until(lambda _: "streamlearn_lag_messages 0.0" in page(port, "metrics")[1])
    assert daemon.stop().summary["records"] == 3000
