"""Rows as SeldonMessages, V2 requests and the JSON of other servers. No I/O.

What an encoding cannot carry raises CannotEncode. The rules are in docs/reference/protocols.md.
"""

import base64
import math
import struct
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import orjson

from harness.codecs import binary_data
from harness.codecs.layout import common_datatype, is_numeric, matrix
from harness.codecs.tensors import (
    DATATYPES,
    Tensor,
    as_bytes,
    contents_field,
    convert,
    datatype_of,
    is_text,
    refuse_where,
    to_raw,
)
from harness.errors import CannotEncode
from harness.protocols import WHOLE_MESSAGES
from harness.protos import inference, seldon
from harness.rows import Array, Rows, cells, lacks_value, missing
from harness.target.model import TagValue

Json = dict[str, Any]
Tags = Mapping[str, TagValue]
_ONE_ROW_OF = {"record": "records", "row": "values", "value": "column"}
UNNAMED_LAYOUTS = ("values", "row", "column", "value")
"""The layouts of `json_rows` in which columns are known by their position."""
# An entry of ListValue.values on the wire: its tag, its length, the tag of number_value, a double.
_number_entry = partial(struct.Struct("<3sd").pack, b"\x0a\x09\x11")


def seldon_json(
    rows: Rows, encoding: str = "ndarray", *, tags: Tags | None = None, batch_axis: bool = True
) -> Json:
    """A SeldonMessage for REST. Without `batch_axis`, its array is the one row's own."""
    meta = {"meta": {"tags": json_tags(tags)}} if tags else {}
    if encoding in WHOLE_MESSAGES:
        value = _seldon_whole(rows, encoding, _json_cells)
        return {
            encoding: base64.b64encode(value).decode() if encoding == "binData" else value
        } | meta
    payload: Any
    axis = 0 if batch_axis else 1
    if encoding == "ndarray":
        payload = _table(rows, {name: _json_cells(name, c) for name, c in rows.columns.items()})
        payload = payload if batch_axis else payload[0]
    elif encoding == "tensor":
        values = _seldon_numbers(rows, encoding, "FP64")
        for name, column in rows.columns.items():
            unfit = missing(column) | ~np.isfinite(np.ma.getdata(column))
            refuse_where(unfit, name, column, "which a tensor in JSON cannot carry")
        payload = {"shape": list(values.shape[axis:]), "values": values.ravel().tolist()}
    else:
        tensor = _tf_tensor(rows, encoding)
        payload = {
            "dtype": DATATYPES[tensor.datatype].tf_code,
            "tensorShape": {"dim": [{"size": str(size)} for size in tensor.values.shape[axis:]]},
            "tensorContent": base64.b64encode(to_raw(tensor)).decode(),
        }
    data = {"names": _seldon_names(rows), encoding: payload}
    return {"data": data} | meta


def seldon_proto(
    rows: Rows, encoding: str = "ndarray", *, tags: Tags | None = None, batch_axis: bool = True
) -> Any:
    """As `seldon_json`, for gRPC."""
    message = seldon.SeldonMessage()
    if encoding == "jsonData":
        message.jsonData.struct_value.update(_seldon_whole(rows, encoding, _value_cells))
    elif encoding in WHOLE_MESSAGES:
        setattr(message, encoding, _seldon_whole(rows, encoding, _value_cells))
    else:
        _fill_seldon_data(message.data, rows, encoding, batch_axis)
    for key, value in (tags or {}).items():
        if isinstance(value, int) and abs(value) > 2**53:
            raise CannotEncode.because(
                f"tag {key!r} is {value}, which a protobuf Value would round", code="bad-tag"
            )
        field = {str: "string_value", bool: "bool_value"}.get(type(value), "number_value")
        setattr(message.meta.tags[key], field, value)
    return message


def _fill_seldon_data(data: Any, rows: Rows, encoding: str, batch_axis: bool) -> None:
    axis = 0 if batch_axis else 1
    data.names.extend(_seldon_names(rows))
    if encoding == "ndarray":
        table = _table(rows, {name: _value_cells(name, c) for name, c in rows.columns.items()})
        data.ndarray.SetInParent()
        _fill_list(data.ndarray, table if batch_axis else table[0])
    elif encoding == "tensor":
        values = _seldon_numbers(rows, encoding, "FP64")
        data.tensor.shape.extend(values.shape[axis:])
        data.tensor.values.extend(values.ravel().tolist())
    else:
        tensor = _tf_tensor(rows, encoding)
        data.tftensor.dtype = DATATYPES[tensor.datatype].tf_code
        for size in tensor.values.shape[axis:]:
            data.tftensor.tensor_shape.dim.add(size=size)
        data.tftensor.tensor_content = to_raw(tensor)


