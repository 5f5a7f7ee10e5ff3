"""CPU per request of each generator, side by side.

While a tool runs, we read its process tree's CPU time and nginx's request count twice. So no tool
is taken at its word, and neither its start nor its final report is charged to it.
"""

import math
import os
import re
import shutil
import statistics
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace

from .null_server import (
    ANSWER,
    EMBEDDING,
    GRPC,
    HTTP,
    IMAGE,
    JSON,
    PATHS,
    PROTOCOLS,
    RANKING,
    SCRIPTS,
    SMALL,
    Model,
    NullServer,
    null_server,
)
from .tables import judged, median_and_range, print_table
from .tools import Failed, Run, harness, locust, start

ROUNDS = 9
REQUESTS = {
    "small-grpc": (SMALL, GRPC),
    "small-http": (SMALL, HTTP),
    "image-grpc": (IMAGE, GRPC),
    "image-http": (IMAGE, HTTP),
    "ranking": (RANKING, JSON),
    "embedding": (EMBEDDING, JSON),
}
IN_FLIGHT = 16
_ROWS = {SMALL: 32, IMAGE: 64, RANKING: 32, EMBEDDING: 32}
"""A pool is encoded as the run begins. These are done before the measurement starts."""
_SETTLE_S, _WINDOW_S, _RUN_S = 0.4, 0.5, 1.3
_PEER_IMAGES = 3000
_MOST_OVER_IDENTICAL, _MOST_OVER_EARLIER = 1.4, 1.1
_TRUSTED_WITHIN = 0.15
_START_IMAGES, _START_WITHIN_S, _START_ROUNDS = 1000, 2.0, 3


class Missed(Failed):
    """The measurement came too late for the load."""


@dataclass
class Tool:
    name: str
    command: Callable[[NullServer, str], list[object]]
    checks: str
    """What it checks of each reply."""
    confirm: Callable[[Run], object] = Run.finish
    """Raises unless the run was free of errors."""
    least_ratio: float | None = None
    most_under_ours: float | None = None
    against: "Tool | None" = None
    """The run of ours that it is compared with, if that is not the first."""
    varying: bool = True
    is_repeated: bool = True
    costs_us: list[float] = field(default_factory=list)
    failure: str = ""


def tools(model: Model, protocol: str, *, only_ours: bool, earlier: str | None) -> list[Tool]:
    """The first is the one that the others are compared with. Those without a target run once."""
    identical = Tool(
        "`harness load`, identical replies", _tuned, "answer", Run.report, varying=False
    )
    # Varying floats in JSON must each be parsed, so only tensors have a target for this.
    identical.most_under_ours = None if protocol == JSON else _MOST_OVER_IDENTICAL
    ours = [Tool("`harness load`", _tuned, "answer", Run.report), identical]
    if earlier and model is SMALL:
        ours += [_earlier(earlier, tool) for tool in ours]
    if only_ours or protocol == JSON:
        return ours
    if model is IMAGE:
        least = 3.5 if protocol == GRPC else 3
        return [*ours, Tool("perf_analyzer", _perf_analyzer, "status", least_ratio=least)]
    peers = {
        GRPC: [
            Tool("Locust with grpcio", _locust, "status", is_repeated=False),
            Tool("k6", _k6, "status", least_ratio=6),
            Tool("perf_analyzer", _perf_analyzer, "status", least_ratio=2),
        ],
        HTTP: [
            Tool("Locust `FastHttpUser`", _locust, "status", least_ratio=6),
            Tool("k6", _k6, "answer", least_ratio=4),
        ],
    }
    stock = Tool("`harness load --client stock`", _stock, "answer", Run.report, is_repeated=False)
    floor = Tool("h2load, the floor", _h2load, "HTTP status", _confirm_h2load, is_repeated=False)
    return [*ours, stock, *peers[protocol], floor]


def _earlier(python: str, ours: Tool) -> Tool:
    return replace(
        ours,
        name=f"{ours.name}, earlier release",
        command=lambda server, protocol: [python, *ours.command(server, protocol)[1:]],
        most_under_ours=_MOST_OVER_EARLIER,
        against=ours,
        costs_us=[],
    )


