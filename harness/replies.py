"""Replies of every protocol as one Prediction. No I/O."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from google.protobuf import json_format
from google.protobuf.message import DecodeError

from harness._util.text import glimpse, sanitize
from harness.codecs import binary_data, envelope
from harness.codecs.outputs import UNNAMED, Prediction
from harness.codecs.strict_json import expect, flatten, optional
from harness.codecs.tensors import DATATYPES, as_text_array, from_raw, integers, shaped
from harness.errors import MalformedReply, NoAnswersAtPath, Refused, WrongRowCount
from harness.protos import tensorflow
from harness.rows import Answers, Array, as_column, from_values

_TF_DATATYPES = {info.tf_code: name for name, info in DATATYPES.items()}
_TF_NUMBERS = {"dtype", "floatVal", "float_val", "doubleVal", "double_val"}
_SPELLED_FLOATS = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_JSON_TYPES: dict[str, set[type]] = {"f": {int, float}, "b": {bool}, "O": {str}}
# Protobuf prints the largest float as the key, and then refuses to parse that as too large.
_WIDEST_FP32 = {sign * 3.4028235e38: sign * float(np.finfo(np.float32).max) for sign in (1, -1)}
_MOST_IMPLIED = 2**22
"""Elements that a shape may stand for without the reply holding them."""


def parse_proto(message_class: Any, body: bytes) -> Any:
    try:
        return message_class.FromString(body)
    except (DecodeError, UnicodeDecodeError):
        name = message_class.DESCRIPTOR.name
        raise MalformedReply.because(f"the reply is not a {name}", sanitize(body, 120)) from None


def v2_json(reply: Any, raw: bytes = b"") -> Prediction:
    """`raw` is what follows the JSON, where outputs came as binary data."""
    reply = expect(reply, dict, "the reply")
    if reply.get("outputs") is None and "error" in reply:
        raise MalformedReply.because(
            "an error came with a success status",
            glimpse(reply["error"], 300),
            code="error-with-success",
        )
    outputs: Answers = {}
    start = 0
    for output in expect(reply.get("outputs"), list, "`outputs`"):
        name = expect(expect(output, dict, "an output").get("name"), str, "an output's `name`")
        what = _new_output(name, outputs)
        datatype, shape = _datatype(what, output.get("datatype")), _shape(what, output.get("shape"))
        if (size := binary_data.size_of(output)) is not None:
            outputs[name] = from_raw(what, output["datatype"], shape, raw[start : start + size])
            start += size
            continue
        data = output.get("data")
        if not shape and data is not None and not isinstance(data, list):
            data = [data]  # a scalar's natural form
        flat, _ = flatten(expect(data, list, f"`data` of {what}"), what)
        outputs[name] = shaped(what, _typed(what, datatype, flat), shape)
    if start != len(raw):
        raise MalformedReply.because(
            f"the reply has {len(raw)} bytes of binary data, but declares {start}"
        )
    return Prediction(
        outputs,
        optional(reply.get("parameters"), dict, "`parameters`"),
        reply.get("model_name"),
        reply.get("model_version"),
        reply.get("id"),
    )


def v2_flat_json(event: dict[str, Any], datatypes: Mapping[str, str]) -> Prediction:
    """From Triton's generate extension, where outputs and parameters are top-level keys.

    `datatypes` has the declared outputs. Where there are none, every other key is an output.
    """
    fields = dict(event)
    names = [fields.pop(key, None) for key in ("model_name", "model_version", "id")]
    outputs: Answers = {}
    for name in [name for name in fields if name in datatypes or not datatypes]:
        what, value = _called(name), fields.pop(name)
        flat, shape = flatten(value if isinstance(value, list) else [value], what)
        datatype = datatypes.get(name)
        outputs[name] = (
            _typed(what, _datatype(what, datatype), flat) if datatype else _array(flat, shape)
        )
    return Prediction(outputs, fields, *names)


def v2_proto(reply: Any) -> Prediction:
    """From a ModelInferResponse, raw or typed."""
    raw = reply.raw_output_contents
    if raw and len(raw) != len(reply.outputs):
        raise MalformedReply.because(
            f"{len(reply.outputs)} outputs came with {len(raw)} raw entries"
        )
    outputs: Answers = {}
    for position, output in enumerate(reply.outputs):
        what = _new_output(output.name, outputs)
        datatype, shape = _datatype(what, output.datatype), _shape(what, list(output.shape))
        if raw and output.contents.ByteSize():
            raise MalformedReply.because(f"{what} has typed contents in a reply with raw contents")
        if raw:
            outputs[output.name] = from_raw(what, output.datatype, shape, raw[position])
        else:
            contents = DATATYPES[datatype].contents_field
            flat = list(getattr(output.contents, contents)) if contents else []
            outputs[output.name] = shaped(what, _from_field(what, datatype, flat), shape)
    return Prediction(
        outputs,
        read_parameters(reply.parameters),
        reply.model_name or None,
        reply.model_version or None,
        reply.id or None,
    )


def read_parameters(parameters: Any) -> dict[str, Any]:
    """A V2 `parameters` map as Python values."""
    return {
        key: getattr(value, choice) if (choice := value.WhichOneof("parameter_choice")) else None
        for key, value in parameters.items()
    }


def _called(name: str) -> str:
    """How messages name an output. Masking it anew would be much of the cost of a small event."""
    return (_masked if len(name) < 100 else _masked.__wrapped__)(name)


@lru_cache(256)
def _masked(name: str) -> str:
    return f"output {glimpse(name)}"


def _new_output(name: str, outputs: Answers) -> str:
    what = _called(name)
    if name in outputs:
        raise MalformedReply.because(f"{what} is in the reply twice")
    return what


def _datatype(what: str, datatype: Any) -> str:
    if datatype == "BF16":  # NumPy lacks it, and FP32 holds each of its values
        return "FP32"
    if expect(datatype, str, f"`datatype` of {what}") not in DATATYPES:
        raise MalformedReply.because(f"{what} has an unknown datatype", glimpse(datatype))
    return str(datatype)


def _shape(what: str, shape: Any) -> list[int]:
    sizes = expect(shape, list, f"`shape` of {what}")
    is_valid = len(sizes) <= 32 and all(type(size) is int and size >= 0 for size in sizes)
    # [2000000000, 0] holds no element, yet whoever walks its rows would fill the memory.
    if not is_valid or (0 in sizes and math.prod(sizes[: sizes.index(0)]) > _MOST_IMPLIED):
        raise MalformedReply.because(f"{what} has an impossible shape", glimpse(sizes))
    return sizes


def _from_field(what: str, datatype: str, flat: list[Any]) -> Array:
    return as_text_array(flat) if datatype == "BYTES" else _typed(what, datatype, flat)


def _typed(what: str, datatype: str, flat: list[Any]) -> Array:
    """Elements as their declared datatype, refusing any that would change on the way."""
    dtype = DATATYPES[datatype].dtype
    kinds = set(map(type, flat)) - {type(None)}
    if dtype.kind == "f" and str in kinds:
        flat = [_SPELLED_FLOATS.get(v, v) if isinstance(v, str) else v for v in flat]
    elif dtype.kind in "iu" and float in kinds:
        flat = [int(v) if isinstance(v, float) and v.is_integer() else v for v in flat]
    elif dtype.kind == "b" and int in kinds:
        flat = [bool(v) if v in (0, 1) else v for v in flat]
    allowed = _JSON_TYPES.get(dtype.kind, {int}) | {type(None)}
    if not kinds <= allowed:
        for value in flat:
            if type(value) not in allowed:
                raise MalformedReply.because(
                    f"{what} is {datatype} but holds another type", glimpse(value)
                )
    try:
        if dtype.kind in "fO":
            with np.errstate(over="raise"):
                return np.array(flat, dtype=dtype)
        filled = [value or 0 for value in flat]
        if filled and not (min(filled) in (held := integers(dtype)) and max(filled) in held):
            raise OverflowError
        array = np.array(filled, dtype)
    except (OverflowError, FloatingPointError):
        raise MalformedReply.because(
            f"{what} holds a number outside the range of {datatype}"
        ) from None
    return np.ma.MaskedArray(array, [value is None for value in flat]) if None in flat else array


def seldon_json(reply: Any) -> Prediction:
    reply = expect(reply, dict, "the reply")
    status = optional(reply.get("status"), dict, "`status`")
    if status.get("status") in (1, "FAILURE"):
        raise MalformedReply.because(
            "an error came with a success status", glimpse(status, 300), code="error-with-success"
        )
    data = optional(reply.get("data"), dict, "`data`")
    if data.get("tensor") is not None:
        tensor = expect(data["tensor"], dict, "`tensor`")
        flat = optional(tensor.get("values"), list, "the tensor's `values`")
        shape = _shape("the tensor", tensor.get("shape", []))
        outputs = {UNNAMED: _seldon_tensor(_typed("the tensor", "FP64", flat), shape)}
    elif data.get("ndarray") is not None:
        outputs = {UNNAMED: _untyped(expect(data["ndarray"], list, "`ndarray`"))}
    elif data.get("tftensor") is not None:
        outputs = {UNNAMED: _tf_array(_tf_from_json(expect(data["tftensor"], dict, "`tftensor`")))}
    else:
        outputs = _other_payload(reply.get("jsonData"), reply.get("strData"), reply.get("binData"))
    meta = optional(reply.get("meta"), dict, "`meta`")
    return Prediction(
        outputs,
        optional(meta.get("tags"), dict, "`meta.tags`"),
        id=meta.get("puid") or None,
        column_names=optional(data.get("names"), list, "`names`"),
        routing=optional(meta.get("routing"), dict, "`meta.routing`"),
    )


def seldon_proto(reply: Any) -> Prediction:
    """From a SeldonMessage. gRPC lets a failure travel in its `status`, which is a refusal."""
    if reply.status.status == 1:
        raise Refused("OK", f"status FAILURE {reply.status.code}: {sanitize(reply.status.info)}")
    data = reply.data
    match data.WhichOneof("data_oneof") or reply.WhichOneof("data_oneof"):
        case "tensor":
            shape = _shape("the tensor", list(data.tensor.shape))
            outputs = {UNNAMED: _seldon_tensor(np.array(data.tensor.values, np.float64), shape)}
        case "ndarray":
            outputs = {UNNAMED: _untyped([read_value(value) for value in data.ndarray.values])}
        case "tftensor":
            outputs = {UNNAMED: _tf_array(data.tftensor)}
        case "strData":
            outputs = _other_payload(None, reply.strData, None)
        case "binData":
            outputs = {UNNAMED: as_text_array([reply.binData])}
        case _:
            outputs = _other_payload(read_value(reply.jsonData), None, None)
    return Prediction(
        outputs,
        {key: read_value(value) for key, value in reply.meta.tags.items()},
        id=reply.meta.puid or None,
        column_names=list(data.names),
        routing=dict(reply.meta.routing),
    )


def read_value(value: Any) -> Any:
    """A protobuf Value as Python values. Unlike protobuf's own JSON, it keeps NaN."""
    match kind := value.WhichOneof("kind"):
        case None | "null_value":
            return None
        case "list_value":
            return [read_value(inner) for inner in value.list_value.values]
        case "struct_value":
            return {key: read_value(inner) for key, inner in value.struct_value.fields.items()}
    return getattr(value, kind)


