"""A conformance report: what is wrong, accuracy and latency, the matrix, the datatype grid."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from harness._util.text import counted
from harness.report.digest import STANDINGS, headline_figures, problems, worst_first
from harness.report.layouts import charts
from harness.report.layouts.blocks import (
    Block,
    Cell,
    Chart,
    Entry,
    Matrix,
    MatrixCell,
    MatrixRow,
    Table,
    Tile,
    Toned,
    View,
    number,
)
from harness.report.layouts.common import toned
from harness.results.conformance import ConformanceReport, Result

_DATATYPE_CHECK = "v2.datatypes.extremes"
_MOST_PROBLEMS = 12


def view(report: ConformanceReport) -> View:
    counts = Counter(result.standing for result in report.results)
    tiles = [
        Tile(word, f"{counts[word]:,}", toned(word).tone if counts[word] else "quiet")
        for word in ("passed", *(word for word in STANDINGS if word != "passed"))
        if counts[word] or word in ("passed", "failed")
    ]
    notes = [f"{target.name}: {note}" for target in report.targets for note in target.notes]
    if report.partial:
        notes.insert(0, f"Partial: {counted(counts['unsupported'], 'result')} unsupported.")
    blocks = [*_problems(report), *_side_by_side(report), *_matrix(report), *_datatypes(report)]
    title = "Conformance of " + (", ".join(target.name for target in report.targets) or "nothing")
    return View(title, tiles, notes, [*blocks, _servers(report)], dict(report.settings))


def _problems(report: ConformanceReport) -> Iterator[Block]:
    groups = problems(report.results)
    rows: list[list[Cell]] = [
        [
            toned(first.outcome),
            first.check,
            first.place + (f" and {len(others):,} more" if others else ""),
            first.message,
        ]
        for first, *others in groups[:_MOST_PROBLEMS]
    ]
    if rows:
        caption = f"The first {len(rows)} of {len(groups):,}." if groups[len(rows) :] else ""
        header = ("outcome", "check", "where", "problem")
        yield Table("Problems", header, rows, caption, in_summary=True)


def _side_by_side(report: ConformanceReport) -> Iterator[Block]:
    figures = headline_figures(report.results)
    rows = [
        [
            *place,
            *(f"{own[key]:.4f}" if key in own else "" for key in ("accuracy", "auc")),
            *(number(own[key]) if key in own else "" for key in ("p50_ms", "p99_ms")),
        ]
        for place, own in figures.items()
    ]
    if rows:
        header = ("server", "endpoint", "accuracy", "AUC", "p50 ms", "p99 ms")
        caption = "Where an endpoint has several data files, the worst of them."
        yield Table("Accuracy and latency", header, rows, caption, in_summary=True, half=True)
    if timed := {" ".join(place): own for place, own in figures.items() if "p99_ms" in own}:
        names = [charts.label(name) for name in timed]
        traces = [
            charts.bars(
                key,
                [own.get(f"{key}_ms") for own in timed.values()],
                names,
                charts.colour(index),
                orientation="h",
            )
            for index, key in enumerate(("p50", "p99"))
        ]
        down = {"type": "category", "autorange": "reversed", "ticksuffix": " "}
        height = max(200, 70 + 28 * len(names))
        yield Chart("Latency", charts.figure(traces, charts.axis("ms"), down, height=height))


def _matrix(report: ConformanceReport) -> Iterator[Block]:
    columns: dict[str, list[str]] = {target.name: [] for target in report.targets}
    cells: dict[str, dict[tuple[str, str], list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in report.results:
        cells[result.check][result.target, result.endpoint].append(result)
        if result.endpoint not in columns.setdefault(result.target, []):
            columns[result.target].append(result.endpoint)
    places = [(target, endpoint) for target, names in columns.items() for endpoint in names]
    families: dict[str, list[MatrixRow]] = defaultdict(list)
    for check, row in cells.items():
        info = report.checks.get(check)
        about = (info.level, info.rule, info.source) if info else ("required", "", "")
        drawn = [_cell(report, row[place]) if place in row else None for place in places]
        families[check.partition(".")[0]].append(MatrixRow(check, *about, drawn))
    if families:
        yield Matrix(
            "Checks",
            "Open a cell for its rule, the exchange and the command that repeats it.",
            {target: names for target, names in columns.items() if names},
            families,
            [
                toned(word)
                for word in dict.fromkeys(r.standing for r in worst_first(report.results))
            ],
        )


def _cell(report: ConformanceReport, results: Sequence[Result]) -> MatrixCell:
    entries = [_entry(report, result) for result in worst_first(results)]
    worst = entries[0].outcome
    alike = sum(entry.outcome == worst for entry in entries)
    count = f"{alike}/{len(entries)}" if alike < len(entries) else f"{alike}" * (alike > 1)
    return MatrixCell(f"{results[0].target} {results[0].endpoint}", worst, count, entries)


def _entry(report: ConformanceReport, result: Result) -> Entry:
    measured = ", ".join(
        f"{key} = {value:.6g}" if isinstance(value, float) else f"{key} = {value}"
        for key, value in result.measured.items()
    )
    check = report.checks.get(result.check)
    level = f"{result.level} here" if check and check.level != result.level else ""
    details = [("result", result.message), ("level", level), ("measured", measured)]
    details += report.details(result)
    shown = [(label, text) for label, text in details if text and label != "rule"]
    return Entry(result.case, toned(result.standing), shown)


def _datatypes(report: ConformanceReport) -> Iterator[Block]:
    grid: dict[str, dict[tuple[str, str, str], Toned]] = defaultdict(dict)
    columns: dict[tuple[str, str, str], None] = {}
    for result in report.results:
        if result.check == _DATATYPE_CHECK:
            datatype, _, encoding = result.case.partition("-")
            column = (result.target, result.endpoint, encoding)
            word = str(result.measured.get("fidelity", result.outcome))
            grid[datatype][column] = toned(word, result.message)
            if result.outcome != "unsupported":
                columns[column] = None
    if columns:
        order = sorted(columns, key=lambda column: column[:2])
        header = ["datatype", *(f"{target}\n{endpoint} {how}" for target, endpoint, how in order)]
        rows: list[list[Cell]] = [
            [datatype, *(row.get(column, "") for column in order)] for datatype, row in grid.items()
        ]
        caption = "Extreme values through an echo model: exact, cleanly refused, or corrupted."
        yield Table("Datatypes", header, rows, caption)


def _servers(report: ConformanceReport) -> Block:
    rows = []
    for target in report.targets:
        own = worst_first([result for result in report.results if result.target == target.name])
        tally = ", ".join(f"{n:,} {word}" for word, n in Counter(r.standing for r in own).items())
        rows.append([target.name, target.server or "", ", ".join(target.endpoints), tally])
    return Table("Servers", ("target", "server", "endpoints", "results"), rows, in_summary=True)
