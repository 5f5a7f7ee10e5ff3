"""Valid replies to start from, and edits that keep them JSON so that they get past the parser."""

import copy
from collections.abc import Iterator
from typing import Any

V2: list[Any] = [
    {
        "model_name": "m",
        "parameters": {"t": 1},
        "outputs": [{"name": "p", "datatype": datatype, "shape": [2, 1], "data": data}],
    }
    for datatype, data in {
        "FP32": [[0.5], [1]],
        "INT8": [1, 2],
        "UINT64": [1, 2],
        "BOOL": [True, False],
        "BYTES": ["a", "b"],
    }.items()
]
_SHAPE = {"dim": [{"size": "2"}, {"size": "1"}]}
SELDON: list[Any] = [
    {"data": {"names": ["p"], "ndarray": [[0.5], [1]]}, "meta": {"tags": {"t": 1}, "puid": "7"}},
    {"data": {"tensor": {"shape": [2, 1], "values": [0.5, 1]}}, "status": {"code": 200}},
    {"data": {"tftensor": {"dtype": "DT_FLOAT", "tensorShape": _SHAPE, "floatVal": [0.5]}}},
    {"data": {"tftensor": {"dtype": 19, "tensorShape": _SHAPE, "halfVal": [1, 2]}}},
    {"data": {"tftensor": {"dtype": 7, "tensorShape": _SHAPE, "stringVal": ["YQ=="]}}},
    {"data": {"tftensor": {"dtype": 4, "tensorShape": _SHAPE, "tensorContent": "AQI="}}},
    {"jsonData": {"p": [1, "a"]}, "meta": {"routing": {"ab": 1}}},
    {"binData": "AQI="},
    {"strData": "a"},
]
FRAMES: list[Any] = [
    {"predictions": {"0": [0.5], "1": [1]}},
    {"p": {"0": 0.5, "1": 1}, "q": ["a", None]},
    [{"p": 0.5}, {"p": 1}],
    {"index": [0, 1], "columns": ["p"], "data": [[0.5], [1]]},
]

_VALUES: list[Any] = [
    *(None, True, False, 0, 1, -1, 2, 7, 19, 256, 2**31, 2**53 + 1, -(2**63), 2**64 - 1),
    *(0.5, -0.0, 1e39, 1e308, "", "0", "1", "NaN", "-Infinity", "FP16", "BYTES", "FAILURE", "é"),
    *([], {}, [[]], [None], [0, 2**62], [2**20, 0], [1] * 32, {"0": 1, "1": 2}),
]


def edited(documents: list[Any], script: bytes) -> Any:
    """The first byte picks a document. Each further three pick a place, an edit and a value."""
    root = [copy.deepcopy(documents[script[0] % len(documents)] if script else None)]
    for place, edit, choice in zip(script[1:25:3], script[2::3], script[3::3], strict=False):
        places = list(_places(root))
        parent, key = places[place % len(places)]
        value = copy.deepcopy(_VALUES[choice % len(_VALUES)])
        match edit % 5:
            case 0 if parent is not root:
                del parent[key]
            case 1 if isinstance(parent, list):
                parent.append(value)
            case 2:
                parent[key] = [parent[key]]
            case 3:
                other, its_key = places[choice % len(places)]
                parent[key] = copy.deepcopy(other[its_key])
            case _:
                parent[key] = value
    return root[0]


def _places(parent: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(parent, dict | list):
        for key in parent if isinstance(parent, dict) else range(len(parent)):
            yield parent, key
            yield from _places(parent[key])
