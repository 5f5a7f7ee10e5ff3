"""One load run."""

from collections.abc import Callable

from harness.clients import Client, connect
from harness.load.launcher import Fleet, Launcher
from harness.load.measurement import Measurement
from harness.load.messages import Job, Progress
from harness.load.plan import Plan
from harness.load.totals import Totals
from harness.load.workload import Provenance, Workload, build_workload
from harness.results.load import LoadReport
from harness.target import Target

Watch = Callable[[Plan, Totals], None]
"""Called a few times a second while a run lasts, on another thread."""


def run_load(
    target: Target, plan: Plan, fleet: Fleet | None = None, watch: Watch | None = None
) -> LoadReport:
    """Offer the load and judge the result. Ctrl-C ends the run early, with a report."""
    plan.require_loop()
    with connect(target, plan.protocol) as client:
        workload, origin = build_workload(client, plan)  # first, so a reader's memory is free again
        with Launcher(fleet or Fleet()) as launcher:
            return measure(launcher, client, plan, workload, origin, watch)


def measure(
    launcher: Launcher,
    client: Client,
    plan: Plan,
    workload: Workload,
    origin: Provenance,
    watch: Watch | None,
) -> LoadReport:
    measurement = Measurement(client, plan, workload, origin)

    def receive(progress: Progress) -> None:
        measurement.add(progress)
        if watch:
            watch(plan, measurement.totals)

    interrupted = launcher.run(Job.pack(client.target, client.endpoint, plan, workload), receive)
    return measurement.report(interrupted=interrupted)
