"""Reaching a registry: logins, certificates, outages and unknown ids."""

import logging
import random
import ssl
import subprocess
import sys
from types import SimpleNamespace

import pytest

from streamlearn.broker.client import Fetched
from streamlearn.errors import StreamlearnError, WrongCall
from streamlearn.registry import lookup
from streamlearn.registry.framing import WithRegistry
from streamlearn.registry.settings import Registry
from tests.kafka_support import wait_until
from tests.registry.support import NOISY, FakeRegistry, decoding, framed

RECORD = {"a": 1}


def message(schema_id):
    return framed(schema_id, b'{"a": 1}')


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(lookup, "RETRY_SECONDS", 0.01)


@pytest.mark.parametrize("login", ["ada:hu/sh@1", "ada:hu%2Fsh%401"])
def test_a_login_in_the_url_is_sent_and_never_shown(fake, login):
    fake.add(1, {}, "JSON")
    fake.login, url = "ada:hu/sh@1", fake.url.replace("//", f"//{login}@")
    record, cause = decoding(url)(message(1), message(2))
    assert record == RECORD
    assert fake.url in cause
    assert "hu" not in cause + repr(Registry.at(url))


@pytest.mark.parametrize(
    ("url", "settings", "complaint"),
    [
        ("ada:hush@localhost:8081", {}, "must be one URL"),
        ("file:///hush", {}, "must be one URL"),
        ("http://localhost/?token=hush", {}, "must be one URL"),
        ("http://ada:hush", {}, "must be one URL"),
        ("http://localhost:70000", {}, "must be one URL"),
        ("http://hush@localhost", {}, "needs both"),
        ("http://localhost", {"password": "hush"}, "needs both"),
        ("http://ada:hush@localhost", {"cafile": __file__}, "encrypts nothing"),
        ("https://localhost", {"cafile": "missing.pem"}, "--schema-registry-cafile missing.pem"),
        ("https://localhost", {"key_password": "hush"}, "without --schema-registry-certfile"),
    ],
)
def test_settings_that_cannot_be_right_are_refused(url, settings, complaint):
    with pytest.raises(WrongCall, match=complaint) as refusal:
        Registry.at(url, **settings)
    assert "hush" not in str(refusal.value)


def test_a_wrong_login_is_an_error_without_the_password(fake):
    fake.login = "ada:right"
    with pytest.raises(StreamlearnError, match="wants a login"):
        decoding(fake.url)(message(1))
    with pytest.raises(StreamlearnError, match="refuses the login of 'ada'") as refusal:
        decoding(fake.url, username="ada", password="hush")(message(1))
    assert "hush" not in str(refusal.value)


def test_no_redirect_is_followed(fake):
    with FakeRegistry() as elsewhere:
        fake.fault, fake.location = (307, b""), f"{elsewhere.url}/schemas/ids/1"
        with pytest.raises(StreamlearnError, match="redirects"):
            decoding(fake.url, username="ada", password="hush")(message(1))
        assert elsewhere.asked == []


@pytest.mark.parametrize("fault", [(404, b"<html>"), (404, {"error_code": 404}), (200, b"<html>")])
def test_a_wrong_url_is_not_taken_for_an_unknown_schema(fake, fault):
    fake.fault = fault
    with pytest.raises(StreamlearnError, match="does not answer as a schema registry"):
        decoding(fake.url)(message(1))


def test_tls_with_a_client_certificate(fake):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=registry"
    files = "-addext subjectAltName=IP:127.0.0.1 -passout pass:hush -keyout key -out certificate"
    subprocess.run(["openssl", *request.split(), *files.split()], check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile="certificate")
    tls.load_cert_chain("certificate", "key", "hush")
    tls.verify_mode = ssl.CERT_REQUIRED
    own = {"certfile": "certificate", "keyfile": "key", "key_password": "hush"}
    with FakeRegistry(tls) as secure:
        secure.add(1, {}, "JSON")
        assert decoding(secure.url, cafile="certificate", **own)(message(1)) == [RECORD]
        with pytest.raises(StreamlearnError, match="certificate that is not trusted"):
            decoding(secure.url, **own)(message(1))
        with pytest.raises(StreamlearnError, match="--schema-registry-certfile"):
            decoding(secure.url, cafile="certificate")(message(1))
    with pytest.raises(StreamlearnError, match="speaks https"):
        decoding(fake.url.replace("http", "https"))(message(1))


