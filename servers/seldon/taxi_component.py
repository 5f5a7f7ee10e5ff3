"""The taxi model as a component of Seldon's Python wrapper."""

import time
from collections.abc import Iterable
from typing import Any

import numpy as np
from seldon_core.flask_utils import SeldonMicroserviceException
from seldon_core.user_model import SeldonResponse
from taxi_features import RAW, BadInput
from taxi_predictor import Predictor


class TaxiComponent:
    def load(self) -> None:
        # Runs in each worker. A runtime made in __init__ would not survive the fork.
        self._predictor = Predictor()

    def predict(self, table: Any, names: Iterable[str], meta: Any = None) -> SeldonResponse:
        started = time.perf_counter()
        if not isinstance(table, np.ndarray):
            raise SeldonMicroserviceException("send the rows as an ndarray, tensor or tftensor")
        if not isinstance(names, Iterable) or not all(isinstance(name, str) for name in names):
            raise SeldonMicroserviceException("`names` must be a list of strings")
        try:
            probabilities = self._predictor.predict_table(table, list(names))
        except BadInput as error:
            raise SeldonMicroserviceException(str(error)) from None
        elapsed_ms = (time.perf_counter() - started) * 1000
        metrics = [
            {"type": "COUNTER", "key": "taxi_requests", "value": 1},
            {"type": "GAUGE", "key": "taxi_batch_rows", "value": len(probabilities)},
            {"type": "TIMER", "key": "taxi_predict_seconds", "value": elapsed_ms},  # exported in s
        ]
        return SeldonResponse(probabilities, tags=dict(self._predictor.tags), metrics=metrics)

    def send_feedback(self, *feedback: Any, routing: int | None = None) -> None:
        """The model learns nothing from it. The wrapper counts the rewards."""

    def class_names(self) -> list[str]:
        return ["predict_proba"]

    def init_metadata(self) -> dict[str, Any]:
        def table(names: list[str]) -> dict[str, Any]:
            return {"messagetype": "ndarray", "schema": {"names": names, "shape": [len(names)]}}

        return {
            "name": "taxi",
            "versions": ["1"],
            "platform": "litert",
            "inputs": [table(list(RAW))],
            "outputs": [table(self.class_names())],
        }
