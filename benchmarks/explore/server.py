"""Serves scenario N on loopback at /N/old and /N/new, after printing one line that lists them."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from benchmarks.explore.scenarios import SCENARIOS, Invalid


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        _, number, side = self.path.split("/")
        scenario = SCENARIOS[int(number)]
        rows = json.loads(self.rfile.read(int(self.headers["content-length"])))
        try:
            with np.errstate(all="ignore"):
                answers = getattr(scenario, side)(
                    [{n: r[n] for n in scenario.rows[0]} for r in rows]
                )
            # As most frameworks do, it writes NaN as null.
            status, text = 200, json.dumps({"predictions": answers}).replace("NaN", "null")
        except Exception as error:
            status, text = 422 if isinstance(error, Invalid) else 500, json.dumps(repr(error))
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments: object) -> None:
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    listed = [s._asdict() | {"old": None, "new": None} for s in SCENARIOS]
    print(json.dumps({"port": server.server_port, "scenarios": listed}), flush=True)
    server.serve_forever()
