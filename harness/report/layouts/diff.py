"""A diff report: the spread of the error, what the differing rows share, and the worst of them."""

from collections.abc import Iterator
from typing import Any

from harness.report.layouts import charts
from harness.report.layouts.blocks import Block, Chart, Table, Tile, View, number
from harness.results.diff import DiffReport, OutputDiff


def view(report: DiffReport) -> View:
    tiles = [
        Tile("rows compared", f"{report.rows:,}"),
        Tile("differing", f"{report.differing:,}", "bad" if report.differing else ""),
        Tile("largest error", number(report.max_abs_error)),
        Tile("flipped labels", f"{report.flipped:,}", "bad" if report.flipped else ""),
    ]
    rarer = {
        "refused by old": report.refused_by_old,
        "refused by new": report.refused_by_new,
        "refused by both": report.refused_by_both,
        "skipped": report.skipped,
    }
    tiles += [Tile(name, f"{count:,}", "warn") for name, count in rarer.items() if count]
    notes = [*filter(None, [report.stopped]), *report.notes]
    blocks = [*_explanations(report), *_spread(report), *_rows(report)]
    settings: dict[str, object] = {"data": report.data, "rtol": report.rtol, "atol": report.atol}
    for name, side in (("old", report.old), ("new", report.new)):
        settings[name] = ", ".join(filter(None, (side.title, side.server, side.recording)))
    return View(
        f"Diff of {report.old.title} and {report.new.title}", tiles, notes, blocks, settings
    )


def _explanations(report: DiffReport) -> Iterator[Block]:
    rows = [["changed", change] for change in report.changes]
    rows += [["likely cause", cause] for cause in report.causes]
    if rows:
        yield Table("What changed", (), rows, in_summary=True)


def _spread(report: DiffReport) -> Iterator[Block]:
    if bins := report.histogram:
        names = [charts.label(f"< {one.high:g}") if one.high else "equal" for one in bins]
        # A few bad rows among a million have no visible bar, so each stack says its count.
        counts = {"text": [f"{one.rows:,}" for one in bins], "textposition": "outside"}
        traces = [
            charts.bars("within tolerance", names, [b.rows - b.differing for b in bins], "--good"),
            charts.bars("differing", names, [b.differing for b in bins], "--bad", **counts),
        ]
        x = charts.axis("the largest absolute error of a row", type="category")
        y = charts.axis("rows", range=[0, 1.15 * max(one.rows for one in bins)])
        yield Chart("Spread of the error", charts.figure(traces, x, y, barmode="stack"), half=False)
    if report.outputs:
        header = ("output", "differing", "largest", "mean", "RMS", "old against itself")
        rows = [
            [o.name, *map(number, (o.differing, o.max_abs_error, o.mean_abs_error, o.rms_error))]
            for o in report.outputs
        ]
        rows = [[*row, _noise(output)] for row, output in zip(rows, report.outputs, strict=True)]
        yield Table("Error by output", header, rows, in_summary=True)


def _noise(output: OutputDiff) -> str:
    if output.noise is None:
        return "not measured"
    differing = f"{output.noise.differing:,} of {output.noise.rows:,} differ"
    return differing + ", as much as new" * output.within_noise


def _rows(report: DiffReport) -> Iterator[Block]:
    patterns = [
        [f"{p.column} {p.condition}", f"{p.share_of_differing:.0%}", f"{p.share_of_others:.0%}"]
        for p in report.patterns
    ]
    flips = [[flip.output, flip.old, flip.new, f"{flip.rows:,}"] for flip in report.flips]
    worst = [
        [f"{r.row:,}", r.problem, number(r.error), _answer(r.old), _answer(r.new), _pairs(r.inputs)]
        for r in report.worst
    ]
    shares = ("condition", "of differing rows", "of the others")
    tables = [
        Table("What the differing rows share", shares, patterns, half=True),
        Table("Flipped labels", ("output", "old", "new", "rows"), flips, half=True),
        Table("Worst rows", ("row", "problem", "error", "old", "new", "inputs"), worst),
        Table("Refused or skipped", (), [[example] for example in report.examples]),
    ]
    yield from (table for table in tables if table.rows)


def _answer(outputs: dict[str, Any]) -> str:
    return _value(*outputs.values()) if len(outputs) == 1 else _pairs(outputs)


def _pairs(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {_value(value)}" for name, value in values.items())


def _value(value: object) -> str:
    return f"{value:.9g}" if isinstance(value, float) else repr(value)
