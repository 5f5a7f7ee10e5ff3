"""The one predictor behind every reference server."""

import hashlib
import json
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray
from taxi_features import ENCODED, RAW, BadInput, Columns, Preprocessing

Features = NDArray[np.float32]
"""What the network takes, shaped [N, 120]."""
Probabilities = NDArray[np.float32]
"""The chance of a big tip, shaped [N, 1]."""


class Predictor:
    """Serves the model in the folder that TAXI_MODEL names. Safe to share between threads."""

    def __init__(self) -> None:
        folder = Path(os.environ["TAXI_MODEL"])
        artifact = (folder / "model.tflite").read_bytes()
        self.tags = {"model": "taxi", "digest": hashlib.sha256(artifact).hexdigest()}
        fitted = json.loads((folder / "preprocessing.json").read_bytes())
        self._preprocessing = Preprocessing(**fitted)
        self._interpreter = Interpreter(model_content=artifact, num_threads=1)
        self._input = self._interpreter.get_input_details()[0]["index"]
        self._output = self._interpreter.get_output_details()[0]["index"]
        self._allocated_rows = 0
        self._lock = threading.Lock()

    def predict_columns(self, columns: Columns) -> Probabilities:
        return self.run(self.features_of_columns(columns))

    def predict_table(self, table: NDArray[Any], names: Sequence[str] = ()) -> Probabilities:
        return self.run(self.features_of_table(table, names))

    def predict_tensors(self, tensors: Sequence[tuple[str, NDArray[Any]]]) -> Probabilities:
        """From the inputs of a V2 request: one for each column, or `features` alone."""
        named = dict(tensors)
        if len(named) != len(tensors):
            raise BadInput("an input is named twice")
        if named.keys() == {"features"}:
            return self.predict_table(named["features"])
        for name, values in tensors:
            if not values.ndim or values.shape[1:] not in ((), (1,)):
                raise BadInput(f"{name!a:.80} must have shape [N] or [N, 1]")
        return self.predict_columns({name: values.ravel().tolist() for name, values in tensors})

    def features_of_columns(self, columns: Columns) -> Features:
        """From the raw columns or the encoded features, by name."""
        schema = _schema(list(columns))
        if len({len(cells) for cells in columns.values()}) > 1:
            raise BadInput("the columns differ in length")
        if schema is RAW:
            return _checked(self._preprocessing.encode(columns))
        return _checked(_numbers([columns[name] for name in ENCODED]).T)

    def features_of_table(self, table: NDArray[Any], names: Sequence[str] = ()) -> Features:
        """From rows of raw columns or encoded features, in the model's order unless named."""
        if table.ndim == 1:  # a lone row, or an empty list of rows
            table = table[np.newaxis] if table.size else table.reshape(0, len(names))
        widths = [len(names)] if names else [len(ENCODED), len(RAW)]
        if table.ndim != 2 or table.shape[1] not in widths:
            wanted = " or ".join(f"[N, {width}]" for width in widths)
            raise BadInput(f"the shape must be {wanted}, not {list(table.shape)}")
        if not names:
            names = RAW if table.shape[1] == len(RAW) else ENCODED
        if _schema(names) is RAW:
            return self.features_of_columns(dict(zip(names, table.T.tolist(), strict=True)))
        places = {name: place for place, name in enumerate(names)}
        return _checked(_numbers(table[:, [places[name] for name in ENCODED]]))

    def run(self, features: Features) -> Probabilities:
        """Refuses nothing, so the rows of several callers can share a run."""
        if not len(features):
            return np.empty((0, 1), np.float32)
        with self._lock:
            if len(features) != self._allocated_rows:
                self._interpreter.resize_tensor_input(self._input, features.shape)
                self._interpreter.allocate_tensors()
                self._allocated_rows = len(features)
            self._interpreter.set_tensor(self._input, features)
            self._interpreter.invoke()
            probabilities: Probabilities = self._interpreter.get_tensor(self._output)
        return probabilities


def _checked(features: NDArray[np.float64]) -> Features:
    if features.ndim != 2:
        raise BadInput("each encoded feature must be one number")
    # The bound keeps the network's float32 sums finite. NaN fails the comparison too.
    if not (np.abs(features) < 1e30).all():
        raise BadInput("a feature is missing, infinite or too large")
    return np.ascontiguousarray(features, np.float32)


def _schema(names: Sequence[str]) -> tuple[str, ...]:
    """RAW or ENCODED, whichever `names` is an ordering of."""
    given = set(names)
    schema = RAW if given.isdisjoint(ENCODED) or not given.isdisjoint(RAW) else ENCODED
    if absent := [name for name in schema if name not in given]:
        raise BadInput(f"absent columns: {', '.join(absent[:20])}")
    if unknown := given.difference(schema):
        raise BadInput(f"unknown columns: {sorted(unknown)!a:.200}")
    if len(names) != len(schema):
        raise BadInput("a column is named twice")
    return schema


def _numbers(cells: Any) -> NDArray[np.float64]:
    try:
        return np.asarray(cells, np.float64)
    except (ValueError, TypeError, OverflowError):
        raise BadInput("each encoded feature must be one number") from None
