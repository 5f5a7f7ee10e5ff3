"""Small reports of every kind. `said` goes wherever a server or a user could put text."""

from pathlib import Path

from harness.results.base import Verdict
from harness.results.capacity import CapacityReport
from harness.results.conformance import CheckInfo, ConformanceReport, Result, TargetInfo, judge
from harness.results.diff import DiffReport
from harness.results.load import LoadReport

HOSTILE = (
    "</pre></script></template><script>window.hacked=1</script>"
    '<img src=hacked.png onerror="window.hacked=1"><a href="hacked.html">link</a>'
    "' onfocus='window.hacked=1 [x](hacked.html) **bold** `tick` | @someone &lt; ]]>"
    "[red]\x1b[2J\x00\n# heading\n"
)


def result(check="accuracy.rows", outcome="passed", target="alpha", endpoint="v2-rest", **more):
    keys = {"case": "", "level": "required", "protocol": endpoint} | more
    return Result(check=check, outcome=outcome, target=target, endpoint=endpoint, **keys)


def timed(p50, p99, **more):
    measured = {"p50_ms": p50, "p99_ms": p99, "rate": 20, "requests": 100}
    return result("latency.objectives", measured=measured, **more)


def suite(*results):
    names = list(dict.fromkeys(r.target for r in results))
    verdict, reason = judge(results, names)
    return ConformanceReport(
        verdict=verdict,
        reason=reason,
        targets=[
            TargetInfo(name=name, endpoints={r.endpoint: "" for r in results if r.target == name})
            for name in names
        ],
        checks={
            r.check: CheckInfo(level=r.level, rule=f"The rule of {r.check}.", source="section 4")
            for r in results
        },
        results=list(results),
    )


def conformance(said="too busy", name="alpha"):
    def extreme(case, fidelity, outcome):
        measured = {"fidelity": fidelity}
        return result("v2.datatypes.extremes", outcome, name, case=case, measured=measured)

    words = dict.fromkeys(("message", "expected", "received", "request", "reply", "known"), said)
    return suite(
        result(target=name, measured={"accuracy": 0.9123, "auc": 0.95, "why": said}),
        result("tags.model", "failed", name, rerun="harness conformance a.toml", **words),
        result("tags.model", "passed", "beta", "seldon-grpc"),
        result("tags.request", "warned", "beta", "seldon-grpc", level="recommended", message=said),
        result("metrics.gauge", "error", name, message=f"cannot read it: {said}"),
        timed(2.0, 8.0, target=name),
        timed(3.0, 9.0, target="beta", endpoint="seldon-grpc"),
        extreme("INT8-json", "exact", "passed"),
        extreme("UINT64-json", "corrupted", "failed"),
    )


def _spread(p50, p99):
    return {"p50": p50, "p90": p99 / 2, "p95": p99 * 0.7, "p99": p99, "p999": p99, "max": p99 * 2}


def load(said="", name="alpha", p99=20.0, rate=100.0, **more):
    """It passes, unless the server said something."""
    faults = int(bool(said))
    verdict = Verdict.FAIL if faults or p99 > 50 else Verdict.PASS
    counts = {"requests": int(rate), "answered": int(rate), "errors": 0, "wrong": 0}
    seconds = [
        counts | {"second": second, "latency_ms": _spread(5, p99 - second % 3)}
        for second in range(10)
    ]
    seconds[4] |= {"errors": faults, "wrong": faults, "ready": not faults}
    objective = {"objective": "p99<50ms", "kind": "latency", "percentile": 99, "bound": 50}
    objective |= {"measured": p99, "verdict": "pass" if p99 < 50 else "fail", "reason": "measured"}
    settings = {"loop": "open", "rate": rate, "concurrency": None, "arrivals": "even", "seed": 7}
    settings |= {"duration_s": 10, "warmup_s": 1, "timeout_s": 30, "batch": 1, "client": "tuned"}
    settings |= {"encoding": "json", "data": "rows", "rows": 40, "skipped_rows": 0}
    generator = {"workers": 1, "busiest_cpu": 0.1, "cpu_us_per_request": 60, "memory_mb": 90}
    keys = {
        "verdict": verdict,
        "reason": "1 answer was wrong" if faults else f"p99 was {p99} ms",
        "target": name,
        "protocol": "v2-rest",
        "endpoint": "v2-rest",
        "settings": settings,
        "checked_against": "expected",
        "requests": int(rate) * 10,
        "errors": faults,
        "verified": int(rate) * 10 - 2 * faults,
        "wrong": faults,
        "measured_s": 10,
        "achieved_rps": rate,
        "latency_ms": _spread(5, p99),
        "service_ms": _spread(4.9, p99),
        "curve": [(0, 1), (50, 5), (90, p99 / 2), (99, p99), (100, p99 * 2)],
        "seconds": seconds,
        "objectives": [objective],
        "wrong_examples": [{"row": 3, "expected": said, "received": said}] * faults,
        "error_kinds": [{"kind": "HTTP 500", "count": 1, "example": said}] * faults,
        "commands": [{"command": "./roll-out", "at_s": 4, "output": said}] * faults,
        "feedback": {"failed": 1, "example": said} if faults else None,
        "generator": generator | {"lag_ms": _spread(0.1, 0.4)},
    }
    return LoadReport(**keys | more)


