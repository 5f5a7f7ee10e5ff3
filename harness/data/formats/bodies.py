"""The rows in saved request bodies: MLflow's, V1's, TensorFlow Serving's, Seldon's and Azure's.

V2 bodies describe their own tensors, and are read in tensor_files.py.
"""

import base64
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from harness.data.formats.json_text import json_values
from harness.errors import DataError
from harness.rows import data_error, find_name
from harness.target.data import Data

UNNAMED = "input"
"""The column for rows that a body does not name."""
SETTINGS = {"params", "parameters", "signature_name", "meta"}
"""What a body may hold beside its rows. Any other key makes the object a row of its own."""


def holds_bodies(spec: Data, first_values: Sequence[Any]) -> bool:
    """Whether a file that starts with these one or two values holds bodies, and not records."""
    if not first_values or (key := rows_key(first_values[0])) is None:
        return False
    if find_name(key, [*spec.columns, *spec.rename, *(tensor.name for tensor in spec.inputs)]):
        return False
    held = first_values[0].get(key)
    # Lines of {"inputs": [1, 2]} are more likely rows of one vector than batches of numbers.
    is_vector = isinstance(held, list) and not any(isinstance(v, list | dict) for v in held)
    return not (key == "inputs" and is_vector and len(first_values) > 1)


def rows_in_bodies(spec: Data) -> Iterator[dict[str, Any]]:
    for place, body in json_values(spec):
        where = f"{spec.file}: the request on {place}"
        try:
            rows = rows_in(body, spec)
        except DataError as error:
            raise DataError(error.reason.within(where)) from None
        except (ValueError, TypeError, KeyError) as error:
            raise data_error(f"{where} is malformed", error) from None
        yield from rows


def rows_key(body: Any) -> str | None:
    """The key under which a body holds its rows."""
    if not isinstance(body, dict):
        return None
    match {key: held for key, held in body.items() if key not in SETTINGS}:
        case {"columns": list(), "data": [list(), *_], **rest} if rest.keys() <= {"index"}:
            return "columns"  # pandas' split form, which MLflow 1 took bare
        case others if len(others) > 1:
            return None
        case (
            {"dataframe_split": dict()}
            | {"dataframe_records": list()}
            | {"instances": list()}
            | {"inputs": list() | dict()}
            | {"input_data": list() | dict()}
            | {"data": {"ndarray": list()} | {"tensor": dict()}}
            | {"jsonData": dict()}
            | {"strData": str()}
            | {"binData": str()}
        ) as only:
            return str(next(iter(only)))
    return None


def rows_in(body: Any, spec: Data) -> list[dict[str, Any]]:
    if (key := rows_key(body)) is None:
        raise data_error("it is not a request body, unlike the first value in the file")
    held = body if key == "columns" else body[key]
    match key, held:
        case "jsonData", _:
            return [held]
        case "strData" | "binData", _:
            return _named([held if key == "strData" else base64.b64decode(held)], (), spec)
        case "data", {"ndarray": rows}:
            return _named(rows, held.get("names"), spec)
        case "data", {"tensor": tensor}:
            values = np.array(tensor["values"], float).reshape(tensor["shape"])
            return _named(values.tolist(), held.get("names"), spec)
        case _, list():
            return _named(held, (), spec)
        case _ if (
            key != "inputs" and "data" in held and held.keys() <= {"columns", "index", "data"}
        ):
            return _named(held["data"], held.get("columns"), spec)
    # A list for each input holds a batch. Any other object is one row.
    lengths = {len(value) if isinstance(value, list) else None for value in held.values()}
    if len(lengths) != 1 or None in lengths or not spec.batch_axis:
        return [held]
    return [dict(zip(held, row, strict=True)) for row in zip(*held.values(), strict=True)]


def _named(rows: list[Any], names: Sequence[Any] | None, spec: Data) -> list[dict[str, Any]]:
    if all(isinstance(row, dict) for row in rows):
        return rows
    if not spec.batch_axis or (names and len(names) > 1 and not isinstance(rows[0], list)):
        rows = [rows]
    if not names and len(spec.columns) < 2:
        return [{next(iter(spec.columns), UNNAMED): row} for row in rows]
    names = names or spec.columns
    if len(names) == 1 and not all(isinstance(row, list) and len(row) == 1 for row in rows):
        return [{str(names[0]): row} for row in rows]
    if any(not isinstance(row, list) or len(row) != len(names) for row in rows):
        raise data_error(f"a row does not hold one value for each of the {len(names)} columns")
    return [dict(zip(map(str, names), row, strict=True)) for row in rows]
