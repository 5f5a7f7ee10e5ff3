"""What `harness load` runs: one target or several at once, with what a long run needs."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import repeat, zip_longest
from typing import cast

from harness.errors import ServerFailed
from harness.load.figures.totals import Totals
from harness.load.figures.usage import UsageLog
from harness.load.judging.verdict import load_report
from harness.load.launcher import Fleet, Launcher
from harness.load.live_metrics import LiveFigures, serving_metrics
from harness.load.measurement import Measurement
from harness.load.messages import WorkerReport
from harness.load.plan import LONGEST_S, LOWEST_RATE, MOST_RATE, Plan, bad_option, require_within
from harness.load.pool.sample import has_own_reader
from harness.load.pool.workload import build_workload, client_for
from harness.report.merge import combine
from harness.results.base import Report
from harness.results.load import LoadReport
from harness.target import Target

logger = logging.getLogger(__name__)

Watch = Callable[[Plan, Totals], None]
"""Called a few times a second while a run lasts, on another thread."""
MOST_TARGETS = 16
_SAVING_SHARE = 0.05


@dataclass(frozen=True)
class Soak:
    """How a run can be followed while it lasts."""

    prometheus: str | None = None
    """A port on loopback, or HOST:PORT."""
    save: Callable[[Report], None] | None = None
    """Gets the report so far, on another thread."""
    save_every_s: float = 60.0

    def __post_init__(self) -> None:
        require_within("--save-every", self.save_every_s, 1, LONGEST_S, " s")


def measure(
    launcher: Launcher,
    measurements: Sequence[Measurement],
    heard: Callable[[int, WorkerReport], None] = lambda *_: None,
) -> bool:
    """Offers these loads at once. Returns whether they were cut short.

    `heard` gets the number of a measurement and each report that it has taken, on another thread.
    """

    def receive(number: int, progress: WorkerReport) -> None:
        measurements[number].add(progress)
        heard(number, progress)

    # The targets take turns, so that none repeats its requests while another's are encoded.
    pools = [zip(repeat(number), each.rest_of_pool()) for number, each in enumerate(measurements)]
    rest = (part for turn in zip_longest(*pools) for part in turn if part)
    return launcher.run_together([each.job() for each in measurements], receive, rest)


def run_load(
    target: Target, plan: Plan, fleet: Fleet | Launcher | None = None, watch: Watch | None = None
) -> LoadReport:
    """Offer the load and judge the result. Ctrl-C ends the run early, with a report."""

    def show(loads: Sequence[Measurement]) -> None:
        if watch:
            watch(loads[0].plan, loads[0].totals)

    plan.require_loop()
    return cast(LoadReport, run_traffic([target], [plan], fleet or Fleet(), Soak(), show))


def split(plan: Plan, targets: int, weights: Sequence[float] = ()) -> list[Plan]:
    """Each target's share of the plan. Without weights, the shares are equal."""
    require_within("the number of targets", targets, 1, MOST_TARGETS)
    if weights and len(weights) != targets:
        raise bad_option(f"give --weight once for each target: {targets}, not {len(weights)}")
    for weight in weights:
        require_within("--weight", weight, 0.001, 1_000_000)
    if targets == 1:
        return [plan]
    # The first target runs the commands. The others only wait out a rollout as it does.
    silent = tuple((second, "") for second, _ in plan.commands)
    if plan.replay:
        if weights:
            raise bad_option("each target replays its own log at its own rate; leave out --weight")
        return [plan, *[replace(plan, commands=silent)] * (targets - 1)]
    if plan.rate is None:
        raise bad_option(
            "several targets need --rate or --stage; in a closed loop, their speeds and not "
            "their weights would set the mix"
        )
    weights = weights or [1] * targets
    least = plan.rate * min(weights) / sum(weights)
    require_within("each target's share of the rate", least, LOWEST_RATE, MOST_RATE)
    return [
        replace(
            plan.scaled(weight / sum(weights)),
            seed=plan.seed + number,  # or Poisson arrivals would come in step
            commands=silent if number else plan.commands,
        )
        for number, weight in enumerate(weights)
    ]