def _seldon_tensor(flat: Array, shape: list[int]) -> Array:
    return shaped("the tensor", flat, shape or [flat.size])


def _other_payload(json_data: Any, text: Any, encoded: Any) -> Answers:
    if isinstance(json_data, dict):
        return {key: _untyped(v if isinstance(v, list) else [v]) for key, v in json_data.items()}
    if isinstance(json_data, list):
        return {UNNAMED: _untyped(json_data)}
    if encoded is not None:
        holder = _tf_from_json({"tensorContent": expect(encoded, str, "`binData`")}, "`binData`")
        return {UNNAMED: as_text_array([holder.tensor_content])}
    if json_data is None and text is None:
        raise MalformedReply.because("the reply holds no payload")
    return {UNNAMED: _untyped([text if json_data is None else json_data])}


def _tf_from_json(fields: dict[str, Any], what: str = "`tftensor`") -> Any:
    for key in fields.keys() & _TF_NUMBERS:  # protobuf would read true as 1
        if bool in map(type, fields[key] if isinstance(fields[key], list) else [fields[key]]):
            raise MalformedReply.because(f"`{key}` of {what} holds a boolean")
    if isinstance(floats := fields.get("floatVal"), list):
        exact = [_WIDEST_FP32.get(v, v) if isinstance(v, float) else v for v in floats]
        fields = fields | {"floatVal": exact}
    try:
        return json_format.ParseDict(fields, tensorflow.TensorProto(), ignore_unknown_fields=True)
    except (json_format.ParseError, TypeError, ValueError) as error:
        raise MalformedReply.because(f"{what} cannot be read", sanitize(str(error), 160)) from None


