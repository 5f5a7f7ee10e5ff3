"""How alike the vectors of a diff's wide outputs are."""

from collections.abc import Iterator

from harness.report.layouts import charts
from harness.report.layouts.blocks import Bar, Bars, Block, Shown, TableBlock, number
from harness.results.diff import DiffReport, Similarity, value_text


def blocks(report: DiffReport) -> Iterator[Block]:
    wide = {output.name: output.similarity for output in report.outputs if output.similarity}
    rows = [
        [
            name,
            f"{found.lowest_cosine:.8g}",
            f"{found.mean_cosine:.8g}",
            *(f"{same:,} of {found.rows:,}" for same in (found.same_top_1, found.same_top_5)),
        ]
        for name, found in wide.items()
    ]
    header = ("output", "lowest cosine", "mean cosine", "same top 1", "same top 5")
    yield TableBlock("Similarity of vectors", header, rows, shown=Shown.EVERYWHERE)
    yield from (_cosines(name, found) for name, found in wide.items() if found.lowest_cosine < 1)
    elements = [
        [f"{name}[{e.position}]", f"{e.row:,}", *map(value_text, (e.old, e.new)), number(e.error)]
        for name, found in wide.items()
        for e in found.worst_elements
    ]
    header = ("element", "row", "OLD", "NEW", "error")
    yield TableBlock("Elements that differ most", header, elements, most_rows=10, half=True)


def _cosines(name: str, found: Similarity) -> Block:
    """Labelled by cosine, not by distance, so that a `min_cosine` can be read from it."""
    bars = [
        Bar(f"> {1 - one.below:.12g}" if one.below <= 1 else "≤ 0", [one.rows], f"{one.rows:,}")
        for one in found.histogram
    ]
    caption = "Rows, by the cosine of OLD and NEW. Each counts in the first line that it fits."
    return Bars(f"Cosine in {name}", {"rows": charts.colour(0)}, bars, caption=caption)
