"""Rows as SeldonMessages, V2 requests and DataFrame JSON. No I/O.

What an encoding cannot carry raises CannotEncode. The conventions are in docs/payloads.md.
"""

import base64
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from harness.codecs.layout import common_datatype, is_numeric, matrix
from harness.codecs.tensors import (
    DATATYPES,
    Tensor,
    as_bytes,
    convert,
    datatype_of,
    is_text,
    refuse_where,
    to_raw,
)
from harness.errors import CannotEncode
from harness.protos import inference, seldon
from harness.rows import Array, Rows, cells, missing
from harness.target.model import TagValue

Json = dict[str, Any]
Tags = Mapping[str, TagValue]


def seldon_json(rows: Rows, encoding: str = "ndarray", *, tags: Tags | None = None) -> Json:
    """A SeldonMessage for REST, as `ndarray`, `tensor` or `tftensor`."""
    payload: Any
    if encoding == "ndarray":
        payload = _table(rows, {name: _json_cells(name, c) for name, c in rows.columns.items()})
    elif encoding == "tensor":
        values = _seldon_numbers(rows, encoding, "FP64")
        for name, column in rows.columns.items():
            unfit = missing(column) | ~np.isfinite(np.ma.getdata(column))
            refuse_where(unfit, name, column, "which a tensor in JSON cannot carry")
        payload = {"shape": list(values.shape), "values": values.ravel().tolist()}
    else:
        tensor = _tf_tensor(rows, encoding)
        payload = {
            "dtype": DATATYPES[tensor.datatype].tf_code,
            "tensorShape": {"dim": [{"size": str(size)} for size in tensor.values.shape]},
            "tensorContent": base64.b64encode(to_raw(tensor)).decode(),
        }
    data = {"names": _seldon_names(rows), encoding: payload}
    return {"data": data} | ({"meta": {"tags": json_tags(tags)}} if tags else {})


def seldon_proto(rows: Rows, encoding: str = "ndarray", *, tags: Tags | None = None) -> Any:
    """A SeldonMessage for gRPC, as `ndarray`, `tensor` or `tftensor`."""
    message = seldon.SeldonMessage()
    data = message.data
    data.names.extend(_seldon_names(rows))
    if encoding == "ndarray":
        columns = {name: _value_cells(name, column) for name, column in rows.columns.items()}
        data.ndarray.SetInParent()
        data.ndarray.extend(_table(rows, columns))
    elif encoding == "tensor":
        values = _seldon_numbers(rows, encoding, "FP64")
        data.tensor.shape.extend(values.shape)
        data.tensor.values.extend(values.ravel().tolist())
    else:
        tensor = _tf_tensor(rows, encoding)
        data.tftensor.dtype = DATATYPES[tensor.datatype].tf_code
        for size in tensor.values.shape:
            data.tftensor.tensor_shape.dim.add(size=size)
        data.tftensor.tensor_content = to_raw(tensor)
    for key, value in (tags or {}).items():
        if isinstance(value, int) and abs(value) > 2**53:
            raise CannotEncode(f"tag {key!r} is {value}, which a protobuf Value would round")
        field = {str: "string_value", bool: "bool_value"}.get(type(value), "number_value")
        setattr(message.meta.tags[key], field, value)
    return message


def json_tags(tags: Tags) -> Json:
    for key, value in tags.items():
        if isinstance(value, float) and not math.isfinite(value):
            raise CannotEncode(f"tag {key!r} is {value}, which JSON cannot carry")
        _refuse_past_64_bits(key, value)
    return dict(tags)


def _refuse_past_64_bits(key: str, value: TagValue) -> None:
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise CannotEncode(f"tag {key!r} is {value}, which does not fit 64 bits")


def _is_one_tensor(rows: Rows) -> bool:
    return len(rows.names) == 1 and rows.columns[rows.names[0]].ndim > 1


def _seldon_names(rows: Rows) -> list[str]:
    return [] if _is_one_tensor(rows) else rows.names


def _table(rows: Rows, columns: Mapping[str, list[Any]]) -> list[Any]:
    if _is_one_tensor(rows):
        return columns[rows.names[0]]
    return [list(row) for row in zip(*columns.values(), strict=True)]


def _seldon_numbers(rows: Rows, encoding: str, datatype: str) -> Array:
    for name, column in rows.columns.items():
        if not is_numeric(column):
            raise CannotEncode(f"column {name!r} is not numeric, and a {encoding} holds numbers")
        if column.ndim > 1 and len(rows.names) > 1:
            raise CannotEncode(f"a {encoding} is one array, but {name!r} is one of several")
    return matrix(rows, datatype, null=False)


def _tf_tensor(rows: Rows, encoding: str) -> Tensor:
    if encoding != "tftensor":
        raise CannotEncode(f"Seldon has no encoding {encoding!r}; use ndarray, tensor or tftensor")
    has_gaps = any(isinstance(column, np.ma.MaskedArray) for column in rows.columns.values())
    datatype = "FP64" if has_gaps else common_datatype(rows)
    return Tensor("", datatype, _seldon_numbers(rows, encoding, datatype))


