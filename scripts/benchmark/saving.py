"""How long predictions take while a daemon saves a large model, at its default settings.

python -m scripts.benchmark.saving --megabytes 200
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from confluent_kafka import Consumer, Producer, TopicPartition

from scripts.kafka_broker import KafkaBroker

STREAMLEARN = [sys.executable, "-m", "streamlearn"]
LABELS, RATE = 40, 200
WORDS_A_MEGABYTE = 400


def record(rng: random.Random, words: int) -> bytes:
    text = " ".join(f"w{rng.randrange(words)}" for _ in range(12))
    return json.dumps({"text": text, "label": f"c{rng.randrange(LABELS)}"}).encode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=200, help="about the checkpoint's size")
    parser.add_argument("--seconds", type=int, default=120)
    options, rng = parser.parse_args(), random.Random(0)
    words = options.megabytes * WORDS_A_MEGABYTE
    with tempfile.TemporaryDirectory() as folder, KafkaBroker() as broker:
        data, seed, saved = (Path(folder) / name for name in ("data.jsonl", "seed", "saved"))
        data.write_bytes(b"\n".join(record(rng, words) for _ in range(words // 2)))
        quiet = {"stdout": subprocess.DEVNULL, "check": True}
        subprocess.run(
            [*STREAMLEARN, "replay", data, "--text=text", f"--checkpoint={seed}"], **quiet
        )
        topic = ["--topic=records", f"--bootstrap-server={broker.address}"]
        subprocess.run([*STREAMLEARN, "publish", "-", *topic], input=record(rng, words), **quiet)
        consume = [*STREAMLEARN, "consume", *topic, "--text=text", "--predictions-topic=answers"]
        paths = [f"--init-from={seed}", f"--checkpoint={saved}"]
        with subprocess.Popen([*consume, *paths], stdout=subprocess.DEVNULL) as daemon:
            try:
                while not saved.exists() and daemon.poll() is None:
                    time.sleep(0.1)
                waits, saves = measure(broker.address, options.seconds, rng, words, saved)
            finally:
                daemon.terminate()
        median, slow, slowest = np.percentile(waits, [50, 99, 100])
        print(
            f"{saved.stat().st_size / 1e6:.0f} MB, {saves} saves, {len(waits):,} predictions: "
            f"median {median:.0f} ms, 99th percentile {slow:.0f} ms, slowest {slowest:.0f} ms"
        )


def measure(
    server: str, seconds: int, rng: random.Random, words: int, saved: Path
) -> tuple[list[int], int]:
    """The milliseconds from sending each record until its prediction is sent, and the saves."""
    producer, versions = Producer({"bootstrap.servers": server, "linger.ms": 0}), set()
    producer.list_topics("records", 10)
    began = time.monotonic()
    for number in range(seconds * RATE):
        time.sleep(max(0, began + number / RATE - time.monotonic()))
        sent = b"%d" % (time.time() * 1000)
        producer.produce("records", record(rng, words), headers=[("sent", sent)])
        versions.add(saved.stat().st_mtime_ns)
    producer.flush()
    consumer = Consumer({"bootstrap.servers": server, "group.id": "benchmark"})
    consumer.assign([TopicPartition("answers", 0, 1)])
    answers = consumer.consume(seconds * RATE, 60)
    consumer.close()
    return [it.timestamp()[1] - int(it.headers()[0][1]) for it in answers], len(versions) - 1


if __name__ == "__main__":
    main()
