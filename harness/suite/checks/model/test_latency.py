"""Does the endpoint meet its latency objectives, under the same load engine as `harness load`?"""

from typing import TYPE_CHECKING

from harness._util.text import numbered
from harness.clients import Client
from harness.errors import HarnessError
from harness.load.plan import Plan
from harness.reasons import Reason
from harness.results.base import Verdict
from harness.suite.check import Context, Inconclusive, Violation, check, needs

if TYPE_CHECKING:
    from harness.results.load import LoadReport


def _run_load(ctx: Context[Client], plan: Plan) -> "LoadReport":
    """Locust takes a second or two to start, so one process serves every endpoint in turn."""
    # These are slow to import, and most runs have no latency objectives.
    from harness.load.launcher import Fleet, Launcher
    from harness.load.run import run_load

    idle = ctx.run.once(Launcher, list[Launcher])
    launcher = idle.pop() if idle else Launcher(Fleet())
    try:
        report = run_load(ctx.target, plan, launcher)
    except BaseException:
        launcher.close()
        raise
    idle.append(launcher)
    ctx.run.once(launcher, lambda: ctx.run.on_close(launcher.close))
    return report


@check("latency.objectives", "required", needs=[needs.key("latency"), needs.data], alone=True)
def test_objectives_are_met(ctx: Context[Client]) -> None:
    """At the declared rate, every answer is right and the declared objectives are met."""
    declared = ctx.target.latency
    assert declared
    plan = Plan(
        rate=declared.rate,
        duration_s=declared.duration,
        warmup_s=declared.warmup,
        objectives=declared.objectives,
        protocol=ctx.client.endpoint.name,
        seed=ctx.run.seed,
    )
    report = _run_load(ctx, plan)
    if report.interrupted:
        raise KeyboardInterrupt
    latency = report.latency_ms
    ctx.note(p50_ms=latency.p50, p95_ms=latency.p95, p99_ms=latency.p99)
    ctx.note(rate=declared.rate, requests=report.requests)
    if report.verdict == Verdict.FAIL:
        wrong, wanted = report.wrong_examples[:1], ", ".join(declared.objectives)
        seen = [f"{w.received} for row {numbered(w.row, w.name)}, not {w.expected}" for w in wrong]
        seen += [kind.example for kind in report.error_kinds[:1]]
        raise Violation(
            report.reason,
            expected=f"{wanted} at {declared.rate:g} requests a second, and right answers",
            received="; ".join([f"p50 {latency.p50:g} ms, p99 {latency.p99:g} ms", *seen]),
        )
    if report.verdict == Verdict.ERROR:
        raise HarnessError(report.reason)
    if report.verdict == Verdict.INCONCLUSIVE:
        raise Inconclusive(
            Reason.of(report.reason).mapped(
                lambda text: text.replace("--duration", "`duration` in [latency]")
            )
        )
    ctx.note(report.reason)