def _fill_list(list_value: Any, items: list[Any]) -> None:
    """As `ListValue.extend`, which is far slower over floats."""
    kinds = set(map(type, items))
    if kinds == {float}:
        list_value.MergeFromString(b"".join(map(_number_entry, items)))
    elif kinds == {list}:
        for inner in items:
            _fill_list(list_value.add_list(), inner)
    else:
        list_value.extend(items)


def _seldon_whole(rows: Rows, encoding: str, to_cells: Callable[[str, Array], list[Any]]) -> Any:
    """The one row as an object with a key for each column, or as its only text or bytes."""
    if len(rows) != 1:
        raise CannotEncode.because(
            f"{encoding} holds one row, not {len(rows)}", code="one-row-only"
        )
    if encoding == "jsonData":
        return {name: to_cells(name, column)[0] for name, column in rows.columns.items()}
    (name, column), *others = rows.columns.items()
    if others or column.size != 1:
        raise CannotEncode.because(
            f"{encoding} holds one value, and a row of {', '.join(rows.names)} has more"
        )
    value = column.item()
    fits = is_text(value) or (encoding == "binData" and isinstance(value, bytes))
    refuse_where(np.full(column.shape, not fits), name, column, f"which {encoding} cannot carry")
    return as_bytes(value) if encoding == "binData" else value


def json_tags(tags: Tags) -> Json:
    for key, value in tags.items():
        if isinstance(value, float) and not math.isfinite(value):
            raise CannotEncode.because(
                f"tag {key!r} is {value}, which JSON cannot carry", code="bad-tag"
            )
        _refuse_past_64_bits(key, value)
    return dict(tags)


def _refuse_past_64_bits(key: str, value: TagValue) -> None:
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise CannotEncode.because(
            f"tag {key!r} is {value}, which does not fit 64 bits", code="bad-tag"
        )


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
            raise CannotEncode.because(
                f"column {name!r} is not numeric, and a {encoding} holds numbers"
            )
        if column.ndim > 1 and len(rows.names) > 1:
            raise CannotEncode.because(f"a {encoding} is one array, but {name!r} is one of several")
    return matrix(rows, datatype, null=False)


def _tf_tensor(rows: Rows, encoding: str) -> Tensor:
    if encoding != "tftensor":
        raise CannotEncode.because(
            f"Seldon has no encoding {encoding!r}",
            code="no-such-encoding",
            advice=f"use ndarray, tensor, tftensor, {', '.join(WHOLE_MESSAGES)}",
        )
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
    _refuse_outside_json(name, column)
    return cells(column)


def _refuse_outside_json(name: str, column: Array) -> None:
    if column.dtype.kind == "f":
        refuse_where(np.isinf(column), name, column, "which JSON cannot carry")
    _refuse_objects(name, column, integers_below=2**63)


def _refuse_objects(name: str, column: Array, integers_below: int) -> None:
    def fits(value: object) -> bool:
        if isinstance(value, int | float):
            return abs(value) <= integers_below if isinstance(value, int) else np.isfinite(value)
        if isinstance(value, list):
            return all(map(fits, value))
        if isinstance(value, dict):
            return all(map(is_text, value)) and all(map(fits, value.values()))
        return value is None or is_text(value) or isinstance(value, orjson.Fragment)

    if column.dtype == object:
        with suppress(TypeError):  # Most such columns hold only text, which one test can clear.
            if is_text("".join(column.ravel().tolist())):
                return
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
    return v2_rest(tensors, outputs=outputs, request_id=request_id, tags=tags)[0]


def v2_rest(
    tensors: Sequence[Tensor],
    *,
    outputs: Sequence[str] = (),
    request_id: str | None = None,
    tags: Tags | None = None,
    binary_inputs: Collection[str] = (),
    binary_outputs: bool = False,
) -> tuple[Json, list[bytes]]:
    """As `v2_json`, with the raw bytes of the `binary_inputs`, which follow the JSON."""
    request: Json = {} if request_id is None else {"id": request_id}
    # A server may apply the request's parameter only where no output is listed.
    asks_for_binary = {"binary_data_output": True} if binary_outputs and not outputs else {}
    if parameters := asks_for_binary | json_tags(tags or {}):
        request["parameters"] = parameters
    request["inputs"], raws = [], []
    for tensor in tensors:
        name, values, own = tensor.name, tensor.values, json_tags(tensor.parameters)
        entry: Json = {"name": name, "datatype": tensor.datatype, "shape": list(values.shape)}
        if name in binary_inputs:
            _refuse_nulls(tensor, "binary data")
            raws.append(to_raw(tensor))
            own[binary_data.SIZE] = len(raws[-1])
        else:
            _refuse_outside_json(name, np.atleast_1d(values))
            entry["data"] = cells(values.ravel())
        request["inputs"].append(entry | ({"parameters": own} if own else {}))
    if outputs:
        request["outputs"] = [
            {"name": name} | ({"parameters": {"binary_data": True}} if binary_outputs else {})
            for name in outputs
        ]
    return request, raws


