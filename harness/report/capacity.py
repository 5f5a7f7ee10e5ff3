"""A capacity search in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from harness._util.text import sanitize
from harness.report.formats.terminal import STYLES, print_verdict
from harness.report.load import examples, number
from harness.results.base import Verdict
from harness.results.capacity import CapacityReport, Search
from harness.results.load import LoadReport


def print_report(report: CapacityReport, out: Console) -> None:
    for search in report.searches:
        if search.steps:
            out.print(f"\n{sanitize(search.label)}", style="bold")
            out.print(_curve([report.steps[position] for position in search.steps]))
            if troubled := [n for n in search.steps if report.steps[n].verdict == Verdict.FAIL]:
                for line in examples(report.steps[troubled[-1]]):
                    out.print(sanitize(line, None), soft_wrap=True)
    out.print(f"Capacity at {', '.join(report.settings.objectives)}", style="bold")
    out.print(_comparison(report.searches))
    print_verdict(report, out)


def _table(left: tuple[str, ...], right: tuple[str, ...], last: str) -> Table:
    table = Table(*left, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name in right:
        table.add_column(name, justify="right")
    table.add_column(last)
    return table


def _curve(steps: list[LoadReport]) -> Table:
    table = _table((), ("offered", "achieved", "p50 ms", "p99 ms", "errors", "seconds"), "result")
    for step in sorted(steps, key=lambda step: step.settings.rate or 0):
        table.add_row(
            f"{step.settings.rate:,g}",
            f"{step.achieved_rps:,.0f}",
            number(step.latency_ms.p50),
            number(step.latency_ms.p99),
            f"{step.errors:,}",
            f"{step.measured_s:.0f}",
            Text(step.verdict + (f" ({step.limit})" if step.limit else ""), STYLES[step.verdict]),
        )
    return table


def _comparison(searches: list[Search]) -> Table:
    columns = ("batch", "req/s", "rows/s", "p50 ms", "p99 ms", "cores", "MB")
    table = _table(("target", "endpoint"), columns, "limit")
    for search in searches:
        latency, usage = search.latency_ms, search.server_usage
        table.add_row(
            sanitize(search.target),
            sanitize(search.endpoint),
            str(search.batch),
            f"{search.capacity_rps:,g}",
            f"{search.capacity_rps * search.batch:,.0f}",
            *((number(latency.p50), number(latency.p99)) if latency else "--"),
            *((f"{usage.cpu_cores:.2f}", f"{usage.memory_mb:,.0f}") if usage else "--"),
            Text(search.limit or search.verdict, STYLES[search.verdict]),
        )
    return table
