"""A model server in a process of its own: python doubler.py PORT MODEL_FILE"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(b"ready")

    def do_POST(self):
        frame = json.loads(self.rfile.read(int(self.headers["content-length"])))
        answers = {label: [FACTOR * x] for label, x in frame["x"].items()}
        self._send(json.dumps({"predictions": answers}).encode())

    def _send(self, body):
        head = f"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {len(body)}\r\n\r\n"
        self.wfile.write(head.encode() + body)


if __name__ == "__main__":
    FACTOR = float(Path(sys.argv[2]).read_text())
    ThreadingHTTPServer.request_queue_size = 128
    with ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler) as server:
        Path("server.pid").write_text(str(os.getpid()))
        server.serve_forever()
