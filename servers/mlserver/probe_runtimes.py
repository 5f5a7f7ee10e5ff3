"""The V2 probe models on MLServer's own codecs. Their contract is in docs/prove-conformance.md."""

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
