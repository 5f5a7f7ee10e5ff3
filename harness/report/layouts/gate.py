"""A gate report: each change with its interval and margin, overall and in the worst slices."""

from harness._util.text import counted
from harness.report.layouts.blocks import Cell, Layout, Shown, TableBlock, Tile, Tone, Toned, number
from harness.results.gate import Contrast, GateReport, Standing

_TONES: dict[Standing, Tone] = {"within": "good", "unclear": "warn", "worse": "bad"}
_HEADER = ("figure", "OLD", "NEW", "change", "interval", "margin", "fixed", "broke", "result")
_UNITS = {"points": " pt", "relative": "", "deviations": " of SD"}
_INTERVALS = (
    "An interval's worse end holds with 95% confidence. Its better end holds with 99.5%, allowing "
    "for the number of figures."
)


def layout(report: GateReport) -> Layout:
    quality, speed, worse = report.quality, report.speed, report.quality.slices_worse
    tiles = [
        Tile("rows", f"{quality.rows:,}"),
        Tile("labelled", f"{quality.labelled:,}"),
        Tile("slices", f"{quality.slices_judged:,}"),
        Tile("worse slices", f"{worse:,}", "bad" if worse else ""),
    ]
    if speed:
        tiles.append(Tile("timed requests", f"{speed.requests:,} in {speed.seconds:g} s"))
    overall = list(map(_row, [*quality.overall, *(speed.overall if speed else ())]))
    slices = [
        [f"{c.slice.column} {c.slice.condition}".strip(), f"{c.slice.rows:,}", *_row(c)]
        for c in quality.by_slice
        if c.slice
    ]
    small = [[f"{part.column} {part.condition}", f"{part.rows:,}"] for part in quality.too_small]
    everywhere = Shown.EVERYWHERE
    blocks = [
        TableBlock("Broken contract", (), [[line] for line in report.breaches], shown=everywhere),
        TableBlock("Overall", _HEADER, overall, caption=_INTERVALS, shown=everywhere),
        TableBlock(
            "Worst slices",
            ("slice", "rows", *_HEADER),
            slices,
            most_rows=min(worse or 10, 10),
            caption="Only a slice that is shown to be worse counts against NEW.",
            shown=everywhere if worse else Shown.PAGE,
        ),
        TableBlock(
            "Slices too small to judge",
            ("slice", "rows"),
            small,
            most_rows=5,
            caption=f"{counted(quality.slices_too_small, 'slice')} in all.",
            shown=everywhere,
        ),
    ]
    title = f"Gate of NEW {report.new.title} against OLD {report.old.title}"
    notes: list[str] = [*quality.notes, *report.notes]
    return Layout(title, f"The rows of {report.data!r}.", tiles, notes, [*blocks])


def _row(figure: Contrast) -> list[Cell]:
    sides = (figure.old, figure.new)
    is_blocking = figure.is_required or figure.standing != "unclear"
    return [
        figure.name + f": {figure.of_class}" * bool(figure.of_class),
        *(f"{value:.2%}" if figure.unit == "points" else number(value) for value in sides),
        figure.amount(figure.change) + _UNITS[figure.unit],
        f"{figure.amount(figure.low)} to {figure.amount(figure.high)}",
        figure.amount(figure.margin),
        *("" if count is None else f"{count:,}" for count in (figure.fixed, figure.broke)),
        Toned(figure.standing, _TONES[figure.standing] if is_blocking else "quiet"),
    ]
