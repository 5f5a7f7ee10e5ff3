"""What tracing costs in latency, on each default reference server and transport.

    python -m benchmarks.tracing [--requests 1000] [SERVER]...

A server and its `tracing` variant run side by side, and one caller sends one-row requests to each
in turns, so that whatever slows the machine slows both. Every request carries a sampled trace. The
spans go to the harness's receiver, in a process of its own, and must arrive for a figure to count.
"""

import argparse
import multiprocessing
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from multiprocessing.connection import Connection

import numpy as np

from harness._util.polling import wait_until
from harness.clients import Client, Request, connect
from harness.clients.status import accepted
from harness.clients.transport.trace_context import TraceContext
from harness.data import load_data
from harness.receivers import receiving
from harness.reference import default_server_names, open_targets
from harness.target import Target
from harness.target.tracing import Tracing

TURN = 50
"""Requests to one side before the other has its turn."""
WARM_UP = 20


def receive(tracing: Tracing, pipe: Connection) -> None:
    """Answers each message with the number of spans so far."""
    with receiving(tracing) as store:
        while pipe.recv():
            pipe.send(store.received)


@contextmanager
def receiver(tracing: Tracing) -> Iterator[Connection]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    (process := context.Process(target=receive, args=(tracing, theirs), daemon=True)).start()
    theirs.close()
    try:
        yield ours
    finally:
        process.terminate()
        process.join()


def span_count(pipe: Connection) -> int:
    pipe.send(True)
    return int(pipe.recv())


def latencies_ms(client: Client, request: Request, tracing: Tracing, count: int) -> list[float]:
    times = []
    for _ in range(count):
        headers = {**request.headers, **TraceContext().headers(tracing.propagation)}
        traced, start = replace(request, headers=headers), time.perf_counter()
        response = client.send(traced)
        times.append((time.perf_counter() - start) * 1000)
        accepted(response)
    return times


def measure(off: Target, on: Target, endpoint: str, pipe: Connection, count: int) -> str:
    tracing = on.tracing
    assert tracing
    with connect(off, endpoint) as plain, connect(on, endpoint) as traced:
        rows = plain.codec.encodable(load_data(off.data_named()))
        request = plain.prepare(rows.data.take([0]), rows.encoding)
        before = span_count(pipe)
        for client in (plain, traced):
            latencies_ms(client, request, tracing, WARM_UP)
        # An exporter that started before the receiver needs a moment to reconnect.
        wait_until(lambda: span_count(pipe) >= before + WARM_UP, tracing.wait, 0.2)
        before, times = span_count(pipe), {plain: list[float](), traced: list[float]()}
        for done in range(0, count, TURN):
            for client, own in times.items():
                own += latencies_ms(client, request, tracing, min(TURN, count - done))
    if not wait_until(lambda: span_count(pipe) >= before + count, tracing.wait, 0.2):
        raise SystemExit(f"{on.name} exported fewer spans than it got requests on {endpoint}")
    cells = [off.name, endpoint]
    for without, including in zip(*map(figures, times.values()), strict=True):
        cells += [f"{without:.2f}", f"{including:.2f}", f"{including - without:+.2f}"]
    return f"| {' | '.join(cells)} |"


def figures(times: list[float]) -> list[float]:
    return [float(np.median(times)), float(np.mean(times)), float(np.percentile(times, 99))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("servers", nargs="*", default=default_server_names())
    parser.add_argument("--requests", type=int, default=1000, help="to each side of each endpoint")
    arguments = parser.parse_args()
    if arguments.requests < 1:
        parser.error("--requests must be 1 or more")
    columns = [
        f"{name} {side}" for name in ("p50", "mean", "p99") for side in ("off", "on", "cost")
    ]
    lines = [f"| Server | Endpoint | {' | '.join(columns)} |", "|---|---|" + "--:|" * len(columns)]
    for server in arguments.servers:
        with open_targets([server, f"{server}:tracing"]) as (off, on):
            assert on.tracing
            with receiver(on.tracing) as pipe:
                lines += [measure(off, on, e.name, pipe, arguments.requests) for e in off.endpoints]
    print(f"Milliseconds, of {arguments.requests:,} requests to each side.", "", *lines, sep="\n")


if __name__ == "__main__":
    main()
