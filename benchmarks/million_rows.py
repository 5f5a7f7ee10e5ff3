"""CPU and memory of `record` and `diff` beside a plain script, as the rows grow tenfold.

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
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import orjson

NUMBERS = [f"x{n}" for n in range(8)]
CITIES = ["Oslo", "Lima", "Zürich", "Accra"]
MOST_MB = 500
MOST_GROWTH = 1.3
MOST_OVER_PLAIN = 1.5
SLOW_S = 0.02
PLAIN = "a plain script"


def harness(*arguments: str) -> list[str]:
    return [sys.executable, "-m", "harness", *arguments]


COMMANDS = {
    PLAIN: ([sys.executable, str(Path(__file__).with_name("plain_rows.py")), "rows.csv"], 0),
    "record": (harness("record", "old.toml", "--out", "answers.parquet", "--force"), 0),
    "diff, two servers": (harness("diff", "old.toml", "twin.toml"), 0),
    "diff, recording, a quarter differ": (harness("diff", "answers.parquet", "new.toml"), 1),
}


class Cost(NamedTuple):
    seconds: float
    cpu_s: float
    peak_mb: float


class Model(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        frame = orjson.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path == "/slow":
            time.sleep(SLOW_S)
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


@contextmanager
def serving() -> Iterator[int]:
    """Yields the port."""
    ThreadingHTTPServer.request_queue_size = 128
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def write_files(folder: Path, rows: int, port: int, other_port: int) -> None:
    rng = random.Random(0)
    with (folder / "rows.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow([*NUMBERS, "age", "city"])
        for _ in range(rows):
            numbers = [round(rng.gauss(0, 1), 6) for _ in NUMBERS]
            writer.writerow([*numbers, rng.randrange(18, 90), rng.choice(CITIES)])
    for name, own in (("old", port), ("twin", other_port), ("new", other_port)):
        write_target(folder, name, own, name)


def write_target(folder: Path, name: str, port: int, route: str, more_keys: str = "") -> None:
    (folder / f"{name}.toml").write_text(
        f'name = "{name}"\n{more_keys}data = [{{ file = "rows.csv" }}]\n[[endpoints]]\n'
        f'protocol = "dataframe"\nencodings = ["list"]\nurl = "http://127.0.0.1:{port}/{route}"\n'
    )


def measure(folder: Path, command: list[str], expected_exit: int) -> Cost:
    started = time.monotonic()
    with (folder / "output.log").open("w+") as log:
        with subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if (code := os.waitstatus_to_exitcode(status)) != expected_exit:
            log.seek(0)
            sys.exit(f"{log.read()}{' '.join(command)} ended with {code}, not {expected_exit}")
    return Cost(time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    most = parser.parse_args().rows
    costs = {}
    with tempfile.TemporaryDirectory() as folder, serving() as port, serving() as other_port:
        for rows in (most // 10, most):
            write_files(Path(folder), rows, port, other_port)
            for name, (command, code) in COMMANDS.items():
                costs[name, rows] = measure(Path(folder), command, code)

    ratios = {(name, rows): c.cpu_s / costs[PLAIN, rows].cpu_s for (name, rows), c in costs.items()}
    print(f"{'command':36}{'rows':>10}{'seconds':>9}{'CPU s':>8}{'of plain':>10}{'peak MB':>9}")
    for (name, rows), (seconds, cpu, peak) in sorted(costs.items()):
        ratio = ratios[name, rows]
        print(f"{name:36}{rows:>10,}{seconds:>9.1f}{cpu:>8.1f}{ratio:>9.2f}x{peak:>9.0f}")
    peak = max(cost.peak_mb for cost in costs.values())
    growth = max(costs[name, most].cpu_s / costs[name, most // 10].cpu_s for name in COMMANDS)
    print(f"Peak memory {peak:.0f} MB; ten times the rows take at most {growth:.1f} times the CPU.")
    over = [name for name in COMMANDS if ratios[name, most] > MOST_OVER_PLAIN]
    outcome = f"MISSED by {'; '.join(over)}" if over else "met"
    print(f"At most {MOST_OVER_PLAIN:g} times the plain script's CPU: {outcome}")
    return int(peak >= MOST_MB or growth > 10 * MOST_GROWTH or bool(over))


if __name__ == "__main__":
    sys.exit(main())
