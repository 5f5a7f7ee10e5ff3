"""nginx as a model server that does no work, and the files that point the tools at it."""

import json
import os
import random
import re
import signal
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from google.protobuf import json_format

from harness.clients import connect
from harness.data import DataFile
from harness.data.formats.parquet import database
from harness.protos import inference
from harness.rows import Array
from harness.target import load_target

SCRIPTS = Path(__file__).with_name("scripts")
HTTP, GRPC, JSON = "v2-rest", "v2-grpc", "json"
PROTOCOLS = {GRPC: "gRPC", HTTP: "HTTP"}
PATHS = {HTTP: "/v2/models/null/infer", GRPC: "/inference.GRPCInferenceService/ModelInfer"}
ANSWER = 0.229863
"""As an FP32 its bytes are printable and the lowest is a digit, so nginx can vary it."""
_ID = "i" * 32  # as long as nginx's $request_id, so the message's lengths still hold


@dataclass(frozen=True)
class Model:
    name: str
    shape: tuple[int, ...]
    outputs: int
    http_encoding: str
    json_answer: list[Any] = field(default_factory=list, compare=False)
    """Set for a model behind a plain JSON route, which takes a text in place of a tensor."""


SMALL = Model("a small row", (120,), 1, "json")
IMAGE = Model("an image", (3, 224, 224), 1000, "binary")
RANKING = Model(
    "a ranked list of ten",
    *((), 10, "record"),
    [{"index": 7 * n % 100, "score": round(0.912341 - n / 13, 6)} for n in range(10)],
)
EMBEDDING = Model(
    "an embedding of 384 floats",
    *((), 384, "record"),
    [(-1) ** n * round(0.010001 + 37 * n % 384 / 5000, 6) for n in range(384)],
)


@dataclass
class NullServer:
    folder: Path
    """Holds target.toml, the rows and the first row's request in each tool's form."""
    ports: dict[str, int]
    pid: int
    model: Model
    _polls: int = 0

    def address(self, protocol: str) -> str:
        return f"127.0.0.1:{self.ports[protocol]}"

    def requests(self) -> int:
        """How many nginx has received, by its own count, apart from these questions."""
        connection = HTTPConnection(self.address(HTTP), timeout=10)
        connection.request("GET", "/status", headers={"connection": "close"})
        self._polls += 1
        return int(connection.getresponse().read().splitlines()[2].split()[2]) - self._polls

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """The kernel still takes connections and bytes, but nothing is answered."""
        os.kill(self.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self.pid, signal.SIGCONT)