def _value_cells(name: str, column: Array) -> list[Any]:
    """For protobuf's Value, whose only number is a double."""
    if is_numeric(column):
        return cells(convert(name, column, "FP64", null=True))
    _refuse_objects(name, column, integers_below=2**53)
    return cells(column)


def _json_cells(name: str, column: Array) -> list[Any]:
    if column.dtype.kind == "f":
        refuse_where(np.isinf(column), name, column, "which JSON cannot carry")
    _refuse_objects(name, column, integers_below=2**63)
    return cells(column)


def _refuse_objects(name: str, column: Array, integers_below: int) -> None:
    def fits(value: object) -> bool:
        if isinstance(value, int | float):
            return abs(value) <= integers_below if isinstance(value, int) else np.isfinite(value)
        if isinstance(value, list):
            return all(map(fits, value))
        return value is None or is_text(value)

    if column.dtype == object:
        unfit = ~np.array([fits(value) for value in cells(column.ravel())], dtype=bool)
        refuse_where(unfit.reshape(column.shape), name, column, "which this encoding cannot carry")
    else:
        datatype_of(column)  # refuses dates, complex numbers and the like


def v2_json(
    tensors: Sequence[Tensor],
    *,
    outputs: Sequence[str] = (),
    request_id: str | None = None,
    tags: Tags | None = None,
) -> Json:
    """A V2 inference request for REST, with flat data. `layout.input_tensors` makes the tensors."""
    request: Json = {} if request_id is None else {"id": request_id}
    if tags:
        request["parameters"] = json_tags(tags)
    request["inputs"] = []
    for tensor in tensors:
        data = _json_cells(tensor.name, tensor.values)
        request["inputs"].append(
            {
                "name": tensor.name,
                "datatype": tensor.datatype,
                "shape": list(tensor.values.shape),
                "data": data if tensor.values.ndim == 1 else cells(tensor.values.ravel()),
            }
        )
    if outputs:
        request["outputs"] = [{"name": name} for name in outputs]
    return request


def v2_proto(
    tensors: Sequence[Tensor],
    model: str,
    *,
    raw: bool = False,
    version: str | None = None,
    outputs: Sequence[str] = (),
    request_id: str | None = None,
    tags: Tags | None = None,
) -> Any:
    """A V2 ModelInferRequest with typed or raw contents."""
    request = inference.ModelInferRequest(model_name=model, model_version=version, id=request_id)
    for tensor in tensors:
        if tensor.values.dtype.kind != "f":
            why = "which V2 over gRPC cannot carry"
            refuse_where(missing(tensor.values), tensor.name, tensor.values, why)
        entry = request.inputs.add(
            name=tensor.name, datatype=tensor.datatype, shape=tensor.values.shape
        )
        if raw:
            request.raw_input_contents.append(to_raw(tensor))
            continue
        field = DATATYPES[tensor.datatype].contents_field
        if field is None:
            raise CannotEncode(f"{tensor.name!r} is {tensor.datatype}, which travels only raw")
        flat = tensor.values.ravel().tolist()
        getattr(entry.contents, field).extend(
            map(as_bytes, flat) if tensor.datatype == "BYTES" else flat
        )
    for name in outputs:
        request.outputs.add(name=name)
    set_parameters(request.parameters, tags or {})
    return request


def set_parameters(parameters: Any, values: Tags) -> None:
    """Fill a V2 `parameters` map."""
    fields = {bool: "bool_param", int: "int64_param", float: "double_param", str: "string_param"}
    for key, value in values.items():
        _refuse_past_64_bits(key, value)
        is_unsigned = isinstance(value, int) and value >= 2**63
        setattr(parameters[key], "uint64_param" if is_unsigned else fields[type(value)], value)


def dataframe_json(
    rows: Rows, orient: str = "dict", *, labels: Sequence[str | int] | None = None
) -> Json | list[Json]:
    """What pandas' `to_dict(orient)` gives, with null for what is missing."""
    columns = {name: _json_cells(name, column) for name, column in rows.columns.items()}
    labels = range(len(rows)) if labels is None else labels
    keys = [str(label) for label in labels]
    if orient in ("dict", "index") and len(set(keys)) < len(keys):
        raise CannotEncode(f"the orient {orient} would merge rows that share a label")
    if orient == "list":
        return columns
    if orient == "dict":
        return {name: dict(zip(keys, values, strict=True)) for name, values in columns.items()}
    table = [list(row) for row in zip(*columns.values(), strict=True)]
    if orient == "split":
        return {"index": list(labels), "columns": rows.names, "data": table}
    records = [dict(zip(rows.names, row, strict=True)) for row in table]
    if orient == "records":
        return records
    if orient == "index":
        return dict(zip(keys, records, strict=True))
    raise CannotEncode(f"there is no orient {orient!r}; use dict, list, records, split or index")
