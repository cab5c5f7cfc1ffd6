import pytest

from streamlearn.broker.settings import Connection, check_topic_name
from streamlearn.errors import WrongCall

LOGIN = {"sasl_username": "ada", "sasl_password": "hush-hush"}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"client": "librdkafka"}, "--client must be one of kafka-python, confluent"),
        ({"security_protocol": "sasl_ssl", **LOGIN}, "--security-protocol must be one of"),
        (LOGIN, "PLAINTEXT would ignore"),
        ({"security_protocol": "SSL", "sasl_password": "hush-hush"}, "SSL would ignore"),
        ({"security_protocol": "SASL_PLAINTEXT", **LOGIN}, "password unencrypted"),
        ({"security_protocol": "SASL_SSL", "sasl_username": "ada"}, "and a SASL password"),
        ({"security_protocol": "SASL_SSL", "sasl_mechanism": "GSSAPI", **LOGIN}, "must be one of"),
        ({"ssl_cafile": __file__}, "encrypts nothing"),
        ({"security_protocol": "SSL", "ssl_password": "hush-hush"}, "without --ssl-certfile"),
        ({"security_protocol": "SSL", "ssl_cafile": "missing.pem"}, "--ssl-cafile missing.pem"),
        ({"security_protocol": "SSL", "ssl_certfile": __file__}, "key cannot be loaded"),
    ],
)
def test_settings_that_cannot_be_right_are_refused(options, complaint):
    with pytest.raises(WrongCall, match=complaint) as refusal:
        Connection("localhost:9092", **options)
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize("server", ["", "host", "host:0", "host:70000", "a:1,", "ada:hush@host:1"])
def test_a_malformed_address_is_refused_without_being_repeated(server):
    with pytest.raises(WrongCall, match="HOST:PORT") as refusal:
        Connection(server)
    assert "hush" not in str(refusal.value)


def test_several_addresses_may_be_given():
    assert Connection("kafka_1:9092, [::1]:9093").servers == ["kafka_1:9092", "[::1]:9093"]


def test_a_login_over_tls_is_plain_by_default_and_its_password_is_not_shown():
    connection = Connection("localhost:9092", security_protocol="SASL_SSL", **LOGIN)
    assert connection.mechanism == "PLAIN"
    assert "hush" not in repr(connection)


@pytest.mark.parametrize("name", ["", ".", "..", "two words", "é", "x" * 250])
def test_names_that_kafka_forbids_are_refused(name):
    with pytest.raises(WrongCall, match="cannot name a topic"):
        check_topic_name(name)
