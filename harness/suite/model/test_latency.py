"""Does the endpoint meet its latency objectives, under the same load engine as `harness load`?"""

from harness.clients import Client
from harness.errors import HarnessError
from harness.load import Plan, run_load
from harness.results.base import Verdict
from harness.suite.check import Inconclusive, Notes, Unsupported, Violation, check
from harness.suite.kit.session import Bench
from harness.target import Target


@check(
    "latency.objectives",
    "required",
    "At the declared rate, every answer is right and the declared objectives are met.",
)
def test_objectives_are_met(
    harness_target: Target, harness_bench: Bench, harness_client: Client, harness_notes: Notes
) -> None:
    declared = harness_target.latency
    if declared is None:
        raise Unsupported("the target declares no [latency]")
    if not harness_target.data:
        raise Unsupported("the target has no [[data]]")
    plan = Plan(
        rate=declared.rate,
        duration_s=declared.duration,
        warmup_s=declared.warmup,
        objectives=declared.objectives,
        protocol=harness_client.endpoint.name,
        seed=harness_bench.seed,
    )
    report = run_load(harness_target, plan)
    if report.interrupted:
        raise KeyboardInterrupt
    latency = report.latency_ms
    harness_notes.measured |= {"p50_ms": latency.p50, "p95_ms": latency.p95, "p99_ms": latency.p99}
    harness_notes.measured |= {"rate": declared.rate, "requests": report.requests}
    if report.verdict == Verdict.FAIL:
        wrong, wanted = report.wrong_examples[:1], ", ".join(declared.objectives)
        seen = [f"{w.received} for row {w.row}, not {w.expected}" for w in wrong]
        seen += [kind.example for kind in report.error_kinds[:1]]
        raise Violation(
            report.reason,
            expected=f"{wanted} at {declared.rate:g} requests a second, and right answers",
            received="; ".join([f"p50 {latency.p50:g} ms, p99 {latency.p99:g} ms", *seen]),
        )
    if report.verdict == Verdict.ERROR:
        raise HarnessError(report.reason)
    if report.verdict == Verdict.INCONCLUSIVE:
        raise Inconclusive(report.reason.replace("--duration", "`duration` in [latency]"))
    harness_notes.message = report.reason
