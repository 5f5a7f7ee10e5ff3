"""A conformance report: what is wrong, accuracy and latency, the matrix, the datatype grid."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from harness._util.text import counted
from harness.reasons import LEFT_OUT
from harness.report.layouts import latency
from harness.report.layouts.blocks import (
    Block,
    Cell,
    Entry,
    Layout,
    Matrix,
    MatrixCell,
    MatrixRow,
    Reference,
    Shown,
    TableBlock,
    Tile,
    Toned,
    number,
    toned,
)
from harness.report.layouts.diff import worst_rows
from harness.results.base import Verdict
from harness.results.conformance import SIDES, ConformanceReport, Result

_TROUBLE = ("failed", "error", "inconclusive", "warned")
_STANDINGS = (*_TROUBLE, "known", "passed", "observed", "not run", "unsupported")
"""Worst first."""
_IDLE = ("not run", "unsupported")
_MOST_PROBLEMS = 15
_MOST_ROWS = 5
_MOST_PROVED = 15
_SELF = (
    "The answers agree with the server's own. To prove them right, name a column of right answers "
    "as `expected` in [[data]]."
)
_MOST_USEFUL = ("accuracy.labels", "latency.", "accuracy.", "auth.", "metrics.", "lifecycle.")
"""The checks that are offered first, in this order, since they suit any model."""


def layout(report: ConformanceReport) -> Layout:
    counts = Counter(result.standing for result in report.results)
    tiles = [
        Tile(word, f"{counts[word]:,}", toned(word).tone if counts[word] else "quiet")
        for word in ("passed", *(word for word in _STANDINGS if word != "passed"))
        if word in ("passed", "failed") or (counts[word] and word != "unsupported")
    ]
    notes = [f"{target.name}: {note}" for target in report.targets for note in target.notes]
    blocks = [_problems(report), *_side_by_side(report), _streams(report), _traces(report)]
    blocks += _wrong_rows(report)
    proved = _proved(report)
    blocks += [proved, *_matrix(report, is_told=bool(proved.rows)), *_datatypes(report)]
    title = "Conformance of " + (", ".join(target.name for target in report.targets) or "nothing")
    return Layout(
        title,
        "",
        tiles,
        notes,
        [*blocks, _not_run(report), _unsupported(report), _servers(report)],
        dict(report.settings),
    )


def _worst_first(results: Sequence[Result]) -> list[Result]:
    return sorted(results, key=lambda result: _STANDINGS.index(result.standing))


def _by_cause(report: ConformanceReport, results: Sequence[Result]) -> list[list[Result]]:
    """Results that say the same of one target or server.

    A status or a lost reply can have many causes, so those must also share a check or a request.
    """
    urls = {(t.name, name): url for t in report.targets for name, url in t.endpoints.items()}
    groups: list[list[Result]] = []
    by_sign: dict[tuple[str, ...], list[Result]] = {}
    for result in results:
        server = urlsplit(urls.get((result.target, result.endpoint), "")).netloc
        # `--without-rows` cuts quotations, and then nothing shows that two results are alike.
        is_cut = any(each.quote == LEFT_OUT for each in result.message.statements)
        said = result.listed or (result.outage if is_cut else result.message or result.outage)
        is_vague = result.outcome != "error" and (
            not said or result.reply == "none" or result.message.code == "refused"
        )
        signs = [
            (result.outcome, said, place, link)
            for place in (result.target, server if said and server else result.target)
            for link in ((result.check, result.request or result.check) if is_vague else ("",))
        ]
        group = next((by_sign[sign] for sign in signs if sign in by_sign), [])
        groups += [] if group else [group]
        group.append(result)
        by_sign |= dict.fromkeys(signs, group)
    return groups


def _problem_groups(report: ConformanceReport) -> list[list[Result]]:
    # Someone who runs a single check wants to see its known deviations too.
    standings = (*_TROUBLE, "known") if len(report.checks) == 1 else _TROUBLE
    shown = [result for result in _worst_first(report.results) if result.standing in standings]
    return _by_cause(report, shown)


def _wrong_rows(report: ConformanceReport) -> Iterator[Block]:
    """A table for each problem that has wrong rows. The terminal lists them under the problem."""
    for first, *_ in _problem_groups(report)[:_MOST_PROBLEMS]:
        title = f"Worst rows of {first.check} on {first.place}"
        table = worst_rows(title, first.worst, first.differing, SIDES)
        yield replace(table, most_rows=_MOST_ROWS, shown=Shown.SUMMARY)


def _problems(report: ConformanceReport) -> Block:
    rows: list[list[Cell]] = []
    entries = []
    for first, *others in _problem_groups(report):
        where = first.place + (f" (and {counted(len(others), 'other result')})" if others else "")
        if also := dict.fromkeys(r.target for r in others if r.target != first.target):
            where += f", also on {', '.join(also)}"
        problem = first.message or first.outage
        details: list[tuple[str, str]] = [("problem", problem)] if problem else []
        if first.outcome != "error":
            details += report.details(first, _MOST_ROWS)
        elif first.request:
            details += [("sent", first.request), *first.resending]
        place = f"{first.target} {first.endpoint}"
        link = Reference(first.check, check=first.check, place=place, case=first.case)
        rows.append([toned(first.outcome), link, where, problem])
        entries.append(Entry(toned(first.outcome), f"{first.check} on {where}", details))
    header = ("outcome", "check", "where", "problem")
    return TableBlock(
        "Problems", header, rows, _MOST_PROBLEMS, entries=entries, shown=Shown.EVERYWHERE
    )


def _not_run(report: ConformanceReport) -> Block:
    spared = [result for result in report.results if result.not_run]
    places = Counter((f"{r.target} {r.endpoint}", r.outage) for r in spared)
    rows = [[f"{count:,}", *place] for place, count in places.items()]
    title = f"Not run, and not blamed: {counted(len(spared), 'result')}"
    return TableBlock(title, (), rows, shown=Shown.EVERYWHERE)


def _proved(report: ConformanceReport) -> TableBlock:
    """The rules that held, in words, if a short run on one target found nothing else to say."""
    held = dict.fromkeys(result.check for result in report.results if result.verified)
    is_plain = (
        report.verdict == Verdict.PASS
        and len(report.targets) == 1
        and len(held) <= _MOST_PROVED
        and all(result.outcome in ("passed", "unsupported") for result in report.results)
    )
    rules = {id: check.rule for id, check in report.checks.items()}
    rules |= {r.check: _SELF for r in report.results if r.measured.get("reference") == "self"}
    rows = [[id, rules[id]] for id in held if is_plain and id in rules]
    return TableBlock("What was proved", (), rows, shown=Shown.EVERYWHERE)


def _unsupported(report: ConformanceReport) -> Block:
    waiting: dict[str, list[str]] = defaultdict(list)
    for result in report.results:
        if result.outcome == "unsupported":
            waiting[result.message].append(result.check)

    def place(reason: str) -> tuple[list[bool], int]:
        checks = waiting[reason]
        return [not any(c.startswith(own) for c in checks) for own in _MOST_USEFUL], -len(checks)

    def named(checks: list[str]) -> str:
        first, *others = dict.fromkeys(checks)
        return f"{first} and {counted(len(others), 'other')}" if others else first

    rows = [[named(waiting[reason]), reason] for reason in sorted(waiting, key=place)]
    caption = "These checks did not run. `harness checks ID` says what one does and needs."
    return TableBlock(
        "What you could turn on", (), rows, most_rows=3, caption=caption, shown=Shown.EVERYWHERE
    )


def _headline_figures(results: Sequence[Result]) -> dict[tuple[str, str], dict[str, float]]:
    """The worst accuracy, AUC, p50 and p99 of each target and endpoint."""
    figures: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for result in results:
        for key, keep in (("accuracy", min), ("auc", min), ("p50_ms", max), ("p99_ms", max)):
            value = result.measured.get(key)
            if isinstance(value, int | float) and not result.check.startswith("lifecycle."):
                own = figures[result.target, result.endpoint]
                own[key] = keep(value, own.get(key, value))
    return figures


def _side_by_side(report: ConformanceReport) -> Iterator[Block]:
    figures = _headline_figures(report.results)
    rows = [
        [
            *place,
            *(f"{own[key]:.4f}" if key in own else "" for key in ("accuracy", "auc")),
            *(number(own[key]) if key in own else "" for key in ("p50_ms", "p99_ms")),
        ]
        for place, own in figures.items()
    ]
    header = ("server", "endpoint", "accuracy", "AUC", "p50 ms", "p99 ms")
    caption = "Where an endpoint has several data files, the worst of them."
    yield TableBlock(
        "Accuracy and latency",
        header,
        rows,
        most_rows=len(rows),
        caption=caption,
        concludes=True,
        shown=Shown.EVERYWHERE,
        half=True,
    )
    if timed := {" ".join(place): own for place, own in figures.items() if "p99_ms" in own}:
        spans = {name: (own.get("p50_ms", 0), own["p99_ms"]) for name, own in timed.items()}
        yield latency.bars("Latency", ("p50", "p99"), spans)


def _streams(report: ConformanceReport) -> Block:
    keys = ("most_events", "first_event_ms", "event_gap_ms", "stream_ms")
    rows: list[list[Cell]] = [
        [
            result.target,
            result.endpoint,
            str(result.measured.get("dialect", "")),
            *(
                number(v) if isinstance(v := result.measured.get(k), int | float) else ""
                for k in keys
            ),
        ]
        for result in report.results
        if "stream_ms" in result.measured
    ]
    header = ("server", "endpoint", "dialect", "most events", "first ms", "gap ms", "end ms")
    caption = (
        "Medians of a few streams: the time to the first event, between events and to the end."
    )
    return TableBlock(
        "Streams", header, rows, most_rows=len(rows), caption=caption, shown=Shown.EVERYWHERE
    )


def _traces(report: ConformanceReport) -> Block:
    keys = ("continued", "not_continued")
    rows: list[list[Cell]] = [
        [result.target, result.endpoint, *(str(result.measured.get(key, "")) for key in keys)]
        for result in report.results
        if "continued" in result.measured
    ]
    header = ("server", "endpoint", "continues", "does not continue")
    return TableBlock("Trace headers", header, rows, most_rows=len(rows), shown=Shown.EVERYWHERE)


def _matrix(report: ConformanceReport, *, is_told: bool) -> Iterator[Block]:
    """`is_told` says that the list of what was proved stands for it in the terminal."""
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
        is_idle = all(r.standing in _IDLE for own in row.values() for r in own)
        families[check.partition(".")[0]].append(MatrixRow(check, *about, drawn, is_idle))
    has_run = any(
        result.outcome not in ("error", "unsupported") and not result.outage
        for result in report.results
    )
    if families:
        yield Matrix(
            "Checks",
            {target: names for target, names in columns.items() if names},
            families,
            [
                toned(word)
                for word in dict.fromkeys(r.standing for r in _worst_first(report.results))
            ],
            shown=Shown.TERMINAL if has_run and not is_told else Shown.PAGE,
        )


def _cell(report: ConformanceReport, results: Sequence[Result]) -> MatrixCell:
    entries = [_entry(report, result) for result in _worst_first(results)]
    worst = entries[0].outcome
    alike = sum(entry.outcome == worst for entry in entries)
    count = f"{alike}/{len(entries)}" if alike < len(entries) else f"{alike}" if alike > 1 else ""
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
    return Entry(toned(result.standing), result.case, shown)


def _datatypes(report: ConformanceReport) -> Iterator[Block]:
    """A grid of the checks that measure `fidelity`, whose cases are named DATATYPE-ENCODING."""
    grid: dict[str, dict[tuple[str, str, str], Toned]] = defaultdict(dict)
    columns: dict[tuple[str, str, str], None] = {}
    checks = {result.check for result in report.results if "fidelity" in result.measured}
    for result in report.results:
        if result.check in checks and "-" in result.case:
            datatype, _, encoding = result.case.partition("-")
            column = (result.target, result.endpoint, encoding)
            word = str(result.measured.get("fidelity", result.standing))
            grid[datatype][column] = toned(word, result.message)
            if result.standing not in _IDLE:
                columns[column] = None
    if columns:
        order = sorted(columns, key=lambda column: column[:2])
        header = ["datatype", *(f"{target}\n{endpoint} {how}" for target, endpoint, how in order)]
        rows: list[list[Cell]] = [
            [datatype, *(row.get(column, "") for column in order)] for datatype, row in grid.items()
        ]
        caption = "Extreme values through an echo model: exact, cleanly refused, or corrupted."
        yield TableBlock("Datatypes", header, rows, caption=caption, shown=Shown.PAGE)


def _servers(report: ConformanceReport) -> Block:
    rows = []
    for target in report.targets:
        own = _worst_first([result for result in report.results if result.target == target.name])
        tally = ", ".join(f"{n:,} {word}" for word, n in Counter(r.standing for r in own).items())
        rows.append([target.name, target.server or "", ", ".join(target.endpoints), tally])
    return TableBlock(
        "Servers", ("target", "server", "endpoints", "results"), rows, shown=Shown.SUMMARY
    )
