"""A V2 model that answers an image's first pixel. `python image_server.py HOST PORT` serves until
its stdin closes, and then prints what each caller's address sent, and when."""

import json
import struct
import sys
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SHAPE = [3, 224, 224]
CALLS = defaultdict(list)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        inputs = [{"name": "image", "datatype": "FP32", "shape": [-1, *SHAPE]}]
        outputs = [{"name": "y", "datatype": "FP32", "shape": [-1, 1]}]
        self.reply({"name": "pixel", "platform": "fake", "inputs": inputs, "outputs": outputs})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        [pixel] = struct.unpack_from(
            "<f", body, int(self.headers["Inference-Header-Content-Length"])
        )
        CALLS[self.client_address[0]].append((time.monotonic(), pixel))
        output = {"name": "y", "datatype": "FP32", "shape": [1, 1], "data": [pixel]}
        self.reply({"model_name": "pixel", "outputs": [output]})

    def reply(self, content):
        body = json.dumps(content).encode()
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer((sys.argv[1], int(sys.argv[2])), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print("ready", flush=True)
    sys.stdin.read()
    print(json.dumps(CALLS))
