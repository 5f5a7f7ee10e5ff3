"""An explore report: each finding with its row, and the kinds of row that were tried."""

from harness.report.layouts.blocks import Block, Entry, Layout, Shown, TableBlock, Tile, Toned
from harness.results.explore import ExploreReport

_RECOMBINED = (
    "A plain recombination only mixes values from your rows, so its trouble is likely in real use."
)


def layout(report: ExploreReport) -> Layout:
    wrong = f"{report.suspect_recombined:,} of {report.recombined:,}"
    tiles = [
        Tile("rows tried", f"{sum(each.rows for each in report.tried):,}"),
        Tile("findings", f"{len(report.found):,}", "bad" if report.found else ""),
        Tile("plain recombinations that looked wrong", wrong),
    ]
    entries = [Entry(Toned(f.trouble, "bad"), f.what, report.details(f)) for f in report.found]
    labels = ("row", "beside", "inputs", "answer", "depends", "seen")
    rows = [
        [e.title, *("\n".join(text for key, text in e.details if key == own) for own in labels)]
        for e in entries
    ]
    tried = [[each.kind, f"{each.rows:,}", f"{each.answered:,}"] for each in report.tried]
    header = ("kind", "rows", "answered")
    blocks: list[Block] = [
        TableBlock(
            "Findings",
            ("what", "made from", "beside", "inputs", "answers", "depends on", "seen"),
            rows,
            entries=entries,
            shown=Shown.EVERYWHERE,
            concludes=True,
        ),
        TableBlock("Rows tried", header, tried, caption=_RECOMBINED, shown=Shown.EVERYWHERE),
    ]
    first, *second = (side.title for side in report.sides)
    title = "Exploration of " + (f"OLD {first} and NEW {second[0]}" if second else first)
    caption = f"Rows made from those of {report.data!r}, within {report.rule}."
    if len(report.views) > len(report.sides):
        caption += f" They were asked in {len(report.views)} ways, by endpoint and encoding."
    settings: dict[str, object] = {"asked": "; ".join(report.views), "seed": report.seed}
    return Layout(
        title,
        caption,
        tiles,
        [*report.notes],
        blocks,
        settings | {"seconds": round(report.seconds, 1)},
    )
