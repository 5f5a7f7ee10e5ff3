"""A load run second by second, with its stages and the user's commands."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from harness._util.text import counted
from harness.report.layouts import charts, latency
from harness.report.layouts.blocks import Block, Cell, Chart, TableBlock, Toned, number
from harness.report.layouts.charts import Piece
from harness.report.layouts.load_parts import load_replay
from harness.results.load import CommandRun, FaultSecond, LoadReport, Second, percentile_name

_SECONDS_AROUND_COMMAND = 3
_NEARLY_A_SECOND = 0.95


def over_time(report: LoadReport) -> Iterator[Block]:
    if not report.seconds:
        return
    yield from (_times(report, k) for k in latency.KINDS if latency.timing(report, k).count)
    # A last second that was cut short would read as a drop in the rate.
    whole = report.seconds[: max(1, int(report.measured_s + 1 - _NEARLY_A_SECOND))]
    rates = [
        charts.steps("due", [second.requests for second in whole], charts.colour(5)),
        charts.steps("answered", [second.answered for second in whole], charts.colour(2)),
        *load_replay.logged_rate(report, len(whole)),
    ]
    caption = "A gap between due and answered is a queue, or requests that failed."
    yield chart(report, "Rate over time", caption, charts.axis("requests a second"), rates)
    if report.streams:
        yield _events(report, whole)
    yield _faults(report)
    usages = [second.server_usage for second in report.seconds]
    if any(usages):
        cores = charts.steps("CPU", [u.cpu_cores if u else None for u in usages], charts.colour(0))
        caption = "Of all its processes."
        yield chart(report, "The server's CPU", caption, charts.axis("cores"), [cores])
    if any(sizes := [second.memory_mb for second in report.seconds]):
        caption = "Resident size, so a shared page counts for each process."
        caption = caption if any(usages) else "As its metrics give it."
        size = charts.steps("memory", sizes, charts.colour(1))
        yield chart(report, "The server's memory", caption, charts.axis("MB"), [size])


def chart(
    report: LoadReport, title: str, caption: str, y: Piece, traces: Sequence[Piece], end: int = 0
) -> Chart:
    """Traces over the run's seconds, or up to a later `end`, with what happened in them."""
    end = max(end, len(report.seconds), 1)
    shapes, headings = [], []
    for index, stage in enumerate(report.stages, 1):
        start, stop = stage.start_s, min(stage.start_s + stage.duration_s, end)
        if start < end:
            shapes += [] if index % 2 else [charts.band(start, stop, "--quiet", 0.09)]
            headings.append(charts.heading(f"stage {index}", (start + stop) / 2, end, 0))
    for index, command in enumerate(report.commands, 1):
        shapes.append(charts.upright(command.at_s, "--text"))
        headings.append(charts.heading(f"command {index}", command.at_s, end, bool(report.stages)))
    for ready, alike in groupby(report.seconds, lambda second: second.ready):
        if ready is False:
            stretch = list(alike)
            start, stop = stretch[0].unready_s or stretch[0].second, stretch[-1].second + 1
            shapes.append(charts.band(start, stop, "--warn", 0.18, "not ready"))
    x = charts.axis("seconds", range=[0, end])
    figure = charts.figure(
        traces, x, y, shapes=shapes, annotations=headings, hovermode="x", barmode="overlay"
    )
    return Chart(title, figure, caption=caption)


def _times(report: LoadReport, kind: str) -> Chart:
    traces = []
    goals = [goal for goal in report.objectives if goal.kind == kind]
    for index, percentile in enumerate(latency.percentiles_of(goals, (50, 99, 100), kind)):
        colour = charts.colour(5 if percentile == 100 else index % 5)
        values = [latency.of(second, percentile, kind) for second in report.seconds]
        traces.append(charts.steps(percentile_name(percentile), values, colour))
        traces += [
            charts.level(goal.objective, goal.bound, len(values), colour)
            for goal in goals
            if goal.percentile == percentile
        ]
    traces += load_replay.logged_latency(report) if kind == "latency" else []
    y = charts.fitted_axis("ms", (value for trace in traces for value in trace["y"]))
    caption = f"Of the {'streams' if report.streams else 'requests'} due in each second."
    return chart(report, f"{latency.KINDS[kind]} over time", caption, y, traces)


