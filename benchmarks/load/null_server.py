"""nginx as a V2 server that does no work, and the files that point the tools at it."""

import json
import os
import random
import signal
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from string import Template
from typing import Any

from google.protobuf import json_format

from harness.clients import connect
from harness.data import load_sample
from harness.data.formats.parquet import database
from harness.protos import inference
from harness.target import load_target

SCRIPTS = Path(__file__).with_name("scripts")
HTTP, GRPC = "v2-rest", "v2-grpc"
PROTOCOLS = {GRPC: "gRPC", HTTP: "HTTP"}
PATHS = {HTTP: "/v2/models/null/infer", GRPC: "/inference.GRPCInferenceService/ModelInfer"}
ANSWER = 0.25
_FLOATS = 120
_ID_TO_REPLACE = "i" * 32  # as long as nginx's $request_id, so the message's lengths still hold


@dataclass(frozen=True)
class NullServer:
    folder: Path
    """Holds target.toml, the rows and the first row's request in each tool's form."""
    ports: dict[str, int]
    pid: int

    def address(self, protocol: str) -> str:
        return f"127.0.0.1:{self.ports[protocol]}"

    def requests(self) -> int:
        """How many nginx has received, by its own count."""
        connection = HTTPConnection(self.address(HTTP), timeout=10)
        connection.request("GET", "/status", headers={"connection": "close"})
        return int(connection.getresponse().read().splitlines()[2].split()[2])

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
    *, rows: int = 1, unique_replies: bool = False, parquet: bool = False
) -> Iterator[NullServer]:
    with tempfile.TemporaryDirectory() as name:
        folder, ports = Path(name), _free_ports()
        _write_replies(folder, unique_replies)
        _write_config(folder, ports, unique_replies)
        _write_target(folder, ports, _write_rows(folder, rows, parquet))
        with subprocess.Popen(["nginx", "-p", name, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
            try:
                server = NullServer(folder, ports, nginx.pid)
                _await(server)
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


def _tensor(name: str, rows: int, columns: int) -> dict[str, Any]:
    return {"name": name, "datatype": "FP32", "shape": [rows, columns]}


def _write_replies(folder: Path, unique: bool) -> None:
    replies = {
        "ModelInfer": inference.ModelInferResponse(
            model_name="null",
            id=_ID_TO_REPLACE if unique else "",
            outputs=[_tensor("y", 1, 1)],
            raw_output_contents=[struct.pack("<f", ANSWER)],
        ).SerializeToString(),
        "ModelMetadata": inference.ModelMetadataResponse(
            name="null", inputs=[_tensor("x", -1, _FLOATS)], outputs=[_tensor("y", -1, 1)]
        ).SerializeToString(),
        # perf_analyzer insists on these, of which the last two are Triton's own.
        "ServerMetadata": inference.ServerMetadataResponse(name="nginx").SerializeToString(),
        "ModelConfig": b"\x0a\x08\x0a\x04null\x20\x01",  # config {name, max_batch_size: 1}
        "ModelStatistics": b"\x0a\x09\x0a\x04null\x12\x011",  # model_stats {name, version: "1"}
    }
    (service := folder / "inference.GRPCInferenceService").mkdir()
    for method, reply in replies.items():
        (service / method).write_bytes(_framed(reply))


def _write_config(folder: Path, ports: dict[str, int], unique: bool) -> None:
    reply = {"model_name": "null", "outputs": [_tensor("y", 1, 1) | {"data": [ANSWER]}]}
    config = Template((SCRIPTS / "nginx.conf").read_text()).safe_substitute(
        HTTP_PORT=ports[HTTP],
        GRPC_PORT=ports[GRPC],
        METADATA=json.dumps({"name": "null", "inputs": [_tensor("x", -1, _FLOATS)]}),
        REPLY=json.dumps(reply | {"id": "$request_id"} if unique else reply),
        FILTER=f"sub_filter_types *; sub_filter {_ID_TO_REPLACE} $request_id;" if unique else "",
    )
    (folder / "nginx.conf").write_text(config)


def _write_rows(folder: Path, rows: int, parquet: bool) -> str:
    rng = random.Random(0)
    lines = [[*(f"x{n}" for n in range(_FLOATS)), "y"]]
    lines += [[*(f"{rng.random():.6f}" for _ in range(_FLOATS)), str(ANSWER)] for _ in range(rows)]
    (folder / "rows.csv").write_text("".join(",".join(line) + "\n" for line in lines))
    if not parquet:
        return "rows.csv"
    with database() as connection:
        connection.read_csv(str(folder / "rows.csv")).to_parquet(str(folder / "rows.parquet"))
    return "rows.parquet"


def _write_target(folder: Path, ports: dict[str, int], rows_file: str) -> None:
    (folder / "target.toml").write_text(
        f"""name = "null"
model = "null"
data = [{{ file = "{rows_file}", expected = "y" }}]
endpoints = [
    {{ protocol = "{HTTP}", url = "http://127.0.0.1:{ports[HTTP]}" }},
    {{ protocol = "{GRPC}", url = "grpc://127.0.0.1:{ports[GRPC]}", encodings = ["raw"] }},
]
"""
    )


def _write_requests(folder: Path) -> None:
    """The peers send what the harness encodes."""
    target = load_target(folder / "target.toml")
    row = load_sample(target.data_named(None), 1, 0)
    with connect(target, HTTP) as rest, connect(target, GRPC) as rpc:
        document, message = rest.prepare(row, "json").body, rpc.prepare(row, "raw").body
    (folder / "request.json").write_bytes(document)
    (folder / "request.grpc").write_bytes(_framed(message))
    parsed = inference.ModelInferRequest.FromString(message)
    (folder / "request.grpc.json").write_text(json_format.MessageToJson(parsed))
