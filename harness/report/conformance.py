"""A conformance report in the terminal: what went wrong, then checks down and servers across."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from harness.report.terminal import print_verdict
from harness.results.conformance import ConformanceReport, Outcome, Result
from harness.text import counted, shown

# Worst first.
_STYLES: dict[Outcome, str] = {
    "failed": "bold red",
    "error": "magenta",
    "inconclusive": "yellow",
    "warned": "yellow",
    "known": "cyan",
    "passed": "green",
    "unsupported": "dim",
}
_MOST_DETAILED = 15


def print_report(report: ConformanceReport, out: Console) -> None:
    _print_problems(report, out)
    if any(result.outcome not in ("error", "unsupported") for result in report.results):
        out.print(_matrix(report))
    for target in report.targets:
        for note in target.notes:
            out.print(shown(f"{target.name}: {note}"), soft_wrap=True)
    reasons = Counter(r.message for r in report.results if r.outcome == "unsupported")
    if reasons:
        out.print(f"The result is partial: {counted(reasons.total(), 'result')} unsupported.")
    for reason, count in reasons.most_common():
        out.print(shown(f"{count:>5}  {reason}"), style="dim", soft_wrap=True)
    print_verdict(report, out)


def _print_problems(report: ConformanceReport, out: Console) -> None:
    # One cause, such as a dead server, is shown once however many checks it spoils.
    alike: dict[tuple[Outcome, str, str], list[Result]] = defaultdict(list)
    is_one_check = len(report.checks) == 1  # someone is repeating it to see the deviation
    for result in sorted(report.results, key=lambda result: list(_STYLES).index(result.outcome)):
        if result.outcome not in ("passed", "unsupported", "known") or (
            is_one_check and result.outcome == "known"
        ):
            alike[result.outcome, result.target, result.message].append(result)
    for first, *others in list(alike.values())[:_MOST_DETAILED]:
        more = f" (and {counted(len(others), 'other result')})" if others else ""
        heading = shown(f" {first.check} on {first.place}{more}")
        out.print()
        out.print(Text.assemble((first.outcome.upper(), _STYLES[first.outcome]), (heading, "bold")))
        details = [] if first.outcome == "error" else report.details(first)
        for label, text in [("problem", first.message), *details]:
            line = shown(text, None).replace("\n", "\n" + " " * 12)
            out.print(Text.assemble((f"  {label:<10}", "dim"), line), soft_wrap=True)
    if len(alike) > _MOST_DETAILED:
        out.print(f"\n{len(alike) - _MOST_DETAILED} more: narrow with --check, or use --report.")


def _matrix(report: ConformanceReport) -> Table:
    table = Table("check", box=box.SIMPLE_HEAD)
    names = [target.name for target in report.targets]
    for name in names:
        table.add_column(shown(name))
    cells: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in report.results:
        cells[result.check][result.target].append(result)
    for check, row in cells.items():
        if any(r.outcome != "unsupported" for results in row.values() for r in results):
            table.add_row(shown(check), *(_cell(row[name]) for name in names))
    table.add_section()
    for label, texts in _figures(report.results, names):
        if any(texts):
            table.add_row(label, *map(shown, texts))
    return table


def _cell(results: Sequence[Result]) -> Text:
    counts = Counter(r.outcome for r in results if r.outcome != "passed" or r.verified)
    parts = [Text(f"{counts[o]} {o}", style) for o, style in _STYLES.items() if counts[o]]
    if observed := len(results) - counts.total():
        parts.append(Text(f"{observed} observed", "dim"))
    return Text(", ").join(parts)


def _figures(results: Sequence[Result], names: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    def measuring(key: str, name: str) -> list[Result]:
        return [result for result in results if result.target == name and key in result.measured]

    for key, label in (("accuracy", "accuracy (lowest)"), ("auc", "AUC (lowest)")):
        scores = [[float(r.measured[key]) for r in measuring(key, name)] for name in names]
        yield label, [f"{min(own):.4f}" if own else "" for own in scores]
    timings = [
        [
            f"{r.measured['p50_ms']:.1f} / {r.measured['p99_ms']:.1f} {r.endpoint}"
            for r in measuring("p99_ms", name)
        ]
        for name in names
    ]
    yield "p50 / p99 ms", ["\n".join(own) for own in timings]
