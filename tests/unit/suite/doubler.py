"""A model server in a process of its own: python doubler.py PORT MODEL_FILE"""

import json
import os
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

STOPPING = threading.Event()


def stop_slowly(*_):
    """As many servers do, it refuses requests for a while and keeps its port meanwhile."""
    STOPPING.set()
    threading.Timer(0.5, os._exit, [0]).start()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(b"ready")

    def do_POST(self):
        frame = json.loads(self.rfile.read(int(self.headers["content-length"])))
        answers = {label: [FACTOR * x] for label, x in frame["x"].items()}
        self._send(json.dumps({"predictions": answers}).encode())

    def _send(self, body):
        status = "503 Stopping" if STOPPING.is_set() else "200 OK"
        head = f"HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {len(body)}\r\n\r\n"
        self.wfile.write(head.encode() + body)


if __name__ == "__main__":
    FACTOR = float(Path(sys.argv[2]).read_text())
    signal.signal(signal.SIGTERM, stop_slowly)
    ThreadingHTTPServer.request_queue_size = 128
    with ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler) as server:
        Path("server.pid").write_text(str(os.getpid()))
        server.serve_forever()
