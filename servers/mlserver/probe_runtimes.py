"""The V2 probe models on MLServer's own codecs. Their contract is in docs/reference/probes.md."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import numpy as np
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.errors import InferenceError
from mlserver.types import (
    InferenceRequest,
    InferenceResponse,
    Parameters,
    RequestInput,
    ResponseOutput,
)


class Echo(MLModel):
    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        return InferenceResponse(
            model_name=self.name,
            parameters=_echoed(payload.parameters),
            outputs=[_answer(tensor) for tensor in payload.inputs],
        )


class Ticker(MLModel):
    async def load(self) -> bool:
        self._running: list[int] = []
        return True

    async def predict_stream(
        self, payloads: AsyncIterator[InferenceRequest]
    ) -> AsyncIterator[InferenceResponse]:
        async for payload in payloads:
            inputs = {each.name: NumpyCodec.decode_input(each).item() for each in payload.inputs}
            start = inputs["start"]
            if inputs["count"] < 0:
                yield self._event(self._running.count(start))
                continue
            self._running.append(start)
            try:
                for made in range(inputs["count"]):
                    await asyncio.sleep(inputs["pause_ms"] / 1000 if made else 0)
                    if made == inputs["fail_after"]:
                        raise InferenceError("failed on request")
                    yield self._event(start + made)
            finally:
                self._running.remove(start)

    def _event(self, tick: int) -> InferenceResponse:
        output = NumpyCodec.encode_output("tick", np.array([tick], np.int32))
        return InferenceResponse(model_name=self.name, outputs=[output])


class Unready(MLModel):
    async def load(self) -> bool:
        return False


def _echoed(parameters: Parameters | None) -> Parameters:
    sent: dict[str, Any] = parameters.model_dump() if parameters else {}
    return Parameters(**{key: value for key, value in sent.items() if key.startswith("probe_")})


def _answer(tensor: RequestInput) -> ResponseOutput:
    if tensor.name == "reject":
        raise InferenceError("rejected on request")
    if tensor.name == "crash":
        raise RuntimeError("crashed on request")
    if tensor.datatype == "BYTES":  # NumpyCodec would read the elements as one buffer
        elements, shape = list(tensor.data), tensor.shape
        if tensor.name == "type":
            elements, shape = [type(elements[0]).__name__.encode()], [1]
        output = ResponseOutput(name=tensor.name, datatype="BYTES", shape=shape, data=elements)
    else:
        values = NumpyCodec.decode_input(tensor)
        if tensor.name == "sum":
            with np.errstate(over="ignore"):
                values = values.sum(axis=-1, dtype=values.dtype)
        output = NumpyCodec.encode_output(tensor.name, values)
    output.parameters = _echoed(tensor.parameters)
    return output
