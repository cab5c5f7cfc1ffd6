"""Run real Apache Kafka on loopback, with Java and Maven but no Docker.

    python -m scripts.kafka_broker --port 9092
    python -m scripts.kafka_broker --cluster

prints the brokers' addresses once they are ready, and stops them on Ctrl-C. Data is temporary.
"""

import argparse
import base64
import contextlib
import signal
import sys
import uuid
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from scripts.kafka_node import (
    HOST,
    KAFKA_VERSION,
    BrokerUnavailable,
    KafkaNode,
    free_ports,
    require,
    run,
)

__all__ = ["KAFKA_VERSION", "BrokerUnavailable", "KafkaBroker", "KafkaCluster", "free_ports"]

USERNAME, LIMITED_USERNAME, PASSWORD = "learner", "limited", "loopback-only-password"
LOGINS = [(USERNAME, PASSWORD), (LIMITED_USERNAME, PASSWORD)]
MODULES = "org.apache.kafka.common.security"
SCRAM = f"{MODULES}.scram.ScramLoginModule required;"
COMMON = {
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": (
        "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,LIMITED:SASL_PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL"
    ),
    "listener.name.limited.sasl.enabled.mechanisms": "SCRAM-SHA-256",
    "listener.name.limited.scram-sha-256.sasl.jaas.config": SCRAM,
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": 0,
    "broker.heartbeat.interval.ms": 500,
}
RIGHTS = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": f"User:ANONYMOUS;User:{USERNAME};User:CN=streamlearn-test-broker",
}


def new_cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


class KafkaBroker(KafkaNode):
    """One broker that is its own controller. `settings` override its properties.

    `secure` adds three listeners. `secure_address` (SASL_SSL) presents `certificate`, and accepts
    `USERNAME` and `PASSWORD` by PLAIN and both SCRAMs. `mutual_tls_address` (SSL) asks its clients
    for that same `certificate` and its `key`. At `limited_address` (SASL_PLAINTEXT, SCRAM-SHA-256)
    `LIMITED_USERNAME` has only the rights that ACLs give.
    """

    USERNAME, PASSWORD = USERNAME, PASSWORD

    def __init__(
        self,
        port: int | None = None,
        *,
        settings: Mapping[str, object] | None = None,
        secure: bool = False,
    ) -> None:
        super().__init__(new_cluster_id(), LOGINS if secure else ())
        plain, controller, sasl, mutual, limited = (f"{HOST}:{free}" for free in free_ports(5))
        self.address = f"{HOST}:{port}" if port else plain
        self.secure_address, self.mutual_tls_address, self.limited_address = sasl, mutual, limited
        self.certificate = self.folder / "certificate.pem"
        self.key = self.folder / "key.pem"
        listeners = f"PLAINTEXT://{self.address},CONTROLLER://{controller}"
        self.properties |= COMMON | {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "listeners": listeners,
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            # A killed broker cannot register again until its old session has run out.
            "broker.session.timeout.ms": 3000,
        }
        if secure:
            listeners += f",SASL_SSL://{sasl},SSL://{mutual},LIMITED://{limited}"
            self.properties |= RIGHTS | self._tls_properties() | {"listeners": listeners}
        self.properties |= settings or {}

    def _tls_properties(self) -> dict[str, object]:
        require("openssl", "OpenSSL, which makes the broker's certificate")
        request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=streamlearn-test-broker"
        files = ["-keyout", str(self.key), "-out", str(self.certificate)]
        names = ["-addext", f"subjectAltName=IP:{HOST}"]
        run("openssl", *request.split(), *names, *files, cwd=self.folder)
        (self.folder / "broker.pem").write_text(self.key.read_text() + self.certificate.read_text())
        plain = f'{MODULES}.plain.PlainLoginModule required user_{USERNAME}="{PASSWORD}";'
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": "broker.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificate.name,
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": plain,
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": SCRAM,
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": SCRAM,
        }


class KafkaCluster:
    """A controller and three `brokers`, by id from 1, with rights. Use it in a `with` block.

    Anyone may do anything at `address`; `limited_address` is as in `KafkaBroker`. A write needs two
    replicas in sync, and a topic created without a count of replicas gets one.
    """

    def __init__(self, settings: Mapping[str, object] | None = None) -> None:
        cluster_id, (voter, *free) = new_cluster_id(), (f"{HOST}:{p}" for p in free_ports(7))
        self.controller = KafkaNode(cluster_id, LOGINS)
        self.brokers = {number: KafkaNode(cluster_id) for number in (1, 2, 3)}
        self._plain = dict(zip(self.brokers, free[:3], strict=True))
        self.limited_addresses = dict(zip(self.brokers, free[3:], strict=True))
        self.limited_address = ",".join(self.limited_addresses.values())
        shared = {
            **COMMON,
            **RIGHTS,
            "controller.quorum.voters": f"9@{voter}",
            "min.insync.replicas": 2,
            "offsets.topic.num.partitions": 3,
            **(settings or {}),
        }
        own = {"process.roles": "controller", "node.id": 9, "listeners": f"CONTROLLER://{voter}"}
        self.controller.properties |= shared | own
        for n, broker in self.brokers.items():
            listeners = f"PLAINTEXT://{self._plain[n]},LIMITED://{self.limited_addresses[n]}"
            own = {"process.roles": "broker", "node.id": n, "listeners": listeners}
            broker.properties |= shared | own

    @property
    def address(self) -> str:
        """Of the brokers that are serving now."""
        return ",".join(self._plain[n] for n, broker in self.brokers.items() if broker.serving)

    def start(self, *numbers: int) -> None:
        """Start these brokers at once."""
        with ThreadPoolExecutor() as pool:
            list(pool.map(KafkaNode.start, [self.brokers[number] for number in numbers]))

    def wait(self) -> None:
        self.controller.wait()

    def __enter__(self) -> Self:
        try:
            self.controller.start()
            self.start(*self.brokers)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for node in (*self.brokers.values(), self.controller):
            node.close()


def main() -> None:
    parser = argparse.ArgumentParser(description="Run real Apache Kafka on loopback.")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--port", type=int, help="the port to listen on (default: a free one)")
    either.add_argument("--cluster", action="store_true", help="three brokers, with rights")
    asked = parser.parse_args()
    for stop in (signal.SIGINT, signal.SIGTERM):  # A shell starts background jobs deaf to SIGINT.
        signal.signal(stop, signal.default_int_handler)
    try:
        with (
            contextlib.suppress(KeyboardInterrupt),
            KafkaCluster() if asked.cluster else KafkaBroker(asked.port) as kafka,
        ):
            print(kafka.address, flush=True)
            if asked.cluster:
                print(f"With ACLs, as {LIMITED_USERNAME}: {kafka.limited_address}", flush=True)
            kafka.wait()
            sys.exit("Kafka has stopped.")
    except BrokerUnavailable as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
