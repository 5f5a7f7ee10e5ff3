"""The V2 probe models, as docs/reference/probes.md specifies them."""

import kserve
import numpy as np
from kserve import InferInput, InferOutput, InferRequest, InferResponse
from kserve.errors import InvalidInput
from kserve.protocol.infer_type import to_http_parameters
from v2_replies import Parameters, output, reply


class Echo(kserve.Model):
    def predict(self, request: InferRequest, headers: object = None) -> InferResponse:
        return reply(request, [_answer(tensor) for tensor in request.inputs], _echoed(request))


def models() -> list[kserve.Model]:
    echo = Echo("echo")
    echo.ready = True
    return [echo, kserve.Model("unready")]


def _echoed(holder: InferRequest | InferInput) -> Parameters:
    parameters = to_http_parameters(holder.parameters or {})
    return {key: value for key, value in parameters.items() if key.startswith("probe_")}


def _answer(tensor: InferInput) -> InferOutput:
    if tensor.name == "reject":
        raise InvalidInput("rejected on request")
    if tensor.name == "crash":
        raise RuntimeError("crashed on request")
    values = tensor.as_numpy()
    if tensor.name == "sum":
        values = values.sum(axis=-1, dtype=values.dtype)
    if tensor.name == "type":
        values = np.array([type(values.flat[0]).__name__], object)
    return output(tensor.name, tensor.datatype, values, _echoed(tensor))
