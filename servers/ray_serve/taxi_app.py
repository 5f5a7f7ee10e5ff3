"""The taxi model as a Ray Serve deployment."""

import json
import time
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from frames import columns_of, parse_json
from ray import serve
from ray.serve import metrics
from taxi_features import BadInput, Columns
from taxi_predictor import Predictor, Probabilities

api = FastAPI()


@serve.deployment(
    ray_actor_options={"num_cpus": 0},
    max_ongoing_requests=32,
    logging_config={"enable_access_log": False},
)
@serve.ingress(api)
class Taxi:
    def __init__(self) -> None:
        self._predictor = Predictor()
        self._requests = metrics.Counter("taxi_requests", "Requests answered")
        self._batch_rows = metrics.Gauge("taxi_batch_rows", "Rows in the last request")
        self._seconds = metrics.Histogram(
            "taxi_predict_seconds", "Time to answer a request", boundaries=[0.001, 0.01, 0.1, 1]
        )

    @api.post("/Model")  # type: ignore[untyped-decorator]
    async def model(self, request: Request) -> JSONResponse:
        try:
            tags = _request_tags(request) | self._predictor.tags
            probabilities = self._predict(columns_of(parse_json(await request.body(), "the body")))
        except BadInput as error:
            return JSONResponse({"error": str(error)}, status_code=400)
        predictions = dict(enumerate(probabilities.tolist()))
        return JSONResponse({"predictions": predictions}, headers={"x-tags": json.dumps(tags)})

    def _predict(self, columns: Columns) -> Probabilities:
        started = time.perf_counter()
        probabilities = self._predictor.predict_columns(columns)
        self._requests.inc()
        self._batch_rows.set(len(probabilities))
        self._seconds.observe(time.perf_counter() - started)
        return probabilities


def _request_tags(request: Request) -> dict[str, Any]:
    tags = parse_json(request.headers.get("x-tags", "{}").encode("latin-1"), "x-tags")
    if not isinstance(tags, dict):
        raise BadInput("x-tags must hold a JSON object")
    return tags
