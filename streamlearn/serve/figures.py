"""The server's Prometheus metrics."""

import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from streamlearn.serve.following import Follower

_BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5)
_PREFIX = "streamlearn_serve_"


class Figures:
    """For the event loop's thread alone, so that counting takes no lock."""

    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._statuses: Counter[int] = Counter({200: 0})
        self._predictions, self._seconds = 0, 0.0
        self._buckets = [0] * (len(_BOUNDS) + 1)
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def answered(self, predictions: int, seconds: float) -> None:
        self._statuses[200] += 1
        self._predictions += predictions
        self._seconds += seconds
        self._buckets[bisect_left(_BOUNDS, seconds)] += 1

    def refused(self, status: int) -> None:
        self._statuses[status] += 1

    def page(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        follower, predictor = self._follower, self._follower.predictor
        meaning = "Requests to /predict."
        requests = CounterMetricFamily(f"{_PREFIX}requests", meaning, labels=["status"])
        for status, count in sorted(self._statuses.items()):
            requests.add_metric([str(status)], count)
        yield requests
        yield CounterMetricFamily(f"{_PREFIX}predictions", "Records answered.", self._predictions)
        yield CounterMetricFamily(f"{_PREFIX}loads", "Models loaded.", follower.loads)
        buckets = list(zip([*map(str, _BOUNDS), "+Inf"], accumulate(self._buckets), strict=True))
        meaning = "Time from a request's headers to its answer."
        yield HistogramMetricFamily(f"{_PREFIX}seconds", meaning, buckets, self._seconds)
        meaning = "1 while the latest model is the one that serves."
        yield GaugeMetricFamily(f"{_PREFIX}current", meaning, follower.problem is None)
        if predictor:
            meaning = "Records that the serving model had learned."
            yield GaugeMetricFamily(f"{_PREFIX}model_records", meaning, predictor.records)
            age, meaning = time.time() - predictor.loaded_at, "Time since it was loaded."
            yield GaugeMetricFamily(f"{_PREFIX}model_age_seconds", meaning, age)
