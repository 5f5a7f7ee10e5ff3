"""The generator's CPU for each event of a stream, beside a bare reader on the stock clients.

Events come one at a time, as a model's do, so each costs a wake-up and a read. The bare reader
parses every event, but neither times nor checks it.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import grpc
import requests

from harness.load import Plan, run_load
from harness.protos import inference
from harness.target import Target, load_target

from .null_server import GRPC, HTTP, PROTOCOLS
from .stream_server import EVENTS, PAUSE_S, SERVICE
from .tables import describe_machine, judged, median_and_range, print_table

CALLERS = 16
MOST_RATIO = 1.3


@contextmanager
def serving() -> Iterator[Target]:
    command = [sys.executable, "-m", f"{__package__}.stream_server"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server,
    ):
        assert server.stdout
        http_port, grpc_port = map(int, server.stdout.readline().split())
        rows = (json.dumps({"prompt": n, "token": list(range(EVENTS))}) for n in range(64))
        Path(folder, "rows.jsonl").write_text("\n".join(rows))
        (file := Path(folder, "target.toml")).write_text(
            f"""name = "null"
model = "null"
data = [{{ file = "rows.jsonl", expected = "token" }}]
stream = {{ dialect = "mlserver", only = true }}
endpoints = [
    {{ protocol = "{HTTP}", url = "http://127.0.0.1:{http_port}" }},
    {{ protocol = "{GRPC}", url = "grpc://127.0.0.1:{grpc_port}" }},
]
"""
        )
        yield load_target(file)


def read_http(url: str, until: float) -> int:
    events = 0
    with requests.Session() as session:
        session.trust_env = False
        while time.monotonic() < until:
            reply = session.post(f"{url}/v2/models/null/infer_stream", b"{}", stream=True)
            events += sum(bool(json.loads(line[6:])) for line in reply.iter_lines(None) if line)
    return events


def read_grpc(url: str, until: float) -> int:
    events, options = 0, [("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(url.removeprefix("grpc://"), options) as channel:
        call: Any = channel.stream_stream(
            f"/{SERVICE}/ModelStreamInfer", None, inference.ModelInferResponse.FromString
        )
        while time.monotonic() < until:
            events += sum(1 for _ in call(iter([b""])))
    return events


def bare_us(read: Callable[[str, float], int], url: str, seconds: float) -> float:
    before, until = time.process_time(), time.monotonic() + seconds
    with ThreadPoolExecutor(CALLERS) as pool:
        events = sum(pool.map(read, [url] * CALLERS, [until] * CALLERS))
    return (time.process_time() - before) * 1e6 / events


def harness_us(target: Target, protocol: str, seconds: float) -> float:
    """The worker's CPU, and that of this process, which adds up the worker's reports."""
    before = time.process_time()
    plan = Plan(concurrency=CALLERS, duration_s=seconds, warmup_s=0, protocol=protocol)
    report = run_load(target, plan)
    if report.verified != report.requests or not report.streams:
        raise SystemExit(f"not every stream was verified: {report.reason}")
    adding_us = (time.process_time() - before) * 1e6 / report.streams.events
    return (report.generator.cpu_us_per_event or 0) + adding_us


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.load.streams", description=__doc__)
    parser.add_argument("--seconds", type=float, default=4, help="of each run")
    parser.add_argument("--runs", type=int, default=3)
    options, rows = parser.parse_args(), []
    print(describe_machine(), flush=True)
    with serving() as target:
        for protocol, read in ((GRPC, read_grpc), (HTTP, read_http)):
            url, ours, bare = target.endpoint(protocol).url, [], []
            for _ in range(options.runs):
                ours.append(harness_us(target, protocol, options.seconds))
                bare.append(bare_us(read, url, options.seconds))
            ratios = [one / other for one, other in zip(ours, bare, strict=True)]
            costs = [f"{median(each):.0f}" for each in (ours, bare)]
            verdict = judged(f"at most {MOST_RATIO:g}x", median(ratios) <= MOST_RATIO)
            rows.append([PROTOCOLS[protocol], *costs, *median_and_range(ratios, 2), verdict])
    print_table(
        f"CPU per event: {CALLERS} streams at once, of {EVENTS} events {PAUSE_S * 1000:g} ms apart",
        [
            "Protocol",
            "harness load, µs",
            "Bare reader, µs",
            "Ratio",
            "Range of the ratio",
            "Target",
        ],
        rows,
    )


if __name__ == "__main__":
    main()