def run_traffic(
    targets: Sequence[Target],
    plans: Sequence[Plan],
    fleet: Fleet | Launcher,
    soak: Soak,
    watch: Callable[[Sequence[Measurement]], None] = lambda _: None,
) -> Report:
    """A LoadReport for one target, and for several a merged report that holds one for each.

    A Launcher in place of the fleet is one that has started already, and it is left running.
    """
    loads: list[Measurement] = []
    figures: list[LiveFigures] = []
    usages: list[UsageLog] = []
    with ExitStack() as stack:
        if soak.prometheus:
            stack.enter_context(serving_metrics(soak.prometheus, figures))
        # Locust starts while the rows are read, unless their reader needs that memory first.
        specs = [target.data_named(plan.data) for target, plan in zip(targets, plans, strict=True)]
        running = stack.enter_context(ExitStack())

        def start() -> Launcher:
            return running.enter_context(Launcher(fleet)) if isinstance(fleet, Fleet) else fleet

        early = None if any(map(has_own_reader, specs)) else start()
        for target, plan in zip(_told_apart(targets), plans, strict=True):
            client = stack.enter_context(client_for(target, plan))
            try:
                loads.append(Measurement(client, plan, *build_workload(client, plan)))
            except ServerFailed as failure:
                report = Measurement.never_began(client, plan, failure.reason)
                return report if len(targets) == 1 else combine({report.target: report})
            labels = [target.name, client.endpoint.name]
            figures.append(LiveFigures(labels, loads[-1].plan, client.streams))
            usages.append(UsageLog(target))
            stack.callback(usages[-1].stop)
        saver = _Saver(soak, stack.enter_context(ThreadPoolExecutor(1)))

        def follow(number: int, progress: WorkerReport) -> None:
            figures[number].add(progress)
            figures[number].usage = usages[number].latest
            if progress.wall_s:
                usages[number].start(time.monotonic() - progress.clock_s)
            watch(loads)
            saver.offer(lambda: _joined(loads, usages, [load.so_far() for load in loads]))

        logger.info("Starting the load generator")
        with running:
            interrupted = measure(early or start(), loads, follow)
        reports: list[LoadReport] = []
        for load in loads:
            others = [other.totals for other in loads if other is not load]
            # A fault of ours on one target stops them all.
            is_cut_short = any(w.fault for totals in others for w in totals.workers.values())
            reports.append(load_report(load.evidence(interrupted=interrupted or is_cut_short)))
        return _joined(loads, usages, reports)


def _told_apart(targets: Sequence[Target]) -> Iterator[Target]:
    uses = Counter(target.name for target in targets)
    for number, target in enumerate(targets, 1):
        name = f"{target.name}-{number}" if uses[target.name] > 1 else target.name
        yield target.model_copy(update={"name": name})


def _joined(
    loads: Sequence[Measurement], usages: Sequence[UsageLog], reports: Sequence[LoadReport]
) -> Report:
    for usage, report in zip(usages, reports, strict=True):
        usage.fill_in(report)
        report.mix = {r.target: r.settings.rate or 0 for r in reports if r is not report}
    if len(reports) == 1:
        return reports[0]
    # A worker can measure only its whole process, which serves every target.
    sent = [s.totals.requests + s.totals.warmup_requests for s in loads]
    for report, count in zip(reports, sent, strict=True):
        cost = report.generator.cpu_us_per_request * count / (sum(sent) or 1)
        report.generator.cpu_us_per_request, report.commands = round(cost, 1), reports[0].commands
        report.generator.cpu_us_per_event = None
    return combine({report.target: report for report in reports})


class _Saver:
    """Saves on a thread of its own, and less often once saving takes a twentieth of the time."""

    def __init__(self, soak: Soak, thread: ThreadPoolExecutor) -> None:
        self._soak, self._thread = soak, thread
        self._due: float | None = None

    def offer(self, report: Callable[[], Report]) -> None:
        now = time.monotonic()
        self._due = self._due or now + self._soak.save_every_s
        if self._soak.save and now >= self._due:
            self._due = math.inf
            saving = self._thread.submit(self._soak.save, report())
            saving.add_done_callback(lambda done: self._saved(done, now))

    def _saved(self, done: Future[None], began: float) -> None:
        if error := done.exception():  # a full disk may have room again by the end of the run
            logger.warning("The report so far was not saved: %s", error)
        took_s = time.monotonic() - began
        self._due = began + max(self._soak.save_every_s, took_s / _SAVING_SHARE)
