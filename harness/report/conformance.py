"""A conformance report in the terminal: what went wrong, then checks down and servers across."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from harness._util.text import counted, sanitize
from harness.report.digest import TROUBLE, headline_figures, problems, worst_first
from harness.report.formats.terminal import print_verdict
from harness.results.conformance import ConformanceReport, Result

_STYLES = {
    "failed": "bold red",
    "error": "magenta",
    "inconclusive": "yellow",
    "warned": "yellow",
    "known": "cyan",
    "passed": "green",
    "observed": "dim",
    "unsupported": "dim",
}
_CELL_WIDTH = len("12 unsupported")
_MOST_ROWS = 40
_FEWEST_FOLDED = 9
_MOST_REASONS = 5
_MOST_DETAILED = 15


def print_report(report: ConformanceReport, out: Console) -> None:
    _print_problems(report, out)
    if any(result.outcome not in ("error", "unsupported") for result in report.results):
        for table in _tables(report, out.width):
            out.print()
            out.print(table)
        out.print()
    for target in report.targets:
        for note in target.notes:
            out.print(sanitize(f"{target.name}: {note}"), soft_wrap=True)
    reasons = Counter(r.message for r in report.results if r.outcome == "unsupported")
    if reasons:
        out.print(f"The result is partial: {counted(reasons.total(), 'result')} unsupported.")
    for reason, count in reasons.most_common(_MOST_REASONS):
        out.print(sanitize(f"{count:>5}  {reason}"), style="dim", soft_wrap=True)
    if rest := sum(count for _, count in reasons.most_common()[_MOST_REASONS:]):
        out.print(f"{rest:>5}  for other reasons, which --report lists", style="dim")
    print_verdict(report, out)


def _print_problems(report: ConformanceReport, out: Console) -> None:
    is_one_check = len(report.checks) == 1  # someone is repeating it to see the deviation
    groups = problems(report.results, (*TROUBLE, "known") if is_one_check else TROUBLE)
    for first, *others in groups[:_MOST_DETAILED]:
        more = f" (and {counted(len(others), 'other result')})" if others else ""
        heading = sanitize(f" {first.check} on {first.place}{more}")
        out.print()
        out.print(Text.assemble((first.outcome.upper(), _STYLES[first.outcome]), (heading, "bold")))
        details = [] if first.outcome == "error" else report.details(first)
        for label, text in [("problem", first.message)] * bool(first.message) + details:
            line = sanitize(text, None).replace("\n", "\n" + " " * 12)
            out.print(Text.assemble((f"  {label:<10}", "dim"), line), soft_wrap=True)
    if len(groups) > _MOST_DETAILED:
        out.print(f"\n{len(groups) - _MOST_DETAILED} more: narrow with --check, or use --report.")


def _tables(report: ConformanceReport, width: int) -> Iterator[Table]:
    """One, or several where the servers do not fit side by side."""
    rows = _rows(report.results)
    label_width = min(max(map(len, [*rows, "p50 / p99 ms, seldon-grpc"])), width // 2 - 4)
    abreast = max(1, (width - label_width) // (_CELL_WIDTH + 2))
    for start in range(0, len(report.targets), abreast):
        names = [target.name for target in report.targets[start : start + abreast]]
        cell_width = (width - label_width) // len(names) - 2
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        table.add_column("check", max_width=label_width, overflow="fold")
        for name in names:
            table.add_column(sanitize(name), max_width=cell_width, overflow="fold")
        for label, results in rows.items():
            cells = [_cell([r for r in results if r.target == name], cell_width) for name in names]
            if any(cells):
                table.add_row(sanitize(label), *cells)
        table.add_row()
        for label, texts in _figures(report.results, names):
            if any(texts):
                table.add_row(sanitize(label), *texts)
        yield table


def _rows(results: Sequence[Result]) -> dict[str, list[Result]]:
    """A row for each check. If they are many, a large family's untroubled ones share a row."""
    families: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    ran = {result.check for result in results if result.outcome != "unsupported"}
    for result in results:
        if result.check in ran:
            families[result.check.partition(".")[0]][result.check].append(result)
    rows: dict[str, list[Result]] = {}
    for family, checks in families.items():
        calm = [c for c, own in checks.items() if not any(r.outcome in TROUBLE for r in own)]
        if len(ran) <= _MOST_ROWS or len(calm) < _FEWEST_FOLDED:
            calm = []
        rows |= {check: own for check, own in checks.items() if check not in calm}
        if calm:
            label = f"{family}.* ({len(calm)} {'others' if len(calm) < len(checks) else 'checks'})"
            rows[label] = [result for check in calm for result in checks[check]]
    return rows


def _cell(results: Sequence[Result], width: int) -> Text:
    counts = Counter(r.standing for r in worst_first(results))
    parts = [Text(f"{count} {word}", _STYLES[word]) for word, count in counts.items()]
    line = Text(", ").join(parts)
    return line if len(line) <= width else Text("\n").join(parts)


def _figures(results: Sequence[Result], names: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    figures = headline_figures(results)
    for key, label in (("accuracy", "accuracy (lowest)"), ("auc", "AUC (lowest)")):
        scores = [
            [own[key] for (target, _), own in figures.items() if target == name and key in own]
            for name in names
        ]
        yield label, [f"{min(own):.4f}" if own else "" for own in scores]
    for endpoint in dict.fromkeys(endpoint for _, endpoint in figures):
        each = [figures.get((name, endpoint), {}) for name in names]
        texts = [f"{f['p50_ms']:.1f} / {f['p99_ms']:.1f}" if "p99_ms" in f else "" for f in each]
        yield f"p50 / p99 ms, {endpoint}", texts
