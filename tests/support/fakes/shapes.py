"""Models that are not one matrix in and one column out, behind the strict kind of V2 server.

Like Triton, it checks names, datatypes and shapes, and carries half floats over REST only as binary
data. It shares no codec with the harness.
"""

import json
import zlib
from collections.abc import Callable
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import tomli_w

from tests.support.fakes import Fake
from tests.support.fakes.model import BadInput, Model
from tests.support.fakes.serving import grpc_server, http_server
from tests.support.fakes.v2 import V2
from tests.support.fakes.v2_wire import Message, Tensor


@dataclass
class Shaped:
    inputs: dict
    """Each input's datatype and shape. `outputs` has the same form."""
    outputs: dict
    function: Callable
    """From the inputs as keywords to the outputs in order."""
    row: Callable
    """From a number to that row's inputs."""
    keys: dict = field(default_factory=dict)
    """What the target file must say. `inputs` goes into its [[data]]."""


def _detect(image):
    found = np.arange(int(image.sum()) % 4) + image.mean()
    return found[:, None] + np.arange(4), np.arange(len(found))


def _pairs(n):
    return {"x": [n / 4, 1.5]}


_X, _Y = {"x": ("FP32", [-1, 2])}, {"y": ("FP32", [-1, 1])}
_HALVES = ("FP16", "BF16")
_ALONE = {"batch_axis": False}
_X_SPEC = {"name": "x", "datatype": "FP32", "shape": [-1, 2]}
MODELS = {
    "no_batch_axis": Shaped(
        {"scale": ("FP32", []), "x": ("FP32", [2])},
        {"y": ("FP32", [2])},
        lambda scale, x: [x * scale],
        lambda n: {"scale": n + 0.5} | _pairs(n),
        _ALONE,
    ),
    "graph": Shaped(
        {"nodes": ("FP32", [-1]), "edges": ("INT64", [-1, 2])},
        {"y": ("FP32", [])},
        lambda nodes, edges: [nodes.sum() + edges.sum()],
        lambda n: {"nodes": [n + 0.5] * (1 + n % 4), "edges": [[0, n]] * (n % 3)},
        _ALONE,
    ),
    "detector": Shaped(
        {"image": ("FP32", [-1, 2, 2])},
        {"boxes": ("FP32", [-1, 4]), "labels": ("INT64", [-1])},
        _detect,
        lambda n: {"image": [[n, 0.5], [0.25, 0.25]]},
        _ALONE,
    ),
    "tagger": Shaped(
        {"ids": ("INT64", [-1, -1])},
        {"y": ("FP32", [-1, -1])},
        lambda ids: [np.sin(ids)],
        lambda n: {"ids": list(range(n, n + 1 + n % 3))},
    ),
    "optional": Shaped(
        _X | {"bias": ("FP32", [-1, 1])},
        _Y,
        lambda x, bias=100: [x[:, :1] + bias],
        lambda n: _pairs(n) | {"bias": n + 0.5 if n % 2 else None},
        {
            "inputs": [
                _X_SPEC,
                {"name": "bias", "datatype": "FP32", "shape": [-1, 1], "optional": True},
            ]
        },
    ),
    "parameters": Shaped(
        _X,
        _Y,
        lambda x: [x[:, :1]],
        _pairs,
        {"parameters": {"sequence_id": 7}, "inputs": [_X_SPEC | {"parameters": {"unit": "m"}}]},
    ),
    "fp16": Shaped(
        {"x": ("FP16", [-1, 2])}, {"y": ("FP16", [-1, 1])}, lambda x: [x[:, :1]], _pairs
    ),
    "bf16": Shaped(
        {"x": ("BF16", [-1, 2])}, {"y": ("BF16", [-1, 1])}, lambda x: [x[:, :1]], _pairs
    ),
    "nan": Shaped(
        _X | {"text": ("BYTES", [-1, 1])},
        _Y,
        lambda x, text: [np.isnan(x[:, 1:]) + x[:, :1] + [[zlib.crc32(t) % 9] for (t,) in text]],
        lambda n: {"x": [n / 4, None if n % 2 else 1.5], "text": f"row {n}"},
    ),
}


