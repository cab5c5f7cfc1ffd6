import logging
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from streamlearn.broker.cluster import Cluster
from streamlearn.broker.publisher import publish
from streamlearn.broker.settings import PASSWORD_MECHANISMS, Connection
from streamlearn.errors import StreamlearnError, WrongCall
from tests.broker.support import drain, never, numbered, reading, values_of
from tests.cli_support import own_folder, start
from tests.kafka_support import PATIENCE_SECONDS

__all__ = ["own_folder", "start"]


@pytest.fixture
def login(broker, client):
    return Connection(
        broker.secure_address,
        client,
        security_protocol="SASL_SSL",
        sasl_username=broker.USERNAME,
        sasl_password=broker.PASSWORD,
        ssl_cafile=str(broker.certificate),
    )


def round_trip(connection, topic):
    with closing(Cluster(connection, never)) as cluster:
        publish(cluster, topic, [numbered(5)])
        with reading(cluster, topic, until_end=True) as source:
            return values_of(drain(source))


@pytest.mark.parametrize("mechanism", PASSWORD_MECHANISMS)
def test_each_login_works_and_leaks_nothing(login, mechanism, new_topic, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    assert round_trip(replace(login, sasl_mechanism=mechanism), new_topic()) == numbered(5)
    assert login.sasl_password not in caplog.text + "".join(capfd.readouterr())


def test_a_client_certificate_with_an_encrypted_key(broker, client, new_topic, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    key = tmp_path / "key.pem"
    encrypt = ["openssl", "pkey", "-aes256", "-passout", "pass:open-sesame"]
    subprocess.run([*encrypt, "-in", broker.key, "-out", key], check=True)
    connection = Connection(
        broker.mutual_tls_address,
        client,
        security_protocol="SSL",
        ssl_cafile=str(broker.certificate),
        ssl_certfile=str(broker.certificate),
        ssl_keyfile=str(key),
        ssl_password="open-sesame",
    )
    assert round_trip(connection, new_topic()) == numbered(5)
    assert "open-sesame" not in caplog.text
    with pytest.raises(WrongCall, match="the key's password"):
        replace(connection, ssl_password=None)


def test_each_failure_to_connect_is_told_apart(broker, login, dead_address, monkeypatch, caplog):
    monkeypatch.setattr("streamlearn.broker.cluster.START_SECONDS", 1.0)
    caplog.set_level(logging.DEBUG)
    wrong = replace(login, sasl_password="not-the-password")
    no_certificate = Connection(
        broker.mutual_tls_address, login.client, "SSL", ssl_cafile=login.ssl_cafile
    )
    expected = {
        Connection(dead_address, login.client): f"Cannot reach Kafka at {dead_address}",
        replace(login, bootstrap_server=dead_address): "Cannot reach Kafka",
        wrong: "refused the login of 'learner' by PLAIN",
        replace(wrong, sasl_mechanism="SCRAM-SHA-512"): "refused the login",
        replace(login, ssl_cafile=None): "is not trusted",
        replace(login, bootstrap_server=broker.address): "TLS handshake",
        Connection(broker.secure_address, login.client): "it may want TLS",
        Connection(broker.limited_address, login.client): "it may want a login",
        no_certificate: "a client certificate",
    }
    with ThreadPoolExecutor(len(expected)) as pool:
        attempts = {words: pool.submit(Cluster, tried, never) for tried, words in expected.items()}
    for words, attempt in attempts.items():
        error = attempt.exception()
        assert isinstance(error, StreamlearnError)
        assert words in str(error) and "\n" not in str(error)
        assert wrong.sasl_password not in str(error) + caplog.text


@pytest.fixture
def silent():
    """A server that takes connections and never answers, as a frozen broker does."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


def address_of(server):
    return f"127.0.0.1:{server.getsockname()[1]}"


def test_one_live_bootstrap_server_is_enough(broker, client, dead_address, silent, new_topic):
    servers = f"{dead_address},{address_of(silent)},{broker.address}"
    assert round_trip(Connection(servers, client), new_topic()) == numbered(5)


def test_a_frozen_server_is_not_said_to_refuse_the_login(login, silent, monkeypatch):
    monkeypatch.setattr("streamlearn.broker.cluster.START_SECONDS", 0)
    monkeypatch.setattr("streamlearn.broker.probe.REQUEST_SECONDS", 0.2)
    with pytest.raises(StreamlearnError, match=r"does not answer\. Check that it is healthy"):
        Cluster(replace(login, bootstrap_server=address_of(silent)), never)


@pytest.mark.parametrize("command", ["consume", "consume --group g", "publish -"])
def test_a_signal_ends_the_first_connection(silent, start, command):
    """With 0: the connection's own time-out would end the command with 1."""
    process = start(command, "--topic t --bootstrap-server", address_of(silent))
    silent.settimeout(PATIENCE_SECONDS)
    with silent.accept()[0]:
        assert process.stop().out == ""


def test_a_missing_second_client_is_named_with_its_extra(dead_address, monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    monkeypatch.delitem(sys.modules, "streamlearn.broker.confluent_client", raising=False)
    with pytest.raises(StreamlearnError, match=r"streamlearn\[confluent\]"):
        Cluster(Connection(dead_address, "confluent"), never)


def test_no_client_library_is_loaded_before_it_is_used():
    check = (
        "import sys, streamlearn.broker.settings; assert 'numpy' not in sys.modules;"
        "from streamlearn.broker import publisher, sinks, source;"
        "print(sorted({'kafka', 'confluent_kafka'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "[]\n"
