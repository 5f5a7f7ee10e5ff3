"""The taxi model on Triton's Python backend."""

import os
import sys
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

# The Python that Triton embeds does not read PYTHONPATH, which leads to the shared predictor.
sys.path += os.environ["PYTHONPATH"].split(os.pathsep)

from taxi_features import BadInput
from taxi_predictor import Predictor, Probabilities


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        self._predictor = Predictor()
        # Triton counts and times requests itself. A metric lives only as long as its family.
        self._family = triton.MetricFamily(
            name="taxi_batch_rows",
            description="Rows in the last request",
            kind=triton.MetricFamily.GAUGE,
        )
        self._batch_rows = self._family.Metric(labels={"model": args["model_name"]})

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self._respond(request) for request in requests]

    def _respond(self, request: Any) -> Any:
        try:
            probabilities = self._probabilities(request)
        except BadInput as error:
            refusal = triton.TritonError(str(error), triton.TritonError.INVALID_ARG)
            return triton.InferenceResponse(error=refusal)
        self._batch_rows.set(len(probabilities))
        return triton.InferenceResponse(
            [
                triton.Tensor("predict_proba", probabilities),
                triton.Tensor("predict", (probabilities > 0.5).astype(np.int64)),
            ]
        )

    def _probabilities(self, request: Any) -> Probabilities:
        tensors = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        if tensors.keys() == {"features"}:
            return self._predictor.predict_table(tensors["features"])
        return self._predictor.predict_columns({n: v.tolist() for n, v in tensors.items()})
