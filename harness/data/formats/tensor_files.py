"""JSON files of V2 tensors: request bodies, and the input data of Triton's perf_analyzer."""

import base64
import math
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from harness.codecs.tensors import DATATYPES, convert, from_raw
from harness.data.formats.base import (
    PARAMETERS,
    Pick,
    Table,
    batched,
    picked,
    read_pieces,
    too_large,
)
from harness.data.formats.json_text import Located, member_values
from harness.errors import CannotEncode, DataError, HarnessError, MalformedReply
from harness.reasons import Reason
from harness.rows import Array, as_column, data_error, from_values, row_bytes, value_bytes
from harness.target import validated
from harness.target.data import Data, Input

_VALIDATION = "validation_data"
_PERF_ANALYZER = re.compile(rf'\s*\{{\s*"(data|{_VALIDATION})"\s*:\s*\[[\[\s]*\{{')
_ASKS_FOR_BINARY = {"binary_data_output", "binary_data_size"}
"""Parameters about a body's encoding, which the endpoint's own encoding replaces."""

Row = dict[str, Array]


def is_perf_analyzer(spec: Data) -> bool:
    return bool(_PERF_ANALYZER.match(next(read_pieces(spec), "")))


def is_v2_request(value: Any) -> bool:
    tensors = value.get("inputs") if isinstance(value, dict) else None
    first = tensors[0] if tensors and isinstance(tensors, list) else None
    return isinstance(first, dict) and "name" in first and bool({"datatype", "shape"} & set(first))


class _TensorTable(Table):
    """A table whose rows each hold named arrays. A row may lack some of them."""

    def __init__(self, spec: Data) -> None:
        self._spec, self.count = spec, 0
        self._shapes: dict[str, set[tuple[int, ...]]] = {}
        for row in self._rows():
            self.count += 1
            size = int(row_bytes({name: value[np.newaxis] for name, value in row.items()}).sum())
            if size > spec.max_row_bytes:
                raise too_large(spec, f"row {self.count:,}", size)
            self.largest_row = max(self.largest_row, size)
            for name, value in row.items():
                self._shapes.setdefault(name, set()).add(value.shape)
        self.names = list(self._shapes)

    def chunks(self, size: int, pick: Pick | None = None) -> Iterator[dict[str, Array]]:
        for rows in batched(picked(self._rows(), pick), size, value_bytes if pick else None):
            yield {name: from_values([row.get(name) for row in rows]) for name in self._shapes}

    @abstractmethod
    def _rows(self) -> Iterator[Row]: ...


class V2RequestTable(_TensorTable):
    def __init__(self, spec: Data, bodies: Callable[[], Iterator[Located]]) -> None:
        self._bodies, self._requests = bodies, V2Requests(spec)
        super().__init__(spec)
        self.names = [name for name in self.names if name != PARAMETERS]
        self.keys = {"inputs": self._requests.inputs()}

    def chunks(self, size: int, pick: Pick | None = None) -> Iterator[dict[str, Array]]:
        for columns in super().chunks(size, pick):
            if not self._requests.has_parameters:
                del columns[PARAMETERS]
            yield columns

    def _rows(self) -> Iterator[Row]:
        for place, body in self._bodies():
            try:
                yield from self._requests.rows(body)
            except (DataError, ValueError, CannotEncode) as error:
                raise DataError(
                    Reason.of(error).within(f"{self._spec.file}: the request on {place}")
                ) from None


class V2Requests:
    """The first axis of a body's inputs counts its rows, unless the model has no batch axis."""

    def __init__(self, spec: Data) -> None:
        self._spec, self.has_parameters = spec, False
        self._inputs: dict[str, dict[str, Any]] = {}
        self._shapes: dict[str, set[tuple[int, ...]]] = {}

    def rows(self, body: Any) -> list[Row]:
        rows, parameters = list(self._split(self._tensors(body))), _parameters_of(body)
        self.has_parameters |= bool(parameters)
        for name, value in rows[0].items() if rows else ():
            self._shapes.setdefault(name, set()).add(value.shape)
        return [row | {PARAMETERS: np.array(parameters, object)} for row in rows]

    def inputs(self) -> tuple[Input, ...]:
        """The tensors of all rows so far."""
        return tuple(map(self._input, self._shapes))

    def _input(self, name: str) -> Input:
        shapes = self._shapes[name]
        if len(set(map(len, shapes))) > 1:
            raise data_error(f"{self._spec.file}: input {name!r} changes its number of axes")
        row = [sizes[0] if len(set(sizes)) == 1 else -1 for sizes in zip(*shapes, strict=True)]
        try:
            return validated(
                Input, self._inputs[name] | {"shape": [-1, *row] if self._spec.batch_axis else row}
            )
        except HarnessError as error:
            raise DataError(error.reason.within(f"{self._spec.file}: input {name!r}")) from None

    def _split(self, tensors: Row) -> Iterable[Row]:
        if not self._spec.batch_axis:
            return [tensors]
        lengths = {values.shape[:1] for values in tensors.values()}
        if len(lengths) > 1 or () in lengths:
            raise data_error(
                "its inputs share no first axis that could count rows; if the model has no batch "
                "axis, put batch_axis = false at the top of the target file"
            )
        rows = range(lengths.pop()[0])
        return ({name: values[row, ...] for name, values in tensors.items()} for row in rows)

    def _tensors(self, body: Any) -> Row:
        if not is_v2_request(body):
            raise data_error("it has no `inputs`, unlike the first request")
        tensors = {}
        for tensor in body["inputs"]:
            for key in ("name", "datatype", "shape", "data"):
                if not isinstance(tensor, dict) or key not in tensor:
                    raise data_error(f"an input has no `{key}`")
            name, datatype = tensor["name"], str(tensor["datatype"])
            if not name or not isinstance(name, str):
                raise data_error("an input's `name` is empty, or is not text")
            if datatype not in DATATYPES:
                raise data_error(f"input {name!r} has the unknown datatype {datatype!r}")
            if name in tensors:
                raise data_error(f"two inputs are named {name!r}")
            about: dict[str, Any] = {"name": name, "datatype": datatype}
            about |= {"parameters": own} if (own := _parameters_of(tensor)) else {}
            if self._inputs.setdefault(name, about) != about:
                raise data_error(
                    f"the datatype or parameters of {name!r} differ from an earlier request's; "
                    "give each kind of request a file of its own"
                )
            flat = convert(name, _flat(name, tensor["data"]), datatype, null=True)
            tensors[name] = _folded(name, flat, tensor["shape"])
        return tensors