def _tuned(server: NullServer, protocol: str) -> list[object]:
    return harness(protocol, "--concurrency", IN_FLIGHT, "--warmup", 0, "--duration", _RUN_S)


def _stock(server: NullServer, protocol: str) -> list[object]:
    return [*_tuned(server, protocol), "--client", "stock"]


def _locust(server: NullServer, protocol: str) -> list[object]:
    seconds = math.ceil(_RUN_S + 0.5)  # its clock starts before its users do
    if protocol == GRPC:
        return locust("locust_grpc.py", server.address(GRPC), IN_FLIGHT, seconds)
    return locust("locust_http.py", f"http://{server.address(HTTP)}", IN_FLIGHT, seconds)


def _k6(server: NullServer, protocol: str) -> list[object]:
    return [
        *("k6", "run", "--no-usage-report", "--address=", "--quiet"),
        *("--vus", IN_FLIGHT, "--duration", f"{_RUN_S}s", "-e", f"ANSWER={ANSWER}"),
        *("-e", f"ADDRESS={server.address(protocol)}", "-e", f"FOLDER={server.folder}"),
        SCRIPTS / ("k6_grpc.js" if protocol == GRPC else "k6_http.js"),
    ]


def _perf_analyzer(server: NullServer, protocol: str) -> list[object]:
    # It has no duration: it stops after three windows that it finds stable. With images it may
    # never close a window, while it keeps each one sent, so there it is given a count.
    length = ["--measurement-interval", round(_RUN_S * 1000 / 3), "--max-trials", 3]
    length += ["--stability-percentage", 999]
    # With --async it counts only replies that echo the request's id, which nginx cannot do.
    return [
        *("perf_analyzer", "-m", "null", "-u", server.address(protocol)),
        *("-i", "grpc" if protocol == GRPC else "http", "--concurrency-range", IN_FLIGHT),
        *(["--request-count", _PEER_IMAGES] if server.model is IMAGE else length),
    ]


def _h2load(server: NullServer, protocol: str) -> list[object]:
    if protocol == GRPC:
        options = ["-m", IN_FLIGHT, "-d", "request.grpc", "-H", "content-type: application/grpc"]
        options += ["-H", "te: trailers"]
    else:
        options = ["--h1", "-c", IN_FLIGHT, "-d", "request.json"]
        options += ["-H", "content-type: application/json"]
    url = f"http://{server.address(protocol)}{PATHS[protocol]}"
    return ["h2load", "-D", math.ceil(_RUN_S), *options, url]


def _confirm_h2load(run: Run) -> None:
    if not re.search(r" 0 failed, 0 errored.*\n.* 0 3xx, 0 4xx, 0 5xx", run.finish()):
        raise Failed("some of its requests failed")


def _cpu_s(run: Run) -> float:
    """By each process's own CPU clock. The times in /proc count in steps of 10 ms."""
    try:
        return sum(time.clock_gettime(~process.pid << 3 | 2) for process in run.tree())
    except OSError:
        raise Missed("it ended before the measurement did") from None


def measure(tool: Tool, model: Model, protocol: str) -> float:
    """One hiccup of the machine can spoil so short a run, so it gets a second try."""
    with suppress(Missed):
        return _measure(tool, model, protocol)
    return _measure(tool, model, protocol)


def _measure(tool: Tool, model: Model, protocol: str) -> float:
    tool_core, server_core, *_ = sorted(os.sched_getaffinity(0))
    with null_server(model, rows=_ROWS[model], varying=tool.varying) as server:
        os.sched_setaffinity(server.pid, {server_core})
        command = tool.command(server, protocol)
        if not shutil.which(str(command[0])):
            raise Failed("it is not installed")
        with start(server, ["taskset", "-c", tool_core, *command]) as run:
            run.await_load()
            time.sleep(_SETTLE_S)
            requests_before, cpu_before = server.requests(), _cpu_s(run)
            time.sleep(_WINDOW_S)
            requests_after, cpu_after = server.requests(), _cpu_s(run)
            tool.confirm(run)
            if server.requests() - requests_after <= IN_FLIGHT:
                raise Missed("its load ended before the measurement did")
    return (cpu_after - cpu_before) / (requests_after - requests_before) * 1e6