def v2_flat_json(
    tensors: Sequence[Tensor], *, request_id: str | None = None, tags: Tags | None = None
) -> Json:
    """A request for Triton's generate extension, which has no shapes, datatypes or nulls."""
    request: Json = {} if request_id is None else {"id": request_id}
    if tags:
        request["parameters"] = json_tags(tags)
    for tensor in tensors:
        name, values = tensor.name, np.atleast_1d(tensor.values)
        if name in ("id", "parameters"):
            raise CannotEncode.because(
                f"the generate extension cannot carry an input called {name!r}"
            )
        refuse_where(missing(values), name, values, "which the generate extension cannot carry")
        _refuse_outside_json(name, values)
        flat = cells(values.ravel())
        request[name] = flat[0] if len(flat) == 1 else flat
    return request


def _refuse_nulls(tensor: Tensor, carrier: str) -> None:
    if tensor.values.dtype.kind != "f":
        values = np.atleast_1d(tensor.values)
        refuse_where(missing(values), tensor.name, values, f"which {carrier} cannot carry")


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
        _refuse_nulls(tensor, "V2 over gRPC")
        entry = request.inputs.add(
            name=tensor.name, datatype=tensor.datatype, shape=tensor.values.shape
        )
        set_parameters(entry.parameters, tensor.parameters)
        if raw:
            request.raw_input_contents.append(to_raw(tensor))
            continue
        field = contents_field(tensor.datatype)
        if field is None:
            raise CannotEncode.because(
                f"{tensor.name!r} is {tensor.datatype}, which travels only raw"
            )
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
        raise CannotEncode.because(f"the orient {orient} would merge rows that share a label")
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
    raise CannotEncode.because(
        f"there is no orient {orient!r}",
        code="no-such-encoding",
        advice="use dict, list, records, split or index",
    )


def json_rows(
    rows: Rows,
    layout: str,
    *,
    labels: Sequence[str | int] | None = None,
    omits: Mapping[str, Array] | None = None,
) -> Any:
    """The rows in one of pandas' orients, or in one of these layouts:

    `values` is a list for each row. `record` and `row` are one row, with and without its names.
    `instances` and `inputs` are TensorFlow Serving's row and column forms, which leave out the
    name of a lone column. `column` is a lone column's values, and `value` is one of them.
    `omits` is as in a `Dataset`. A layout without names has no way to leave an input out.
    """
    if layout in _ONE_ROW_OF:
        if len(rows) != 1:
            raise CannotEncode.because(
                f"the encoding {layout} holds one row, not {len(rows)}", code="one-row-only"
            )
        return json_rows(rows, _ONE_ROW_OF[layout], omits=omits)[0]
    if layout == "column":
        if len(rows.names) != 1:
            raise CannotEncode.because(
                f"`column` and `value` hold one column, not {len(rows.names)}"
            )
        layout = "inputs"
    if layout == "values":
        return _table(rows, {name: _json_cells(name, c) for name, c in rows.columns.items()})
    if layout in ("instances", "inputs"):
        if len(rows.names) == 1:
            return _json_cells(rows.names[0], rows.columns[rows.names[0]])
        layout = "records" if layout == "instances" else "list"
    absent = {
        name: may & lacks_value(rows.columns[name])
        for name, may in (omits or {}).items()
        if name in rows.columns
    }
    if layout not in ("records", "index"):  # A column stays for as long as any row needs it.
        kept = [name for name in rows.names if name not in absent or not absent[name].all()]
        return dataframe_json(rows.select(kept or rows.names), layout, labels=labels)
    frame = dataframe_json(rows, layout, labels=labels)
    records = list(frame.values()) if isinstance(frame, dict) else frame
    for name, lacking in absent.items():
        for place in np.flatnonzero(lacking):
            del records[place][name]
    return frame


def with_bytes_as(rows: Rows, spell: Callable[[bytes], Any]) -> Rows:
    """The rows with each value that is bytes spelled for JSON."""
    spell_each = np.frompyfunc(lambda v: spell(v) if isinstance(v, bytes) else v, 1, 1)
    binary = {
        name: spell_each(column)
        for name, column in rows.columns.items()
        if column.dtype == object and bytes in map(type, column.flat)
    }
    return Rows(rows.columns | binary) if binary else rows
