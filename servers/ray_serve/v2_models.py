"""The models that the V2 adapter hosts."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from taxi_features import RAW, TEXT, BadInput
from taxi_predictor import Features
from taxi_service import TaxiService
from v2_tensors import Tensor


@dataclass(frozen=True)
class Answer:
    outputs: dict[str, Tensor]
    tags: dict[str, str]


class Model(Protocol):
    metadata: dict[str, Any]

    async def infer(self, inputs: dict[str, Tensor]) -> Answer: ...


class TaxiModel:
    """Takes a tensor for each raw column, or one matrix called `features`."""

    def __init__(self, service: TaxiService) -> None:
        self._service = service
        self.metadata: dict[str, Any] = {
            "platform": "litert",
            "inputs": [
                {"name": name, "datatype": "BYTES" if name in TEXT else "FP64", "shape": [-1]}
                for name in RAW
            ],
            "outputs": [
                {"name": "predict_proba", "datatype": "FP32", "shape": [-1, 1]},
                {"name": "predict", "datatype": "INT64", "shape": [-1, 1]},
            ],
        }

    async def infer(self, inputs: dict[str, Tensor]) -> Answer:
        probabilities = await self._service.predict(self._features(inputs))
        outputs = {
            "predict_proba": Tensor("FP32", probabilities),
            "predict": Tensor("INT64", (probabilities > 0.5).astype(np.int64)),
        }
        return Answer(outputs, self._service.predictor.tags)

    def _features(self, inputs: dict[str, Tensor]) -> Features:
        predictor = self._service.predictor
        if inputs.keys() == {"features"}:
            return predictor.features_of_table(inputs["features"].values)
        for name, tensor in inputs.items():
            if not tensor.values.ndim or tensor.values.shape[1:] not in ((), (1,)):
                raise BadInput(f"{name!a:.80} must have shape [N] or [N, 1]")
        columns = {name: tensor.values.ravel().tolist() for name, tensor in inputs.items()}
        return predictor.features_of_columns(columns)


class EchoModel:
    """The `v2-echo` probe: each input comes back as an output, but for four special names."""

    def __init__(self) -> None:
        self.metadata: dict[str, Any] = {"platform": "python"}

    async def infer(self, inputs: dict[str, Tensor]) -> Answer:
        if not inputs or "reject" in inputs:
            raise BadInput("the probe refuses this request")
        if "crash" in inputs:
            raise RuntimeError("the probe was asked to fail")
        return Answer({name: _echoed(name, tensor) for name, tensor in inputs.items()}, {})


def _echoed(name: str, tensor: Tensor) -> Tensor:
    values = tensor.values
    if name == "sum":
        values = np.asarray(values.sum(axis=-1, dtype=values.dtype))
    if name == "type":
        return Tensor("BYTES", np.array([type(values.item(0)).__name__.encode()], object))
    return replace(tensor, values=values)