def _tf_array(tensor: Any) -> Array:
    what = "the tftensor"
    if tensor.dtype not in _TF_DATATYPES:
        raise MalformedReply.because(
            f"{what} has dtype {tensor.dtype}, which the harness cannot read"
        )
    datatype = _TF_DATATYPES[tensor.dtype]
    shape = _shape(what, [dim.size for dim in tensor.tensor_shape.dim])
    if tensor.tensor_content:
        return from_raw(what, datatype, shape, tensor.tensor_content)
    listed = list(getattr(tensor, DATATYPES[datatype].tf_field))
    if datatype == "FP16":
        flat: Array = _typed(what, "UINT16", listed).view("<f2")
    else:
        flat = _from_field(what, datatype, listed)
    if flat.size < math.prod(shape) <= _MOST_IMPLIED:  # TensorFlow repeats the last value, or zero
        last = flat[-1] if flat.size else "" if datatype == "BYTES" else 0
        whole = np.empty(math.prod(shape), flat.dtype)
        whole[: flat.size], whole[flat.size :] = flat, last
        flat = whole
    return shaped(what, flat, shape)


def _untyped(nested: list[Any]) -> Array:
    """JSON values as an array, which is ragged where the rows are lists of unequal shapes."""
    try:
        flat, shape = flatten(nested, "the answer")
    except MalformedReply:
        with suppress(MalformedReply):
            return from_values(
                [_array(*flatten(expect(r, list, "a row"), "a row")) for r in nested]
            )
        flat, shape = nested, [len(nested)]  # anything else stays whole, one object a row
    return _array(flat, shape)


