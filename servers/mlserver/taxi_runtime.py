"""The taxi model as an MLServer custom runtime."""

import math
import time
from typing import Any

import numpy as np
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.errors import InferenceError
from mlserver.types import InferenceRequest, InferenceResponse, Parameters, RequestInput
from numpy.typing import NDArray
from prometheus_client import Counter, Gauge, Histogram
from taxi_features import BadInput
from taxi_predictor import Predictor

_OUTPUTS = ("predict_proba", "predict")
_NOT_TAGS = {"content_type", "headers"}  # MLServer's own use of `parameters`


class TaxiRuntime(MLModel):
    async def load(self) -> bool:
        self._predictor = Predictor()
        # Plain Prometheus metrics: those of mlserver.register need inference workers to show.
        self._requests = Counter("taxi_requests", "Requests answered")
        self._batch_rows = Gauge("taxi_batch_rows", "Rows in the last request")
        self._seconds = Histogram("taxi_predict_seconds", "Time to answer a request")
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        started = time.perf_counter()
        wanted = [output.name for output in payload.outputs or ()] or _OUTPUTS
        if unknown := [name for name in wanted if name not in _OUTPUTS]:
            raise InferenceError(f"unknown outputs: {unknown!a:.200}")
        try:
            tensors = [(tensor.name, _values(tensor)) for tensor in payload.inputs]
            probabilities = self._predictor.predict_tensors(tensors)
        except BadInput as error:
            raise InferenceError(str(error)) from None
        outputs: dict[str, NDArray[Any]] = {
            "predict_proba": probabilities,
            "predict": (probabilities > 0.5).astype(np.int64),
        }
        parameters = payload.parameters or Parameters()
        tags = parameters.model_dump(exclude=_NOT_TAGS, exclude_none=True) | self._predictor.tags
        self._requests.inc()
        self._batch_rows.set(len(probabilities))
        self._seconds.observe(time.perf_counter() - started)
        return InferenceResponse(
            model_name=self.name,
            model_version=self.version,
            parameters=Parameters(**tags),
            outputs=[NumpyCodec.encode_output(name, outputs[name]) for name in wanted],
        )


def _values(tensor: RequestInput) -> NDArray[Any]:
    """Flat or nested data in its declared shape. MLServer's codecs lose nulls in text."""
    try:
        values = np.array(getattr(tensor.data, "root", tensor.data), dtype=object)
        if math.prod(tensor.shape) == values.size:
            return values.reshape(tensor.shape)
    except ValueError:
        pass
    raise BadInput(f"the data of {tensor.name!a:.80} does not fit its shape {tensor.shape}")
