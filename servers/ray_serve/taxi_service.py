"""The predictor of one replica, with its metrics and optional batching. Both protocols use it."""

import os
import time

import numpy as np
from ray import serve
from ray.serve import metrics
from taxi_predictor import Features, Predictor, Probabilities

BATCH_SIZE = int(os.environ.get("TAXI_BATCH_SIZE", "1"))
"""The most requests that `serve.batch` joins. 1 leaves it out."""
_BATCH_WAIT_S = float(os.environ.get("TAXI_BATCH_WAIT_S", "0.02"))


class TaxiService:
    def __init__(self) -> None:
        self.predictor = Predictor()
        self._requests = metrics.Counter("taxi_requests", "Requests answered")
        self._batch_rows = metrics.Gauge("taxi_batch_rows", "Rows in the last request")
        self._seconds = metrics.Histogram(
            "taxi_predict_seconds", "Time to answer a request", boundaries=[0.001, 0.01, 0.1, 1]
        )

    async def predict(self, features: Features) -> Probabilities:
        """Takes features that are checked already, since one exception fails a whole batch."""
        started = time.perf_counter()
        probabilities: Probabilities = (
            await self._run_together(features) if BATCH_SIZE > 1 else self.predictor.run(features)
        )
        self._requests.inc()
        self._batch_rows.set(len(probabilities))
        self._seconds.observe(time.perf_counter() - started)
        return probabilities

    @serve.batch(max_batch_size=BATCH_SIZE, batch_wait_timeout_s=_BATCH_WAIT_S)
    async def _run_together(self, requests: list[Features]) -> list[Probabilities]:
        ends = np.cumsum([len(features) for features in requests])
        return np.split(self.predictor.run(np.concatenate(requests)), ends[:-1])
