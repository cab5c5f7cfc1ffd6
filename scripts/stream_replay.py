"""Replay a CSV of numbers through a river pipeline, under a monitor.

python scripts/stream_replay.py FILE LABEL
"""

import sys

from river import preprocessing, stream

from streamlearn import Monitor, Perceptron


def replay(path: str, label: str) -> None:
    model = Monitor(preprocessing.StandardScaler() | Perceptron(average=True), window=1000)
    for x, y in stream.iter_csv(path, target=label):
        model.learn_one(x, y)
        for event in model.pop_events():
            print(f"Record {event['records']}: {event['message']}")
    report = model.report()
    print(f"{report['records']} records, {report['accuracy']:.1%} right, {report['state']}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    replay(*sys.argv[1:])
