"""A load run in the terminal."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from harness._util.text import counted, sanitize
from harness.report.formats.terminal import STYLES, console, print_verdict
from harness.results.load import CommandRun, LoadReport

_LOG_EVERY_S = 5.0
_SECONDS_AROUND = 3
_MOST_SECONDS = 30


@contextmanager
def status_line() -> Iterator[Callable[[Callable[[], str]], None]]:
    """Shows a line that changes: in place on a terminal, and now and then in a log."""
    out, logged_at = console(stderr=True), time.monotonic()
    with Live(console=out, transient=True, auto_refresh=False) as live:

        def show(line: Callable[[], str]) -> None:
            nonlocal logged_at
            if out.is_terminal:
                live.update(Text(line()), refresh=True)
            elif time.monotonic() - logged_at > _LOG_EVERY_S:
                logged_at = time.monotonic()
                out.print(line())

        yield show


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}" if value >= 1 else f"{value:.3f}"


def print_report(report: LoadReport, out: Console) -> None:
    out.print(f"\n{sanitize(_headline(report))}", style="bold", soft_wrap=True)
    counts = f"{counted(report.requests, 'request')}: {report.verified:,} verified, "
    counts += f"{report.wrong:,} wrong, {counted(report.errors, 'error')}"
    counts += f", {report.unfinished:,} unfinished" if report.unfinished else ""
    out.print(f"{counts}; {report.achieved_rps:,.1f} replies a second")
    out.print(_latencies(report))
    for line in _notes(report):
        out.print(sanitize(line, None), soft_wrap=True)
    for command in report.commands:
        _print_command(report, command, out)
    for objective in report.objectives:
        word = (f"{objective.verdict:<13}", STYLES[objective.verdict])
        out.print(Text.assemble(word, objective.objective))
    print_verdict(report, out)


def _headline(report: LoadReport) -> str:
    settings = report.settings
    loop = f"closed loop, {counted(settings.concurrency or 0, 'caller')}"
    if settings.rate is not None:
        loop = f"open loop, {settings.rate:,g} requests a second ({settings.arrivals})"
    return (
        f"{report.target} {report.endpoint} ({settings.encoding}, batch {settings.batch}): "
        f"{loop} for {round(report.measured_s, 1):g} s"
    )


def _latencies(report: LoadReport) -> Table:
    table = Table("ms", box=box.SIMPLE_HEAD)
    for name in ("p50", "p90", "p95", "p99", "p99.9", "max"):
        table.add_column(name, justify="right")
    rows = {"latency": report.latency_ms}
    if report.settings.loop == "open":
        rows |= {"service time": report.service_ms, "generator lag": report.generator.lag_ms}
    for name, p in rows.items():
        values = (p.p50, p.p90, p.p95, p.p99, p.p999, p.max)
        table.add_row(name, *map(number, values), style="" if name == "latency" else "dim")
    return table


def _notes(report: LoadReport) -> Iterator[str]:
    generator, settings = report.generator, report.settings
    yield (
        f"Generator: {counted(generator.workers, f'{settings.client} worker')}, at most "
        f"{generator.busiest_cpu:.0%} of a core and {generator.memory_mb:.0f} MB each."
    )
    if usage := report.server_usage:
        yield f"Server: {usage.cpu_cores:.2f} cores and {usage.memory_mb:,.0f} MB."
    if report.adapter:
        yield f"This endpoint is {report.adapter}, not the server's own."
    if settings.loop == "closed":
        yield "A closed loop sends less while the server stalls; use --rate to see the true tail."
    if settings.skipped_rows:
        yield f"{settings.encoding} cannot carry {counted(settings.skipped_rows, 'row')}, left out."
    if generator.resent:
        yield f"Sent again: {counted(generator.resent, 'request')} turned away unread."
    if feedback := report.feedback:
        yield (
            f"Feedback: {feedback.accepted:,} accepted ({feedback.rewarded:,} with reward 1), "
            f"{feedback.failed:,} failed, {feedback.skipped:,} skipped. {feedback.example}"
        )
    yield from examples(report)


def examples(report: LoadReport) -> Iterator[str]:
    """Of its errors and wrong answers."""
    for kind in report.error_kinds:
        yield f"{kind.count:,} {kind.kind}, such as: {' '.join(kind.example.split())}"
    for wrong in report.wrong_examples:
        yield f"Wrong answer for row {wrong.row}: expected {wrong.expected}, got {wrong.received}"


def _print_command(report: LoadReport, command: CommandRun, out: Console) -> None:
    end = "is still running"
    if command.ended_s is not None:
        end = f"ended at {command.ended_s:.1f} s with status {command.exit_code}"
    out.print(sanitize(f"\nAt {command.at_s:.1f} s: {command.command}\nIt {end}."), soft_wrap=True)
    if command.exit_code and command.output:
        out.print(sanitize(command.output, None), style="dim", soft_wrap=True)
    table = Table(box=box.SIMPLE_HEAD)
    for name in ("second", "requests", "errors", "wrong", "p99 ms", "ready"):
        table.add_column(name, justify="right")
    later = report.seconds[max(0, int(command.at_s) - _SECONDS_AROUND) :]
    troubled = [s.second for s in later if s.errors or s.wrong or s.ready is False]
    last = max([command.ended_s or command.at_s, *troubled]) + _SECONDS_AROUND
    for s in [second for second in later if second.second <= last][:_MOST_SECONDS]:
        counts = (f"{count:,}" for count in (s.second, s.requests, s.errors, s.wrong))
        ready = {True: "yes", False: "no", None: "-"}[s.ready]
        style = "red" if s.second in troubled else ""
        table.add_row(*counts, number(s.latency_ms.p99), ready, style=style)
    out.print(table)
