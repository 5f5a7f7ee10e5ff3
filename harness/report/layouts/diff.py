"""A diff report: the spread of the error, what the differing rows share, and the worst of them."""

from collections.abc import Iterator, Sequence

from harness._util.text import counted, numbered
from harness.report.layouts import similarity
from harness.report.layouts.blocks import Bar, Bars, Block, Layout, Shown, TableBlock, Tile, number
from harness.results.diff import DifferingRow, DiffReport, OutputDiff, share_shown


def layout(report: DiffReport) -> Layout:
    # Where only labels or shapes differ there is no error to measure, and 0 would read as equal.
    is_numeric = report.max_abs_error or not report.differing
    tiles = [
        Tile("rows compared", f"{report.rows:,}"),
        Tile("differing", f"{report.differing:,}", "bad" if report.differing else ""),
        Tile("largest error", number(report.max_abs_error if is_numeric else None)),
        Tile("flipped labels", f"{report.flipped:,}", "bad" if report.flipped else ""),
    ]
    notes: list[str] = [*filter(None, [report.stopped]), *report.notes]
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
    header = ("output", "differing", "p50", "p90", "p99", "largest", "OLD against itself")
    yield TableBlock(
        "Error by output", header, list(map(_output, report.outputs)), shown=Shown.EVERYWHERE
    )
    rankings = [
        [
            output.name,
            f"{r.k:,}",
            *map(number, (r.mean_overlap, r.lowest_overlap, r.rank_correlation)),
        ]
        for output in report.outputs
        if (r := output.ranking)
    ]
    titles = ("output", "k", "mean overlap at k", "lowest", "rank correlation")
    yield TableBlock("Similarity of rankings", titles, rankings, shown=Shown.EVERYWHERE)


def _output(output: OutputDiff) -> list[str]:
    noise = output.noise
    itself = "not measured" if noise is None else f"same in {counted(noise.rows, 'repeat')}"
    if noise and noise.differing:
        itself = f"{noise.differing:,} of {noise.rows:,} differ"
        itself += f", by up to {noise.max_abs_error:.3g}" if noise.max_abs_error else ""
        itself += ", as much as NEW" if output.within_noise else ""
    largest = output.max_abs_error if output.max_abs_error or not output.differing else None
    sizes = map(number, (output.p50_error, output.p90_error, output.p99_error, largest))
    return [output.name, f"{output.differing:,}", *sizes, itself]


def _rows(report: DiffReport) -> Iterator[Block]:
    patterns = [
        [f"{p.column} {p.condition}", f"{p.share_of_differing:.0%}", f"{p.share_of_others:.0%}"]
        for p in report.patterns
    ]
    flips = [[flip.output, flip.old, flip.new, f"{flip.rows:,}"] for flip in report.flips]
    if flips and (others := report.flipped - sum(flip.rows for flip in report.flips)) > 0:
        flips.append(["all others", "", "", f"{others:,}"])
    shares = ("condition", "of differing rows", "of the others")
    yield TableBlock("What the differing rows share", shares, patterns, half=True)
    yield TableBlock("Flipped labels", ("output", "OLD", "NEW", "rows"), flips, half=True)
    yield worst_rows("Worst rows", report.worst, report.differing, ("OLD", "NEW"))


def worst_rows(
    title: str, worst: Sequence[DifferingRow], differing: int, sides: tuple[str, str]
) -> TableBlock:
    """`sides` names the two answers."""
    caption = f"The report keeps {share_shown(len(worst), differing)}."
    has_paths = any(row.differences for row in worst)
    rows = []
    for row in worst:
        old, new, inputs = row.texts
        # Two long records side by side would hide the one field that differs.
        answers = [next(iter(row.differences), f"{new}, was {old}")] if has_paths else [old, new]
        rows.append([numbered(row.row, row.name), row.problem, number(row.error), *answers, inputs])
    header = ("row", "problem", "error", *(["difference"] if has_paths else sides), "inputs")
    width = 100 if has_paths else 60
    return TableBlock(title, header, rows, most_rows=10, most_characters=width, caption=caption)
