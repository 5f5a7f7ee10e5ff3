"""The `v2-echo` probe. Its contract is in docs/reference/probes.md."""

from typing import Any

import numpy as np
import triton_python_backend_utils as triton


class TritonPythonModel:
    def execute(self, requests: list[Any]) -> list[Any]:
        return [_respond(request) for request in requests]


def _respond(request: Any) -> Any:
    inputs = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
    if "reject" in inputs:
        refusal = triton.TritonError("rejected on request", triton.TritonError.INVALID_ARG)
        return triton.InferenceResponse(error=refusal)
    if "crash" in inputs:
        raise RuntimeError("crashed on request")
    return triton.InferenceResponse([_answer(name, values) for name, values in inputs.items()])


def _answer(name: str, values: Any) -> Any:
    if name in ("sum", "sum_FP64"):
        with np.errstate(over="ignore"):
            values = values.sum(axis=-1, dtype=values.dtype)
    if name == "type":
        values = np.array([type(values.flat[0]).__name__.encode()], object)
    return triton.Tensor(name, values)
