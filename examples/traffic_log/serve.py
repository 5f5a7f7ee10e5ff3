"""Logs traffic to Seldon, and then serves the same model from MLServer: python serve.py FOLDER

Writes traffic.jsonl into the folder, stops Seldon, and runs MLServer until Ctrl-C.
"""

import json
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

from harness.clients import connect
from harness.data import DataFile
from harness.reference import open_targets
from harness.target import Target

RATE, BURST = 20, 40
SIZES = (1, 1, 1, 2, 8)


@contextmanager
def logging_proxy(upstream: str, log: Path) -> Iterator[str]:
    """Stands for a gateway or a middleware that writes a line for each call. Yields its url."""
    writing = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            began, request = time.time(), self.rfile.read(int(self.headers["content-length"]))
            with closing(HTTPConnection(urlsplit(upstream).netloc, timeout=30)) as server:
                server.request("POST", self.path, request, {"content-type": "application/json"})
                reply = server.getresponse()
                body = reply.read()
            call = {"timestamp": began, "path": self.path, "request": request.decode()}
            call |= {"status": reply.status, "response": body.decode()}
            with writing:
                print(json.dumps(call | {"latency_ms": 1000 * (time.time() - began)}), file=lines)
            self.send_response(reply.status)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            """The file is the log."""

    class Proxy(ThreadingHTTPServer):
        request_queue_size = 128

    with log.open("w", encoding="utf-8") as lines, Proxy(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()


def write_log(target: Target, log: Path, seconds: float) -> None:
    """Plays the callers: random arrivals with a few batches, and a burst in the middle."""
    random, endpoint = np.random.default_rng(0), target.endpoint("seldon-rest")
    calm = random.uniform(0, seconds, round(RATE * seconds))
    times = np.sort(np.r_[calm, random.uniform(0.5 * seconds, 0.55 * seconds, BURST)])
    rows = DataFile(target.data_named(None)).sample(2000)
    with (
        logging_proxy(endpoint.url, log) as url,
        connect(target, endpoint.model_copy(update={"url": url})) as client,
        ThreadPoolExecutor(16) as callers,
    ):
        batches = [rows.sample(random.choice(SIZES), seed) for seed in range(len(times))]
        began, calls = time.monotonic(), []
        for due, batch in zip(times, batches, strict=True):
            time.sleep(max(0, began + due - time.monotonic()))
            calls.append(callers.submit(client.predict, batch, "ndarray"))
        for call in calls:
            call.result()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    with suppress(KeyboardInterrupt):
        with open_targets(["seldon"]) as [old]:
            write_log(old, folder / "traffic.jsonl", 20)
        with open_targets(["mlserver"]) as [new]:
            words = f"{new.endpoint('v2-rest').url} --model {new.model} --data traffic.jsonl"
            print(f"Ready. In {folder}, run: harness init {words}", flush=True)
            while True:
                time.sleep(60)
