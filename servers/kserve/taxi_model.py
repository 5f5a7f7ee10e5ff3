"""The taxi model as a KServe model. One `predict` gets the requests of both V1 and V2."""

from typing import Any

import kserve
import numpy as np
from kserve import InferInput, InferRequest, InferResponse
from kserve.errors import InvalidInput
from kserve.protocol.infer_type import to_http_parameters
from numpy.typing import NDArray
from prometheus_client import Counter, Gauge
from taxi_features import RAW, TEXT, BadInput
from taxi_predictor import Predictor, Probabilities
from v2_replies import output, reply

Document = dict[str, Any]


class Taxi(kserve.Model):
    def __init__(self) -> None:
        super().__init__("taxi")
        self._predictor = Predictor()
        # KServe times requests itself, under this label, but does not count them.
        label = ["model_name"]
        self._requests = Counter("taxi_requests", "Requests answered", label).labels(self.name)
        self._rows = Gauge("taxi_batch_rows", "Rows in the last request", label).labels(self.name)
        self.ready = True

    def get_input_types(self) -> list[Document]:
        return [
            {"name": name, "datatype": "BYTES" if name in TEXT else "FP64", "shape": [-1]}
            for name in RAW
        ]

    def get_output_types(self) -> list[Document]:
        return [
            {"name": "predict_proba", "datatype": "FP32", "shape": [-1, 1]},
            {"name": "predict", "datatype": "INT64", "shape": [-1, 1]},
        ]

    def predict(self, request: Any, headers: object = None) -> InferResponse | Document:
        try:
            return self._v2(request) if isinstance(request, InferRequest) else self._v1(request)
        except BadInput as error:
            raise InvalidInput(str(error)) from None

    def _v1(self, body: Any) -> Document:
        # KServe passes on any body, but for one whose `instances` is not a list.
        if not isinstance(body, dict) or "instances" not in body:
            raise BadInput("the body must be a JSON object with `instances`")
        rows = body["instances"]
        if rows and all(isinstance(row, dict) for row in rows):
            if any(row.keys() != rows[0].keys() for row in rows):
                raise BadInput("the instances have different columns")
            columns = {name: [row[name] for row in rows] for name in rows[0]}
            probabilities = self._predictor.predict_columns(columns)
        else:
            probabilities = self._predictor.predict_table(np.array(rows, dtype=object))
        self._count(probabilities)
        return {"predictions": probabilities.tolist()} | self._predictor.tags

    def _v2(self, request: InferRequest) -> InferResponse:
        tensors = [(tensor.name, _values(tensor)) for tensor in request.inputs]
        probabilities = self._predictor.predict_tensors(tensors)
        self._count(probabilities)
        outputs = [
            output("predict_proba", "FP32", probabilities),
            output("predict", "INT64", (probabilities > 0.5).astype(np.int64)),
        ]
        tags = to_http_parameters(request.parameters or {}) | self._predictor.tags
        return reply(request, outputs, tags)

    def _count(self, probabilities: Probabilities) -> None:
        self._requests.inc()
        self._rows.set(len(probabilities))


def models() -> list[kserve.Model]:
    return [Taxi()]


def _values(tensor: InferInput) -> NDArray[Any]:
    """KServe's decoder would fail the request with 500. The echo probe leaves that to show."""
    try:
        values: NDArray[Any] = tensor.as_numpy()
    except (ValueError, TypeError, OverflowError):
        raise BadInput(f"the data of {tensor.name!a:.80} does not fit its shape or type") from None
    return values