@pytest.mark.parametrize("status", [503, 429, 401, 404, 302])
def test_any_failure_of_a_registry_that_has_answered_is_waited_out(fake, status, caplog):
    caplog.set_level(logging.INFO, "streamlearn")
    for schema_id in (1, 2):
        fake.add(schema_id, {}, "JSON")
    as_json = WithRegistry(Registry.at(fake.url))

    def offer(schema_id):
        return as_json([Fetched(0, [0], [message(schema_id)])], False)

    wait_until(lambda: offer(1))
    fake.fault = status, b"<html>"
    while len(fake.asked) < 4:
        assert offer(2) is None
    assert offer(1)
    fake.fault = None
    assert wait_until(lambda: offer(2))[0].values == [b'{"a": 1}']
    ours = [record for record in caplog.records if record.name.startswith("streamlearn")]
    assert [record.levelname for record in ours] == ["WARNING", "INFO"]


def test_an_unknown_id_is_asked_for_once_a_batch_and_read_as_soon_as_it_exists(fake):
    decode = decoding(fake.url)
    assert all("schema 7 is not in" in cause for cause in decode(*[message(7)] * 1000))
    fake.add(7, {}, "JSON")
    assert decode(message(7)) == decode(message(7)) == [RECORD]
    assert len(fake.asked) == 2


def test_a_missing_reference_is_named(fake):
    fake.add(1, NOISY, references=["Home"])
    assert "'Home' is missing" in decoding(fake.url)(message(1))[0]


def test_a_flood_of_unknown_ids_takes_few_requests_and_spares_a_new_schema(fake):
    fake.add(100_001, {}, "JSON")
    flood = list(map(message, random.Random(0).sample(range(200_000, 2**31), 10_000)))
    *causes, record = decoding(fake.url)(*flood, message(100_001))
    assert record == RECORD
    assert all(isinstance(cause, str) for cause in causes)
    assert len(fake.asked) == 1 + lookup.MAX_MISSES


def test_unknown_ids_are_asked_for_at_a_bounded_rate(fake, monkeypatch):
    pauses = []
    monkeypatch.setattr(lookup, "time", SimpleNamespace(monotonic=lambda: 0, sleep=pauses.append))
    decode = decoding(fake.url)
    for _ in range(10):
        decode(*map(message, range(lookup.MAX_MISSES)))
    assert pauses[lookup.MISSES_AT_ONCE - 1] == 0
    slowed = len(fake.asked) - 1 - lookup.MISSES_AT_ONCE
    assert pauses[-1] == pytest.approx(slowed / lookup.MISSES_A_SECOND)


def test_only_the_schemas_in_use_are_kept(fake, monkeypatch):
    monkeypatch.setattr(lookup, "MAX_SCHEMAS", 2)
    for schema_id in (1, 2, 3):
        fake.add(schema_id, {}, "JSON")
    decode = decoding(fake.url)
    assert decode(*map(message, (1, 2, 3))) == [RECORD] * 3
    for schema_id in (2, 1, 2, 3):
        assert decode(message(schema_id)) == [RECORD]
    assert [int(path[-1]) for path in fake.asked] == [1, 2, 3, 1, 3]


def test_a_missing_extra_is_named_and_rejects_nothing(fake, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastavro", None)
    monkeypatch.delitem(sys.modules, "streamlearn.registry.avro", raising=False)
    fake.add(1, NOISY)
    with pytest.raises(StreamlearnError, match=r"streamlearn\[avro\]"):
        decoding(fake.url)(message(1))