@contextmanager
def null_server(
    model: Model = SMALL,
    *,
    rows: int = 1,
    varying: bool = True,
    parquet: bool = False,
    distinct: bool = False,
) -> Iterator[NullServer]:
    """If `varying`, each reply has an id of its own and last digits that vary, as on a GPU.

    With `distinct`, each image expects another answer, as a real model's would. nginx cannot give
    those, so that serves only to time a start.
    """
    with tempfile.TemporaryDirectory() as name:
        folder, ports = Path(name), _free_ports()
        _write_replies(folder, model)
        _write_config(folder, ports, model, varying)
        if model.json_answer:
            _write_json_model(folder, ports[HTTP], model, rows)
        elif model is IMAGE:
            _write_target(folder, ports, model, _write_images(folder, rows, distinct))
        else:
            _write_target(folder, ports, model, _write_rows(folder, rows, parquet))
        with subprocess.Popen(["nginx", "-p", name, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
            try:
                server = NullServer(folder, ports, nginx.pid, model)
                _await(server)
                if model is SMALL:
                    _write_requests(folder)
                yield server
            finally:
                nginx.kill()


def _free_ports() -> dict[str, int]:
    with ExitStack() as stack:
        held = {p: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for p in PROTOCOLS}
        return {protocol: listener.getsockname()[1] for protocol, listener in held.items()}


def _await(server: NullServer) -> None:
    for _ in range(200):
        with suppress(ConnectionRefusedError):
            server.requests()
            return
        time.sleep(0.05)
    raise SystemExit("nginx did not start")


def _framed(message: bytes) -> bytes:
    return struct.pack(">BI", 0, len(message)) + message


def _tensor(name: str, *shape: int) -> dict[str, Any]:
    return {"name": name, "datatype": "FP32", "shape": list(shape)}


def _metadata(model: Model) -> dict[str, Any]:
    inputs, outputs = [_tensor("x", -1, *model.shape)], [_tensor("y", -1, model.outputs)]
    return {"name": "null", "inputs": inputs, "outputs": outputs}


def _answers(model: Model) -> Array:
    """Every hundredth is ANSWER, whose last bits nginx can vary. The others are fixed."""
    answers = np.linspace(0.5, 1, model.outputs, dtype="<f4")
    answers[::100] = ANSWER
    return answers


def _write_replies(folder: Path, model: Model) -> None:
    replies = {
        "ModelInfer": inference.ModelInferResponse(
            model_name="null",
            id=_ID,
            outputs=[_tensor("y", 1, model.outputs)],
            raw_output_contents=[_answers(model).tobytes()],
        ).SerializeToString(),
        "ModelMetadata": inference.ModelMetadataResponse(**_metadata(model)).SerializeToString(),
        # perf_analyzer insists on these, of which the last two are Triton's own.
        "ServerMetadata": inference.ServerMetadataResponse(name="nginx").SerializeToString(),
        "ModelConfig": b"\x0a\x08\x0a\x04null\x20\x01",  # config {name, max_batch_size: 1}
        "ModelStatistics": b"\x0a\x09\x0a\x04null\x12\x011",  # model_stats {name, version: "1"}
    }
    (service := folder / "inference.GRPCInferenceService").mkdir()
    for method, reply in replies.items():
        (service / method).write_bytes(_framed(reply))
    (folder / "binary-reply").write_bytes(_binary_head(model) + _answers(model).tobytes())


def _binary_head(model: Model) -> bytes:
    size = {"parameters": {"binary_data_size": 4 * model.outputs}}
    outputs = [_tensor("y", 1, model.outputs) | size]
    return json.dumps({"model_name": "null", "id": _ID, "outputs": outputs}).encode()


def _write_config(folder: Path, ports: dict[str, int], model: Model, varying: bool) -> None:
    reply = json.dumps(
        {"model_name": "null", "id": _ID, "outputs": [_tensor("y", 1, 1) | {"data": [ANSWER]}]}
    )
    filters = ""
    if varying:
        reply = reply.replace(_ID, "$request_id").replace(str(ANSWER), f"{ANSWER}${{digits}}")
        bits = struct.pack("<f", ANSWER).decode()
        filters = (
            f"sub_filter_types *; sub_filter_once off; sub_filter {_ID} $request_id; "
            f"sub_filter '{bits}' '${{digit}}{bits[1:]}';"
        )
    infer, reading = f"return 200 '{reply}';", ""
    if model is IMAGE:
        # Left to itself, nginx would answer before the image has arrived.
        reading = "mirror /discard;"
        infer = f"{reading} try_files /binary-reply =404; error_page 405 =200 /binary-reply;"
    config = Template((SCRIPTS / "nginx.conf").read_text()).safe_substitute(
        HTTP_PORT=ports[HTTP],
        GRPC_PORT=ports[GRPC],
        METADATA=json.dumps(_metadata(model)),
        HEAD_LENGTH=len(_binary_head(model)),
        INFER=infer,
        READING=reading,
        FILTERS=filters,
        JSON_ID="$request_id" if varying else _ID,
        JSON_DIGITS="$digits" if varying else "000",
    )
    (folder / "nginx.conf").write_text(config)


def _write_images(folder: Path, rows: int, distinct: bool) -> str:
    images = np.random.default_rng(0).random((rows, *IMAGE.shape), np.float32)
    answers = np.tile(_answers(IMAGE), (rows, 1))
    if distinct:
        answers[:, 1] = np.arange(rows)
    np.savez(folder / "rows.npz", x=images, y=answers)
    return "rows.npz"


def _write_rows(folder: Path, rows: int, parquet: bool) -> str:
    rng, [floats] = random.Random(0), SMALL.shape
    lines = [[*(f"x{n}" for n in range(floats)), "y"]]
    lines += [[*(f"{rng.random():.6f}" for _ in range(floats)), str(ANSWER)] for _ in range(rows)]
    (folder / "rows.csv").write_text("".join(",".join(line) + "\n" for line in lines))
    if not parquet:
        return "rows.csv"
    with database() as connection:
        connection.read_csv(str(folder / "rows.csv")).to_parquet(str(folder / "rows.parquet"))
    return "rows.parquet"


def _write_target(folder: Path, ports: dict[str, int], model: Model, rows_file: str) -> None:
    (folder / "target.toml").write_text(
        f"""name = "null"
model = "null"
data = [{{ file = "{rows_file}", expected = "y" }}]

[[endpoints]]
protocol = "{HTTP}"
url = "http://127.0.0.1:{ports[HTTP]}"
encodings = ["{model.http_encoding}"]

[[endpoints]]
protocol = "{GRPC}"
url = "grpc://127.0.0.1:{ports[GRPC]}"
encodings = ["raw"]
"""
    )


def _write_json_model(folder: Path, port: int, model: Model, rows: int) -> None:
    """nginx fills in the reply's id, and the last digits of every float."""
    reply = json.dumps({"id": "@id", "results": model.json_answer})
    (folder / "json-reply").write_text(re.sub(r"\.\d+", r"\g<0>@digits", reply))
    lines = (json.dumps({"text": f"text {n}", "y": model.json_answer}) for n in range(rows))
    (folder / "rows.jsonl").write_text("\n".join(lines))
    (folder / "target.toml").write_text(
        f"""name = "null"
data = [{{ file = "rows.jsonl", expected = "y" }}]

[[endpoints]]
protocol = "{JSON}"
url = "http://127.0.0.1:{port}/score"
encodings = ["{model.http_encoding}"]
reply_path = "results"
"""
    )


def _write_requests(folder: Path) -> None:
    """The peers send what the harness encodes."""
    target = load_target(folder / "target.toml")
    row = DataFile(target.data_named(None)).sample(1, 0)
    with connect(target, HTTP) as rest, connect(target, GRPC) as rpc:
        document, message = rest.prepare(row, "json").body, rpc.prepare(row, "raw").body
    (folder / "request.json").write_bytes(document)
    (folder / "request.grpc").write_bytes(_framed(message))
    parsed = inference.ModelInferRequest.FromString(message)
    (folder / "request.grpc.json").write_text(json_format.MessageToJson(parsed))
