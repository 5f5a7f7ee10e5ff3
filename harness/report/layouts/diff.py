"""A diff report: the spread of the error, what the differing rows share, and the worst of them."""

from collections.abc import Iterator, Sequence

from harness._util.text import counted, numbered
from harness.report.layouts import similarity
from harness.report.layouts.blocks import Bar, Bars, Block, Layout, Shown, TableBlock, Tile, number
from harness.results.diff import DifferingRow, DiffReport, OutputDiff, share_shown


def layout(report: DiffReport) -> Layout:
    tiles = [
        Tile("rows compared", f"{report.rows:,}"),
        Tile("differing", f"{report.differing:,}", "bad" if report.differing else ""),
        Tile("largest error", number(report.max_abs_error)),
        Tile("flipped labels", f"{report.flipped:,}", "bad" if report.flipped else ""),
    ]
    notes = [*filter(None, [report.stopped]), *report.notes]
    blocks = [*_explanations(report), *_spread(report), *similarity.blocks(report), *_rows(report)]
    rule = report.rule or f"rtol {report.rtol:g}, atol {report.atol:g}"
    rule += "".join(f"; {o.name!r} within {o.rule}" for o in report.outputs if o.rule not in rule)
    settings: dict[str, object] = {"data": report.data, "tolerance": rule}
    for name, side in (("old", report.old), ("new", report.new)):
        spread = counted(side.connections, "connection") if side.connections else None
        settings[name] = ", ".join(filter(None, (side.title, side.server, side.recording, spread)))
    title = f"Diff of OLD {report.old.title} and NEW {report.new.title}"
    caption = f"The rows of {report.data!r}, within {rule}."
    return Layout(title, caption, tiles, notes, blocks, settings)


def _explanations(report: DiffReport) -> Iterator[Block]:
    for title, lines in (
        ("Changed types and shapes", report.changes),
        ("Likely cause", report.causes),
    ):
        yield TableBlock(
            title, (), [[line] for line in lines], shown=Shown.EVERYWHERE, concludes=True
        )
    unanswered = {
        "refused by OLD alone": report.refused_by_old,
        "refused by NEW alone": report.refused_by_new,
        "refused by both, so not compared": report.refused_by_both,
        "skipped, since an encoding cannot carry them": report.skipped,
    }
    rows = [[f"{count:,} {what}"] for what, count in unanswered.items() if count]
    yield TableBlock("Rows without an answer", (), rows, shown=Shown.EVERYWHERE)
    yield TableBlock("The first refusals and skips", (), [[example] for example in report.examples])


def _spread(report: DiffReport) -> Iterator[Block]:
    if bins := report.histogram:
        bars = [
            Bar(
                f"< {one.high:g}" if one.high else "equal",
                (one.rows - one.differing, one.differing),
                f"{one.rows:,}"
                + (f" ({one.differing:,} differing)" if 0 < one.differing < one.rows else ""),
            )
            for one in bins
        ]
        series = {"within tolerance": "--good", "differing": "--bad"}
        caption = "Rows, by their largest absolute error."
        yield Bars("Spread of the error", series, bars, caption=caption)
    header = ("output", "differing", "largest", "mean", "RMS", "flipped", "OLD against itself")
    yield TableBlock(
        "Error by output", header, list(map(_output, report.outputs)), shown=Shown.EVERYWHERE
    )


def _output(output: OutputDiff) -> list[str]:
    noise = output.noise
    itself = "not measured" if noise is None else f"same in {counted(noise.rows, 'repeat')}"
    if noise and noise.differing:
        itself = f"{noise.differing:,} of {noise.rows:,} differ"
        itself += f", by up to {noise.max_abs_error:.3g}" if noise.max_abs_error else ""
        itself += ", as much as NEW" if output.within_noise else ""
    # Where only labels differ there is no error to measure, and a 0 would read as equal.
    is_numeric = output.max_abs_error or not output.differing
    errors = (output.max_abs_error, output.mean_abs_error, output.rms_error)
    sizes = [number(error if is_numeric else None) for error in errors]
    flipped = "" if output.flipped is None else f"{output.flipped:,}"
    return [output.name, f"{output.differing:,}", *sizes, flipped, itself]


def _rows(report: DiffReport) -> Iterator[Block]:
    patterns = [
        [f"{p.column} {p.condition}", f"{p.share_of_differing:.0%}", f"{p.share_of_others:.0%}"]
        for p in report.patterns
    ]
    flips = [[flip.output, flip.old, flip.new, f"{flip.rows:,}"] for flip in report.flips]
    shares = ("condition", "of differing rows", "of the others")
    yield TableBlock("What the differing rows share", shares, patterns, half=True)
    yield TableBlock("Flipped labels", ("output", "OLD", "NEW", "rows"), flips, half=True)
    yield worst_rows("Worst rows", report.worst, report.differing, ("OLD", "NEW"))


def worst_rows(
    title: str, worst: Sequence[DifferingRow], differing: int, sides: tuple[str, str]
) -> TableBlock:
    """`sides` names the two answers."""
    rows = [[numbered(r.row, r.name), r.problem, number(r.error), *r.texts] for r in worst]
    header = ("row", "problem", "error", *sides, "inputs")
    caption = f"The report keeps {share_shown(len(rows), differing)}."
    return TableBlock(title, header, rows, most_rows=10, most_characters=60, caption=caption)