def crowded_load(scale=1.0, stages=12, commands=9):
    """Many events close together, and objectives with nearly one bound. `scale` is for latency."""
    keys = load("too busy").model_dump()

    def spread(p99):
        return _spread(5 * scale, p99 * scale) | {"others": {"p99.99": 1.5 * p99 * scale}}

    keys["latency_ms"] = spread(20)
    keys["curve"] = [(percentile, ms * scale) for percentile, ms in keys["curve"]]
    for second in keys["seconds"]:
        second["latency_ms"] = spread(9000 if second["second"] == 5 else 20)
    keys["objectives"] = [
        keys["objectives"][0]
        | {"objective": f"p{p}<{ms * scale:.10g}ms", "percentile": p, "bound": ms * scale}
        for p, ms in ((90, 48), (95, 49), (99, 50), (99.9, 51), (99.99, 52))
    ]
    stage = {"duration_s": 10 / stages, "rate": 100, "end_rate": 100, "requests": 80, "wrong": 0}
    stage |= {"errors": 0, "latency_ms": spread(20), "objectives": keys["objectives"]}
    keys["stages"] = [stage | {"start_s": 10 * n / stages} for n in range(stages)]
    times = [4.6, 9.9, 0, *(5 + n / 10 for n in range(commands))][:commands]
    keys["commands"] = [{"command": "./roll-out", "at_s": time} for time in sorted(times)]
    keys["fault_seconds"] = [{"first_s": 4.7, "errors": 1, "wrong": 1}]
    use = {"address": "[2001:db8:85a3::8a2e:370:7334]:8080", "requests": 250, "wrong": 0}
    listed = [use | {"errors": 0, "slow": slow} for slow in (240, 3, 0, 1)]
    counts = {"used": 40, "waited": 0, "wrong_cluster": 0, "error_cluster": 0, "slow_cluster": 1}
    keys["connections"] = counts | {"addresses": [use["address"]], "listed": listed}
    return LoadReport(**keys)


def stream_load():
    """With an objective of each kind, and traces."""
    keys = load().model_dump()
    first_event, gap = (
        {"count": count, "ms": _spread(ms / 4, ms), "curve": [(0, ms / 8), (50, ms / 4), (99, ms)]}
        for count, ms in ((1000, 8), (9000, 2))
    )
    streams = {"events": 10_000, "events_per_s": 1000, "first_event": first_event, "gap": gap}
    for part in (keys, *keys["seconds"]):
        part["streams"] = streams
    keys["objectives"] += [
        keys["objectives"][0] | {"objective": text, "kind": kind, "percentile": p, "bound": bound}
        for text, kind, p, bound in (
            ("first_event.p90<9ms", "first_event", 90, 9),
            ("gap.p95<3ms", "gap", 95, 3),
            ("events>500/s", "events", 100, 500),
        )
    ]
    slowest = [
        {"trace_id": f"{n:032x}", "at_s": at_s, "service_ms": 40 - n, "row": n}
        for n, at_s in enumerate((2.5, 7.25, -0.5), 1)
    ]
    counts = {"share": 0.1, "traced": 100, "traced_wrong": 1, "traced_failed": 0}
    lists = {"slowest": slowest[:2], "wrong": slowest[2:], "failed": []}
    return LoadReport(**keys | {"traces": counts | lists | {"propagation": "traceparent"}})


def capacity(said="", name="alpha", rps=200.0, limit="server"):
    steps = [load("", name, 12, rps / 2), load(said, name, 400, rps * 2), load("", name, 30, rps)]
    search = {"target": name, "protocol": "v2-rest", "endpoint": "v2-rest", "batch": 1}
    search |= {"capacity_rps": rps, "confirmed": True, "limit": limit, "steps": [0, 1, 2]}
    verdict = {"verdict": "pass", "reason": f"it holds {rps:g} requests a second"}
    settings = {"max_rate": 1e4, "max_time_s": 300, "step_s": 10, "precision": 0.1, "seed": 7}
    return CapacityReport(
        **verdict,
        settings=settings | {"objectives": ["p99<50ms"]},
        capacity_rps=rps,
        searches=[search | verdict | {"latency_ms": _spread(5, 30)}],
        steps=steps,
    )


def diff(said="Oslo", name="alpha"):
    row = {"row": 3, "problem": "label", "error": 0.4, "inputs": {"city": said}}
    shares = {"share_of_differing": 1, "share_of_others": 0.1}
    return DiffReport(
        verdict="fail",
        reason="3 of 40 rows differ",
        old={"name": name, "protocol": "seldon-rest"},
        new={"name": "beta", "protocol": "v2-grpc"},
        data="rows",
        rows=40,
        differing=3,
        max_abs_error=0.4,
        outputs=[{"name": "score", "rows": 40, "differing": 3, "max_abs_error": 0.4}],
        histogram=[
            {"low": 0, "high": 0, "rows": 30, "differing": 0},
            {"low": 1e-8, "high": 1e-7, "rows": 7, "differing": 0},
            {"low": 0.1, "high": 1, "rows": 3, "differing": 3},
        ],
        worst=[row | {"old": {"score": said}, "new": {"score": said}}],
        flips=[{"output": "score", "old": said, "new": said, "rows": 3}],
        patterns=[{"column": "city", "condition": f"is {said}"} | shares],
        examples=[said],
    )


KINDS = {"conformance": conformance, "load": load, "capacity": capacity, "diff": diff}


def save(folder, report):
    """Only its report.json, which is all that a later command may need."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "report.json").write_text(report.model_dump_json(), "utf-8")


def written(folder):
    """The text of each file in it. A saved request may be binary."""
    return {path.name: path.read_text("utf-8", "replace") for path in Path(folder).iterdir()}