def _events(report: LoadReport, seconds: Sequence[Second]) -> Chart:
    rates = [second.streams.events_per_s if second.streams else None for second in seconds]
    traces = [charts.steps("events", rates, charts.colour(2))]
    traces += [
        charts.level(goal.objective, goal.bound, len(seconds), "--bad")
        for goal in report.objectives
        if goal.kind == "events"
    ]
    y = charts.axis("events a second")
    return chart(report, "Events over time", "As they came, from all streams.", y, traces)


def _fault_seconds(report: LoadReport) -> list[FaultSecond]:
    """A report from an earlier release knows only when the requests were due."""
    return report.fault_seconds or [
        FaultSecond(first_s=second.second, errors=second.errors, wrong=second.wrong)
        for second in report.seconds
        if second.errors or second.wrong
    ]


def _faults(report: LoadReport) -> Chart:
    faults = _fault_seconds(report)

    def bars(name: str, colour: str, counts: Sequence[tuple[float, int, int]]) -> Piece:
        """Each runs from its second's first fault to that second's end."""
        starts, heights, bases = ([one[n] for one in counts if one[1]] for n in range(3))
        widths = [1 - start % 1 for start in starts]
        hover = {"customdata": heights, "hovertemplate": "%{customdata:,}"}
        return charts.bars(
            name, starts, heights, colour, width=widths, offset=0, base=bases, **hover
        )

    traces = [
        bars("errors", "--bad", [(f.first_s, f.errors, 0) for f in faults]),
        bars("wrong answers", "--odd", [(f.first_s, f.wrong, f.errors) for f in faults]),
    ]
    is_few = all(fault.errors + fault.wrong < 5 for fault in faults)
    y = charts.axis("requests", **({"range": [0, 5], "dtick": 1} if is_few else {}))
    caption = "In each second, as they came."
    if not report.fault_seconds:
        caption = "Of the requests due in each second." if faults else "None came during the run."
    if (later := report.wrong - sum(fault.wrong for fault in faults)) > 0:
        caption += f" Asking again afterwards found {counted(later, 'wrong answer')}."
    end = int(faults[-1].first_s) + 1 if faults else 0
    return chart(report, "Errors and wrong answers over time", caption, y, traces, end)


def commands(report: LoadReport) -> Iterator[Block]:
    for index, command in enumerate(report.commands, 1):
        title, end = f"Command {index}", "is still running"
        if command.ended_s is not None:
            end = f"ended at {command.ended_s:.1f} s with status {command.exit_code}"
        rows = [[f"{command.command or 'It'} began at {command.at_s:.1f} s and {end}."]]
        yield TableBlock(title, (), rows)
        yield _around(report, command, f"{title}: the seconds around it")


def _around(report: LoadReport, command: CommandRun, title: str) -> Block:
    """From just before a command until the server has recovered, or the next command begins."""
    faults = {int(fault.first_s): fault for fault in _fault_seconds(report)}
    seconds = {second.second: second for second in report.seconds}
    troubled = {*faults, *(s.second for s in report.seconds if s.ready is False)}
    first = max(0, int(command.at_s) - _SECONDS_AROUND_COMMAND)
    last = max([command.ended_s or command.at_s, *troubled]) + _SECONDS_AROUND_COMMAND
    last = min([last, *(other.at_s for other in report.commands if other.at_s > command.at_s)])
    percentiles = latency.percentiles_of(report.objectives, [99])
    rows: list[list[Cell]] = []
    for time in sorted(time for time in {*seconds, *faults} if first <= time <= last):
        second, fault = seconds.get(time), faults.get(time, FaultSecond(first_s=time))
        rows.append(
            [
                Toned(f"{time:,}", "bad") if time in troubled else f"{time:,}",
                *map(number, (second.requests if second else 0, fault.errors, fault.wrong)),
                *(latency.cells(second, percentiles) if second else [""] * len(percentiles)),
                {True: "yes", False: "no", None: ""}[second.ready if second else None],
            ]
        )
    header = ("second", "requests", "errors", "wrong", *latency.header(percentiles), "ready")
    caption = "A request counts when it was due, and an error or a wrong answer when it came."
    return TableBlock(
        title, header, rows, most_rows=30, caption=caption if report.fault_seconds else ""
    )