class Strict(V2):
    """`model.batches` collects the size of each batch. The flag `reversed` turns each one round."""

    def __init__(self, shaped, flags):
        super().__init__(Model({"binary", "raw_replies", *flags}))
        self.shaped, self.model.batches = shaped, []

    def _metadata(self, model, version):
        self._find(model, version)
        sides = {"inputs": self.shaped.inputs, "outputs": self.shaped.outputs}
        spelling = {"outputs": "-0"} if self.has("misspelled_outputs") else {}
        return {"name": model, "platform": "fake"} | {
            side: [
                {"name": name + spelling.get(side, ""), "datatype": datatype, "shape": shape}
                for name, (datatype, shape) in tensors.items()
            ]
            for side, tensors in sides.items()
        }

    def _predict(self, request):
        shaped, specs = self.shaped, self.shaped.keys.get("inputs", ())
        arrays = {tensor.name: self._array(tensor) for tensor in request.tensors}
        if shaped.inputs.keys() - arrays.keys() - {s["name"] for s in specs if "optional" in s}:
            raise BadInput("an input is absent")
        sent = {tensor.name: tensor.parameters for tensor in request.tensors}
        needed = [(s["parameters"], sent[s["name"]]) for s in specs if "parameters" in s]
        for wanted, given in [(shaped.keys.get("parameters", {}), request.parameters), *needed]:
            if not wanted.items() <= given.items():
                raise BadInput("a parameter is absent")
        if shaped.keys.get("batch_axis", True):
            size, *others = {len(array) for array in arrays.values()}
            if others:
                raise BadInput("the inputs have different batch sizes")
            self.model.batches.append(size)
        tensors, results = [], map(np.asarray, shaped.function(**arrays))
        for (name, (datatype, _)), array in zip(shaped.outputs.items(), results, strict=True):
            default = request.parameters.get("binary_data_output") and not request.wanted
            is_binary = request.wanted.get(name, {}).get("binary_data", default)
            if datatype in _HALVES and request.is_rest and not is_binary:
                raise BadInput(f"{datatype} cannot leave as JSON")
            values = (array[::-1] if self.has("reversed") else array).ravel().tolist()
            tensors.append(Tensor(name, datatype, list(array.shape), values))
        return Message(tensors, request.model)

    def _array(self, tensor):
        datatype, shape = self.shaped.inputs.get(tensor.name, (None, []))
        fits = len(shape) == len(tensor.shape) and all(
            wanted in (-1, size) for wanted, size in zip(shape, tensor.shape, strict=True)
        )
        if datatype != tensor.datatype or not fits:
            raise BadInput(f"{tensor.name} is not as declared")
        if None in tensor.values or (tensor.is_json and datatype in _HALVES):
            raise BadInput(f"{tensor.name} cannot come as JSON")
        kind = object if datatype == "BYTES" else None
        return np.array(tensor.values, kind).reshape(tensor.shape)


@contextmanager
def shaped_server(folder, model, *flags, name=None, rows=range(12), encodings=(), **keys):
    """Serves one of MODELS over REST and gRPC, and writes its rows and target file in `folder`."""
    shaped, name = MODELS[model], name or model
    server, keys = Strict(shaped, flags), shaped.keys | keys
    lines = (json.dumps(shaped.row(number)) + "\n" for number in rows)
    Path(folder, f"{name}.jsonl").write_text("".join(lines), encoding="utf-8")
    with ExitStack() as stack:
        rest = stack.enter_context(http_server(server.rest))
        grpc = stack.enter_context(grpc_server(server.grpc))
        table = {
            "name": name,
            "model": "risk",
            "endpoints": [
                {"protocol": "v2-rest", "url": rest, "encodings": list(encodings)},
                {"protocol": "v2-grpc", "url": grpc},
            ],
            "data": [{"file": f"{name}.jsonl", "inputs": keys.pop("inputs", [])}],
        }
        file = Path(folder, f"{name}.toml")
        file.write_text(tomli_w.dumps(table | keys), encoding="utf-8")
        yield Fake(file, server.model, {"v2-rest": rest, "v2-grpc": grpc})
