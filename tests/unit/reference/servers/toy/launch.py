"""A server that starts at once, to test what starts and stops the real ones."""

import json
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

FAULT = os.environ.get("FAULT")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response({"never_ready": 503, "crashes": 500}.get(FAULT, 200))
        self.end_headers()
        self.wfile.write(json.dumps({"predictions": [0.5], "env": dict(os.environ)}).encode())


if FAULT == "exits":
    print(*(f"line {number}" for number in range(100)), sep="\n")
    sys.exit("the weights are \x1b[31mmissing")
if FAULT == "damaged":
    import a_package_that_was_deleted  # noqa: F401
if FAULT == "disk_full":
    Path("/dev/full").write_text("state")

server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
if FAULT == "port_race":
    HTTPServer(server.server_address, Handler)
# Like Ray's agents: in a process group of its own, orphaned, and deaf to SIGTERM.
subprocess.run(["sh", "-c", "trap '' TERM INT; sleep 300 &"], process_group=0)
server.serve_forever()