def _ratio(tool: Tool, ours: Tool) -> tuple[float, float]:
    """The median of the rounds' own ratios, and the share by which the true one may differ.

    Without the lowest and the highest, nine ratios enclose the true median 96% of the time.
    """
    ratios = sorted(a / b for a, b in zip(tool.costs_us, ours.costs_us, strict=False))
    median, inner = statistics.median(ratios), ratios[1:-1] if len(ratios) >= ROUNDS else ratios
    return median, max(inner[-1] / median - 1, 1 - inner[0] / median)


def _ratio_text(tool: Tool, ours: Tool) -> str:
    ratio, doubt = _ratio(tool, ours)
    if tool is ours or len(tool.costs_us) == 1:
        return f"{ratio:.2f}x"
    return f"{ratio:.2f}x ± {doubt:.0%}" + (", **unsteady**" if doubt > _TRUSTED_WITHIN else "")


def _print_results(title: str, lineup: list[Tool]) -> bool:
    rows, all_met = [], True
    for tool in lineup:
        ours = tool.against or lineup[0]
        if tool.failure or ours.failure:
            reason = tool.failure or "there is nothing to compare it with"
            rows.append([tool.name, tool.checks, "", "", "", f"**not measured**: {reason}"])
            all_met = False
            continue
        ratio, verdict = _ratio(tool, ours)[0], ""
        if tool.least_ratio:
            all_met &= (met := ratio >= tool.least_ratio)
            verdict = judged(f"at least {tool.least_ratio:g}x", met)
        elif tool.most_under_ours:
            all_met &= (met := 1 / ratio <= tool.most_under_ours)
            verdict = judged(f"ours within {tool.most_under_ours:g}x ({1 / ratio:.2f}x)", met)
        costs = median_and_range(tool.costs_us, 1)
        rows.append([tool.name, tool.checks, *costs, _ratio_text(tool, ours), verdict])
    heads = ["Generator", "Checks", "µs a request", "Range", "Against ours", "Target"]
    print_table(title, heads, rows)
    return all_met


def run(requests: Collection[str], *, only_ours: bool, rounds: int, earlier: str | None) -> bool:
    lineups = {
        name: tools(*REQUESTS[name], only_ours=only_ours, earlier=earlier) for name in requests
    }
    turns = [(tool, *REQUESTS[name]) for name, lineup in lineups.items() for tool in lineup]
    # Round by round, and every other one backwards, so that a change in the machine's speed
    # touches all alike.
    for number in range(rounds):
        for tool, model, protocol in reversed(turns) if number % 2 else turns:
            try:
                if not tool.failure and (tool.is_repeated or not number):
                    tool.costs_us.append(measure(tool, model, protocol))
            except Failed as error:
                tool.failure = str(error)
    all_met = True
    for name, lineup in lineups.items():
        model, protocol = REQUESTS[name]
        title = f"CPU per {PROTOCOLS.get(protocol, 'JSON')} request, for {model.name}"
        all_met &= _print_results(title, lineup)
    return all_met


def _seconds_to_load(server: NullServer, protocol: str) -> float:
    launched = time.monotonic()
    with start(server, harness(protocol, "--concurrency", IN_FLIGHT, "--duration", 60)) as run:
        run.await_load()
        return time.monotonic() - launched


def run_start() -> bool:
    rows, all_met = [], True
    with null_server(IMAGE, rows=_START_IMAGES, distinct=True) as server:
        for protocol, name in PROTOCOLS.items():
            times = [_seconds_to_load(server, protocol) for _ in range(_START_ROUNDS)]
            all_met &= (met := statistics.median(times) <= _START_WITHIN_S)
            verdict = judged(f"within {_START_WITHIN_S:g} s", met)
            rows.append([name, *median_and_range(times, 2), verdict])
    title = f"From launch to load, with {_START_IMAGES:,} images"
    print_table(title, ["Protocol", "Seconds", "Range", "Target"], rows)
    return all_met