def _parameters_of(holder: dict[str, Any]) -> dict[str, Any]:
    parameters = holder.get("parameters") or {}
    if not isinstance(parameters, dict) or not all(
        isinstance(value, str | int | float) for value in parameters.values()
    ):
        raise data_error("`parameters` may hold only text, numbers and booleans")
    return {name: value for name, value in parameters.items() if name not in _ASKS_FOR_BINARY}


class PerfAnalyzerTable(_TensorTable):
    """Each entry of `data` is a row, and the same entry of `validation_data` is its answer."""

    def __init__(self, spec: Data) -> None:
        super().__init__(spec)
        prefix = f"{_VALIDATION}."
        answers = {n.removeprefix(prefix): n for n in self.names if n.startswith(prefix)}
        self.keys = {"expected": answers or None, "ignore": tuple(answers.values())}

    def _rows(self) -> Iterator[Row]:
        spec, validates = self._spec, None
        pairs = zip_longest(member_values(spec, "data"), member_values(spec, _VALIDATION))
        for inputs, outputs in pairs:
            if inputs is None or validates not in (None, outputs is not None):
                raise data_error(
                    f"{spec.file}: `{_VALIDATION}` needs one entry for each entry of `data`"
                )
            validates = outputs is not None
            answers = self._entry(outputs, spec.outputs, "outputs") if outputs else {}
            yield self._entry(inputs, spec.inputs, "inputs") | {
                f"{_VALIDATION}.{name}": value for name, value in answers.items()
            }

    def _entry(self, located: Located, tensors: Sequence[Input], key: str) -> Row:
        place, entry = located
        declared = {tensor.name: tensor for tensor in tensors}
        try:
            if isinstance(entry, list):
                raise data_error("it is a sequence of steps, but rows are sent independently")
            if not entry or not isinstance(entry, dict):
                raise data_error("it is not an object of named tensors")
            return {n: _perf_tensor(n, value, declared.get(n), key) for n, value in entry.items()}
        except (DataError, ValueError, MalformedReply) as error:
            raise DataError(
                Reason.of(error).within(f"{self._spec.file}: the entry on {place}")
            ) from None


def _perf_tensor(name: str, value: Any, declared: Input | None, key: str) -> Array:
    """Values in row-major order or as base64, alone or as `content` beside a `shape`."""
    shape = None
    if isinstance(value, dict) and "content" in value:
        value, shape = value["content"], value.get("shape")
    if not isinstance(value, dict):
        flat = _flat(name, value)
    elif "b64" not in value:
        raise data_error(f"{name!r} has neither `content` nor `b64`")
    elif declared is None:
        raise data_error(
            f"{name!r} is base64, which does not say its datatype; add "
            f'{key} = [{{ name = "{name}", datatype = "..." }}] to [[data]]'
        )
    else:
        shape = value.get("shape", shape)
        flat = _from_base64(name, declared.datatype, str(value["b64"]))
    if shape is None and key == "outputs" and declared and declared.shape:
        # Inputs are folded when they are sent, by the model's own metadata.
        row = declared.shape[1:] if declared.shape[0] == -1 else declared.shape
        shape = [flat.size // max(-math.prod(row), 1) if size == -1 else size for size in row]
    return flat if shape is None else _folded(name, flat, shape)


def _from_base64(name: str, datatype: str, text: str) -> Array:
    raw = base64.b64decode(text, validate=True)
    count = start = 0
    while datatype == "BYTES" and start < len(raw):
        count, start = count + 1, start + 4 + int.from_bytes(raw[start : start + 4], "little")
    size = 2 if datatype == "BF16" else DATATYPES[datatype].dtype.itemsize
    return from_raw(name, datatype, [count if datatype == "BYTES" else len(raw) // size], raw)


def _flat(name: str, values: Any) -> Array:
    flat = as_column(np.array(values, dtype=object).ravel())
    if flat.dtype == object and any(isinstance(value, list | dict) for value in flat):
        raise data_error(f"{name!r} holds objects, or lists of unequal length")
    return flat


def _folded(name: str, flat: Array, shape: Any) -> Array:
    if not isinstance(shape, list) or not all(type(size) is int and size >= 0 for size in shape):
        raise data_error(f"the shape of {name!r} is not a list of sizes")
    if flat.size != math.prod(shape):
        raise data_error(f"{name!r} has shape {shape} but {flat.size:,} elements")
    return flat.reshape(shape)