def _array(flat: list[Any], shape: list[int]) -> Array:
    column = as_column(np.fromiter(flat, dtype=object, count=len(flat)))
    return shaped("the answer", column, shape)


def dataframe_json(
    reply: Any, labels: Sequence[str], path: str | None = None, wanted: Sequence[str] = ()
) -> Prediction:
    """The answers at `path`: a column, or a frame in any orient, put in the order of `labels`.

    A `wanted` output may be a path to a column, or into the object that each row has.
    """
    answers, name = _answers_at(reply, path)
    nested = {
        key: column
        for key in wanted
        if "." in key
        and isinstance(answers, dict)
        and isinstance(column := envelope.gather(answers, key), list)
    }
    has_all = nested and len(nested) == len(wanted)
    columns = nested if has_all else _frame_columns(answers, labels, name) | nested
    if lacking := [key for key in wanted if key not in columns]:
        columns |= _inside(_records(columns, len(labels)), lacking)
        if name in columns and answers is columns[name]:
            columns |= _inside(columns[name], lacking)  # Rows whose keys differ were kept whole.
    return Prediction({key: _untyped(values) for key, values in columns.items()})


def _records(columns: dict[str, list[Any]], count: int) -> list[Any]:
    whole = {key: column for key, column in columns.items() if len(column) == count}
    return [{key: column[row] for key, column in whole.items()} for row in range(count)]


def _inside(records: list[Any], paths: Sequence[str]) -> dict[str, list[Any]]:
    found = {path: [envelope.gather(record, path) for record in records] for path in paths}
    return {path: values for path, values in found.items() if envelope.ABSENT not in values}


