"""OAUTHBEARER, on a real broker that ends each session when its token expires."""

import base64
import json
import shlex
import sys
import time
from pathlib import Path

import pytest

from scripts.kafka_broker import COMMON, MODULES, KafkaBroker, free_ports
from streamlearn.broker import cluster, tokens
from streamlearn.broker.settings import Connection
from streamlearn.broker.tokens import Tokens
from streamlearn.errors import StreamlearnError, WrongCall
from tests import kafka_support as kafka
from tests.broker.support import warnings_in
from tests.cli_support import encoded, noisy_records, own_folder, start

__all__ = ["own_folder", "start"]

LIFE_SECONDS = 6
HEADER = "eyJhbGciOiJub25lIn0"
"""How every unsigned JWT begins."""
MINT = f"""
import base64, json, time
claims = json.dumps({{"sub": "ada", "exp": time.time() + {LIFE_SECONDS}}}).encode()
print("{HEADER}." + base64.urlsafe_b64encode(claims).decode().rstrip("=") + ".")
"""


def jwt(life=LIFE_SECONDS):
    claims = json.dumps({"sub": "ada", "exp": time.time() + life}).encode()
    return f"{HEADER}.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}."


def save_token(text):
    Path("next").write_text(text)
    return Path("next").replace("token")


def python(code):
    return shlex.join([sys.executable, "-S", "-c", code])


@pytest.fixture
def oauth_broker(private_broker):
    plain, oauth, controller = (f"127.0.0.1:{port}" for port in free_ports(3))
    module = f"{MODULES}.oauthbearer.OAuthBearerLoginModule"
    protocols = COMMON["listener.security.protocol.map"]
    settings = {
        "controller.quorum.voters": f"1@{controller}",
        "listeners": f"PLAINTEXT://{plain},OAUTH://{oauth},CONTROLLER://{controller}",
        "listener.security.protocol.map": f"{protocols},OAUTH:SASL_PLAINTEXT",
        "listener.name.oauth.sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.oauth.oauthbearer.sasl.jaas.config": (
            f'{module} required unsecuredLoginStringClaim_sub="broker";'
        ),
        "connections.max.reauth.ms": 3_600_000,  # without it, a session outlives its token
    }
    broker = private_broker(KafkaBroker, settings=settings)
    broker.address, broker.oauth_address = plain, oauth
    return broker


def test_daemons_outlive_their_tokens_and_log_none(oauth_broker, clients, start, monkeypatch):
    broker, topic = oauth_broker, kafka.create_topic(oauth_broker)
    login = {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "OAUTHBEARER"}
    command = (
        f"consume --topic {topic} --bootstrap-server {broker.oauth_address} --log-level debug",
        "--security-protocol SASL_PLAINTEXT --sasl-mechanism OAUTHBEARER --every 100",
    )
    ways = {
        "file": ["--sasl-token-file", str(save_token(jwt())), "--sasl-extension", "pool=a"],
        "command": ["--sasl-token-command", python(MINT)],
    }
    daemons = {
        name: start(*command, ways[way], f"--client {client} --predictions-topic {name}", own)
        for client in clients
        for way in ways
        for name in [f"{client}-{way}"]
        for own in [f"--group {name}" if way == "file" else f"--checkpoint {name}"]
    }

    def renewing(condition):
        return lambda outcome=None: save_token(jwt()) and condition(outcome)

    def teach(total):
        kafka.produce(broker, topic, encoded(noisy_records(100)))
        for daemon in daemons.values():
            daemon.until(renewing(lambda so_far: f'"records":{total},' in so_far.out))

    teach(100)
    idle_until = time.monotonic() + 2 * LIFE_SECONDS
    kafka.wait_until(renewing(lambda _: time.monotonic() > idle_until), 0.2)
    teach(200)
    for name, daemon in daemons.items():
        save_token(jwt())
        outcome = daemon.stop()
        assert outcome.summary["records"] == len(kafka.read_all(broker, name)) == 200
        assert HEADER not in outcome.out + outcome.err
    assert "Failed authentication" not in broker.log.read_text()

    monkeypatch.setattr(cluster, "START_SECONDS", 0)
    for client in clients:
        stale = Connection(
            broker.oauth_address, client, sasl_token_file=save_token(jwt(-60)), **login
        )
        with pytest.raises(StreamlearnError, match="refused the token") as refusal:
            cluster.Cluster(stale, lambda: False)
        assert HEADER not in str(refusal.value)


def test_a_token_endpoints_answer_is_renewed_at_half_its_life(monkeypatch):
    monkeypatch.setattr(tokens, "SHORTEST_PAUSE_SECONDS", 0.01)
    save_token('{"access_token": "first", "expires_in": 0.1, "token_type": "Bearer"}')
    held = Tokens.from_command("cat token")
    assert held.current == "first"
    save_token("second\n")
    kafka.wait_until(lambda: held.current == "second")


def test_a_failed_renewal_keeps_the_token_warns_once_and_goes_on(monkeypatch, caplog):
    monkeypatch.setattr(tokens, "SHORTEST_PAUSE_SECONDS", 0.01)
    held = Tokens.from_file(save_token("first"))
    save_token("hush hush")
    kafka.wait_until(lambda: warnings_in(caplog))
    assert held.current == "first"
    save_token("second")
    kafka.wait_until(lambda: held.current == "second")
    assert len(warnings_in(caplog)) == 1
    assert "hush" not in caplog.text


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("./absent hush", "No such file"),
        ("sh -c 'echo hush; echo hush >&2; exit 3'", "status 3"),
        ("echo hush hush", "just the token"),
        ("true", "just the token"),
        ("sh -c 'echo hush; exec sleep 60'", "ran for 1 seconds"),
        ("echo 'hush", "a quote in it is open"),
    ],
)
def test_a_failing_command_is_not_repeated_nor_is_its_output(
    command, complaint, monkeypatch, capfd
):
    monkeypatch.setattr(tokens, "COMMAND_SECONDS", 1)
    with pytest.raises(StreamlearnError, match=complaint) as refusal:
        Tokens.from_command(command)
    assert "hush" not in str(refusal.value) + "".join(capfd.readouterr())


TOKEN = {"security_protocol": "SASL_SSL", "sasl_token_command": "echo hush"}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (TOKEN | {"security_protocol": "SSL"}, "SSL would ignore"),
        (TOKEN | {"security_protocol": "SASL_PLAINTEXT"}, "token unencrypted"),
        (TOKEN | {"sasl_token_file": Path("token")}, "needs either"),
        ({"security_protocol": "SASL_SSL", "sasl_mechanism": "OAUTHBEARER"}, "needs either"),
        (TOKEN | {"sasl_mechanism": "PLAIN"}, "one kind of login"),
        (TOKEN | {"sasl_username": "ada"}, "one kind of login"),
        (TOKEN | {"sasl_extension": ["auth=hush"]}, "KEY=VALUE"),
        ({"sasl_extension": ["pool=a"]}, "--sasl-extension needs"),
    ],
)
def test_settings_that_cannot_be_right_are_refused(options, complaint):
    with pytest.raises(WrongCall, match=complaint) as refusal:
        Connection("localhost:9092", **options)
    assert "hush" not in str(refusal.value)


def test_a_token_over_tls_needs_no_mechanism_and_is_not_shown():
    connection = Connection("localhost:9092", **TOKEN)
    assert (connection.mechanism, connection.tokens.current) == ("OAUTHBEARER", "hush")
    assert "hush" not in repr(connection)
