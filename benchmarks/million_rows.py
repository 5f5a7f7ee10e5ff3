"""Time and peak memory of `harness record` and `harness diff`, as the rows grow tenfold.

    python benchmarks/million_rows.py [--rows 1000000]

The server is a small DataFrame app in this process, on loopback. Each command runs as a process
of its own, whose peak resident memory and CPU time come from the kernel. Linux only.
"""

import argparse
import csv
import math
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import orjson

NUMBERS = [f"x{n}" for n in range(8)]
CITIES = ["Oslo", "Lima", "Zürich", "Accra"]
MOST_MB = 500
MOST_GROWTH = 1.3
COMMANDS = {
    "record": (["record", "old.toml", "--out", "answers.parquet"], 0),
    "diff, two servers": (["diff", "old.toml", "twin.toml"], 0),
    "diff, recording, a quarter differ": (["diff", "answers.parquet", "new.toml"], 1),
}


class Model(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        frame = orjson.loads(self.rfile.read(int(self.headers["content-length"])))
        drift = 0.01 if self.path == "/new" else 0.0
        scores = [
            1 / (1 + math.exp(-x)) * (1 - drift * (city == "Lima"))
            for x, city in zip(frame["x0"], frame["city"], strict=True)
        ]
        body = orjson.dumps({"predictions": scores})
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments: object) -> None:
        pass


def write_files(folder: Path, rows: int, port: int) -> None:
    rng = random.Random(0)
    with (folder / "rows.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow([*NUMBERS, "age", "city"])
        for _ in range(rows):
            numbers = [round(rng.gauss(0, 1), 6) for _ in NUMBERS]
            writer.writerow([*numbers, rng.randrange(18, 90), rng.choice(CITIES)])
    for name in ("old", "twin", "new"):
        (folder / f"{name}.toml").write_text(
            f'name = "{name}"\ndata = [{{ file = "rows.csv" }}]\n[[endpoints]]\n'
            f'protocol = "dataframe"\nencodings = ["list"]\nurl = "http://127.0.0.1:{port}/{name}"\n'
        )


def measure(folder: Path, arguments: list[str], expected_exit: int) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak megabytes."""
    started = time.monotonic()
    command = [sys.executable, "-m", "harness", *arguments]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if (code := os.waitstatus_to_exitcode(status)) != expected_exit:
        sys.exit(f"harness {' '.join(arguments)} ended with {code}, not {expected_exit}")
    return time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    most = parser.parse_args().rows
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for rows in (most // 10, most):
            write_files(Path(folder), rows, server.server_port)
            for name, (arguments, code) in COMMANDS.items():
                results[name, rows] = measure(Path(folder), arguments, code)
    server.shutdown()

    print(f"{'command':36}{'rows':>10}{'seconds':>9}{'CPU s':>8}{'peak MB':>9}")
    for (name, rows), (seconds, cpu, peak) in sorted(results.items()):
        print(f"{name:36}{rows:>10,}{seconds:>9.1f}{cpu:>8.1f}{peak:>9.0f}")
    peak = max(result[2] for result in results.values())
    growth = max(results[name, most][1] / results[name, most // 10][1] for name in COMMANDS)
    print(f"Peak memory {peak:.0f} MB; ten times the rows take at most {growth:.1f} times the CPU.")
    return int(peak >= MOST_MB or growth > 10 * MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
