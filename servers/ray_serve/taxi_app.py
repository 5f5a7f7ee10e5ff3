"""The taxi model as a Ray Serve deployment: DataFrame JSON over HTTP, and V2 over gRPC."""

import json
import os
from collections.abc import AsyncIterator
from typing import Any

import api_key
import frame_probes
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import StreamingResponse
from frames import Frame, parse_json, read_frame
from ray import serve
from taxi_features import ENCODED, RAW, BadInput
from taxi_predictor import Features
from taxi_service import BATCH_SIZE, TaxiService
from v2_adapter import V2Adapter

_COLUMNS = frozenset(RAW + ENCODED)


# Ray copies the class below as it is declared, so what its methods use has to come first.
def _json(document: Any, **options: Any) -> Response:
    return Response(json.dumps(document), media_type="application/json", **options)


def _json_lines(answers: AsyncIterator[tuple[str, Any]], **options: Any) -> Response:
    lines = (json.dumps({"predictions": {label: value}}) + "\n" async for label, value in answers)
    return StreamingResponse(lines, media_type="application/x-ndjson", **options)


async def _require_key(request: Request) -> None:
    if not api_key.admits(request.headers.get("authorization", "")):
        raise HTTPException(401)


async def _refuse_input(request: Request, error: Exception) -> Response:
    return _json({"error": str(error)}, status_code=400)


async def _refuse_caller(request: Request, error: Exception) -> Response:
    challenge = {"www-authenticate": "Bearer"}
    return _json({"error": api_key.REFUSAL}, status_code=401, headers=challenge)


api = FastAPI(
    dependencies=[Depends(_require_key)],
    exception_handlers={BadInput: _refuse_input, 401: _refuse_caller},
    openapi_url=None,
)


@serve.deployment(
    num_replicas=int(os.environ.get("TAXI_REPLICAS", "1")),
    ray_actor_options={"num_cpus": 0},
    max_ongoing_requests=max(32, BATCH_SIZE),  # this also caps a batch
    logging_config={"enable_access_log": False},
)
@serve.ingress(api)
class Taxi(V2Adapter):
    def __init__(self) -> None:
        self._taxi = TaxiService()
        V2Adapter.__init__(self, self._taxi)

    @api.post("/Model")
    async def model(self, request: Request) -> Response:
        """Numbers its answers from 0, whatever the rows' labels."""
        _, features, headers = await self._read(request)
        answers = (await self._taxi.predict(features)).tolist()
        return _json({"predictions": dict(enumerate(answers))}, headers=headers)

    @api.post("/predict")
    async def predict(self, request: Request) -> Response:
        """Keeps the rows' labels."""
        frame, features, headers = await self._read(request)
        answers = (await self._taxi.predict(features)).tolist()
        labelled = dict(zip(frame.labels, answers, strict=True))
        return _json({"predictions": labelled}, headers=headers)

    @api.post("/predict_stream")
    async def predict_stream(self, request: Request) -> Response:
        # Read first: once the stream has begun, an error can only cut the connection.
        frame, features, headers = await self._read(request)

        async def answers() -> AsyncIterator[tuple[str, Any]]:
            probabilities = await self._taxi.predict(features)
            for answer in zip(frame.labels, probabilities.tolist(), strict=True):
                yield answer

        return _json_lines(answers(), headers=headers)

    @api.post("/probe/echo")
    async def probe_echo(self, request: Request) -> Response:
        answers = frame_probes.echoed(frame_probes.read_probe_frame(await request.body()))
        return _json({"predictions": {label: value async for label, value in answers}})

    @api.post("/probe/stream")
    async def probe_stream(self, request: Request) -> Response:
        return _json_lines(frame_probes.echoed(frame_probes.read_probe_frame(await request.body())))

    async def _read(self, request: Request) -> tuple[Frame, Features, dict[str, str]]:
        """The request's rows, their features, and the headers of the reply."""
        predictor = self._taxi.predictor
        tags = parse_json(request.headers.get("x-tags", "{}").encode("latin-1"), "x-tags")
        if not isinstance(tags, dict):
            raise BadInput("x-tags must hold a JSON object")
        frame = read_frame(await request.body(), _COLUMNS)
        # Without rows, the orients `records` and `index` name no column.
        columns = frame.columns if frame.columns or frame.labels else dict.fromkeys(RAW, ())
        headers = {"x-tags": json.dumps(tags | predictor.tags)}
        return frame, predictor.features_of_columns(columns), headers
