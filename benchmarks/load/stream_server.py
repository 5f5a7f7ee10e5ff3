"""A server of paced streams in MLServer's dialect, whose events are encoded beforehand.

It prints its HTTP and gRPC ports, and ends when its stdin closes.
"""

import json
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import grpc

from harness.protos import inference

EVENTS, PAUSE_S = 50, 0.01
SERVICE = "inference.GRPCInferenceService"
_TOKEN: dict[str, Any] = {"name": "token", "datatype": "INT32", "shape": [1]}
_METADATA = {"name": "null", "inputs": [_TOKEN | {"name": "prompt"}], "outputs": [_TOKEN]}
_JSON = [
    json.dumps({"model_name": "null", "outputs": [_TOKEN | {"data": [token]}]})
    for token in range(EVENTS)
]
_MESSAGES = [
    inference.ModelInferResponse(
        model_name="null", outputs=[_TOKEN | {"contents": {"int_contents": [token]}}]
    ).SerializeToString()
    for token in range(EVENTS)
]


def _paced(events: Sequence[bytes]) -> Iterator[bytes]:
    for event in events:
        time.sleep(PAUSE_S)
        yield event


class _Rest(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self) -> None:
        self._reply("application/json", iter([json.dumps(_METADATA).encode()]))

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        # As on MLServer, each stream has an id of its own, so no reply repeats.
        start = f'data: {{"id": "{time.monotonic_ns()}", '
        self._reply("text/event-stream", _paced([f"{start}{e[1:]}\n\n".encode() for e in _JSON]))

    def _reply(self, media_type: str, chunks: Iterator[bytes]) -> None:
        self.send_response_only(200)
        self.send_header("content-type", media_type)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")


def _stream(requests: Iterator[bytes], _: object) -> Iterator[bytes]:
    list(requests)
    own_id = inference.ModelInferResponse(id=str(time.monotonic_ns())).SerializeToString()
    return _paced([message + own_id for message in _MESSAGES])


def main() -> None:
    ThreadingHTTPServer.request_queue_size = 1024
    rest = ThreadingHTTPServer(("127.0.0.1", 0), _Rest)
    threading.Thread(target=rest.serve_forever, daemon=True).start()
    metadata = inference.ModelMetadataResponse(**_METADATA).SerializeToString()
    ready = inference.ModelReadyResponse(ready=True).SerializeToString()
    methods: dict[str, Any] = {
        "ModelReady": grpc.unary_unary_rpc_method_handler(lambda *_: ready),
        "ModelMetadata": grpc.unary_unary_rpc_method_handler(lambda *_: metadata),
        "ModelStreamInfer": grpc.stream_stream_rpc_method_handler(_stream),
    }
    rpc = grpc.server(
        ThreadPoolExecutor(1024), [grpc.method_handlers_generic_handler(SERVICE, methods)]
    )
    port = rpc.add_insecure_port("127.0.0.1:0")
    rpc.start()
    print(rest.server_port, port, flush=True)
    sys.stdin.read()
    rpc.stop(0)


if __name__ == "__main__":
    main()