def one_row_json(reply: Any, path: str | None = None, wanted: Sequence[str] = ()) -> Prediction:
    """One row's answer at `path`: any value, or an object with a key for each output."""
    answer, name = _answers_at(reply, path)
    named = answer if isinstance(answer, dict) else {name: answer}
    columns = {key: [value] for key, value in named.items()}
    if lacking := [key for key in wanted if key not in columns]:
        columns |= _inside([answer], lacking) or _inside([named], lacking)
    return Prediction({key: _untyped(values) for key, values in columns.items()})


def as_lists(reply: Any, labels: Sequence[str], depth: int = 4) -> Any:
    """The reply with each frame or column that goes by row labels as a plain list."""
    if not (isinstance(reply, dict) and depth):
        return reply
    if reply.keys() == set(labels):
        return [reply[label] for label in labels]
    if {"columns", "data"} <= reply.keys():
        with suppress(MalformedReply):
            return as_lists(_split_records(reply), labels)
    return {key: as_lists(inner, labels, depth - 1) for key, inner in reply.items()}


def place_of_answers(reply: Any, path: str | None) -> str:
    if path is None:
        return "predictions" if isinstance(reply, dict) and "predictions" in reply else ""
    return path


def refuse_error_object(reply: Any) -> None:
    """Otherwise the text of an error could pass for an output."""
    if isinstance(reply, dict) and isinstance(error := reply.get("error"), str | dict) and error:
        raise MalformedReply.because(
            "an error came with a success status", glimpse(error, 300), code="error-with-success"
        )


def _answers_at(reply: Any, path: str | None) -> tuple[Any, str]:
    """What is at `path`, and the name that a lone output there gets."""
    path = place_of_answers(reply, path)
    if (answers := envelope.find(reply, path)) is envelope.ABSENT:
        raise NoAnswersAtPath.because(
            f"the reply has no `{path}`, the `reply_path`", glimpse(reply, 160)
        )
    return answers, [UNNAMED, *envelope.steps(path)][-1]


def _frame_columns(frame: Any, labels: Sequence[str], name: str) -> dict[str, list[Any]]:
    if isinstance(frame, dict) and frame.keys() == set(labels):
        frame = [frame[label] for label in labels]
    if isinstance(frame, list):
        if frame and all(isinstance(row, dict) and row.keys() == frame[0].keys() for row in frame):
            return {key: [row[key] for row in frame] for key in frame[0]}
        return {name: frame}
    if isinstance(frame, dict) and {"columns", "data"} <= frame.keys():
        return _frame_columns(_split_records(frame), labels, name)
    columns: dict[str, list[Any]] = {}
    for key, column in expect(frame, dict, "the answers").items():
        if isinstance(column, dict) and column.keys() == set(labels):
            columns[key] = [column[label] for label in labels]
        elif isinstance(column, list) and not key.isdigit():
            columns[key] = column
        elif isinstance(column, dict) and not column.keys().isdisjoint(labels):
            raise WrongRowCount.because(
                f"column {glimpse(key)} has other row labels than those sent"
            )
    if not columns:
        raise MalformedReply.because(
            f"the reply has no answer for each of the {len(labels)} row labels sent "
            "(`reply_path` says where to look)",
            glimpse(frame, 160),
        )
    return columns


def _split_records(frame: dict[str, Any]) -> list[Any] | dict[str, Any]:
    names = [str(name) for name in expect(frame["columns"], list, "`columns`")]
    rows = [expect(row, list, "a row of `data`") for row in expect(frame["data"], list, "`data`")]
    records = [_paired(names, row, "`columns`") for row in rows]
    if "index" not in frame:
        return records
    labels = [str(label) for label in expect(frame["index"], list, "`index`")]
    return _paired(labels, records, "`index`")


def _paired(keys: list[str], values: list[Any], what: str) -> dict[str, Any]:
    pairs = dict(zip(keys, values, strict=False))
    if not len(pairs) == len(keys) == len(values):
        raise MalformedReply.because(f"{what} repeats a name, or does not fit `data`")
    return pairs
