"""The payloads of a SeldonMessage in its JSON form, as the fake server reads and writes them."""

import base64
import binascii
import math

import numpy as np

from tests.support.fakes.model import BadInput

_TF_TYPES = {1: "DT_FLOAT", 2: "DT_DOUBLE", 3: "DT_INT32", 9: "DT_INT64"}
_TF_LAYOUTS = {"DT_FLOAT": "<f4", "DT_DOUBLE": "<f8", "DT_INT32": "<i4", "DT_INT64": "<i8"}
_SPELLINGS = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def read_payload(message, has):
    """An array, text, bytes or a dict. `has` says which faults are planted."""
    data = message.get("data", {})
    if "tensor" in data:
        return _read_tensor(data["tensor"], has)
    if "tftensor" in data:
        return _read_tftensor(data["tftensor"], has)
    if "ndarray" in data:
        array = np.array(data["ndarray"], dtype=object)
        if any(isinstance(cell, list) for cell in array.flat):
            raise BadInput("the rows differ in length")
        return array
    if "binData" in message:
        try:
            content = base64.b64decode(message["binData"], validate=not has("skips_bad_base64"))
        except binascii.Error as error:
            raise BadInput(str(error)) from None
        return content.rstrip(b"\xff") if has("trims_bytes") else content
    if "strData" in message:
        return message["strData"].partition("\0")[0] if has("cuts_text") else message["strData"]
    if "jsonData" in message:
        return {k: v for k, v in message["jsonData"].items() if v or not has("drops_falsy_json")}
    raise BadInput("there is no payload")


def _read_tensor(tensor, has):
    shape, values = tensor.get("shape", []), np.array(tensor.get("values", []), dtype=float)
    if has("keeps_last_values"):
        values = values[-math.prod(shape) :]
    if values.size != math.prod(shape):
        raise BadInput(f"{values.size} values do not fill {shape}")
    if has("refuses_nan") and not np.isfinite(values).all():
        raise BadInput("the values must be finite")
    if has("zeroes_nan"):
        values = np.nan_to_num(values)
    if has("single_precision"):
        values = values.clip(-1e38, 1e38).astype(np.float32).astype(float)
    return values.reshape(shape, order="F" if has("column_major") else "C")


def _read_tftensor(tensor, has):
    layout = _TF_LAYOUTS[_TF_TYPES.get(tensor["dtype"], tensor["dtype"])]
    if "tensorContent" in tensor:
        layout = layout.replace("<i", ">i") if has("big_endian") else layout
        values = np.frombuffer(base64.b64decode(tensor["tensorContent"]), layout)
    else:
        values = np.array(tensor["floatVal"], layout)
    return values.reshape([int(size["size"]) for size in tensor["tensorShape"]["dim"]])


def write_payload(payload, request, has):
    """The fields of a reply that hold `payload`, in the kind of array that the request used."""
    if isinstance(payload, str):
        return {"strData": payload}
    if isinstance(payload, dict):
        return {"jsonData": payload}
    if isinstance(payload, bytes):
        if has("url_safe_base64"):
            return {"binData": base64.urlsafe_b64encode(payload).decode().rstrip("=")}
        return {"binData": base64.b64encode(payload).decode()}
    cells = payload.ravel().tolist()
    if has("booleans_as_numbers"):
        payload = payload + 0 if any(isinstance(cell, bool) for cell in cells) else payload
    is_numeric = all(type(cell) in (int, float) for cell in cells)
    if is_numeric and has("always_tftensor"):
        shape = {"dim": [{"size": size} for size in payload.shape]}
        listed = [_spelled(cell) for cell in cells]
        data = {"tftensor": {"dtype": 2, "tensor_shape": shape, "double_val": listed}}
    elif is_numeric and (has("always_tensor") or "ndarray" not in request.get("data", {})):
        listed = cells if has("bare_nan") else [_spelled(cell) for cell in cells]
        data = {"tensor": {"shape": list(payload.shape), "values": listed}}
    else:
        data = {"ndarray": payload.tolist()}
    if payload.ndim > 1 and not has("no_names"):
        data["names"] = [f"t:{column}" for column in range(payload.shape[1])]
    return {"data": data}


def _spelled(number):
    return _SPELLINGS.get(repr(number), number)
