"""A gate report: each change with its interval and margin, overall and in the worst slices."""

from harness._util.text import counted
from harness.report.layouts.blocks import Cell, Layout, Shown, TableBlock, Tile, Tone, Toned, number
from harness.results.gate import Contrast, GateReport, Standing

_TONES: dict[Standing, Tone] = {"within": "good", "unclear": "warn", "worse": "bad"}
_HEADER = ("figure", "change", "OLD", "NEW", "interval", "margin", "rows fixed", "rows broken")
_UNITS = {"points": " pt", "relative": "", "deviations": " of SD"}
_INTERVALS = (
    "The true change lies in the interval. It is within if all of that is inside the margin "
    "(95% confidence), and worse if all is beyond it (99.5%). pt is percentage points, and SD is "
    "the standard deviation of OLD's answers."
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
    figures = [*quality.overall, *(speed.overall if speed else ())]
    overall = [[_result(c), *_row(c)] for c in figures]
    slices = [
        [_result(c), f"{c.slice.column} {c.slice.condition}".strip(), f"{c.slice.rows:,}", *_row(c)]
        for c in quality.by_slice
        if c.slice
    ]
    small = [[f"{part.column} {part.condition}", f"{part.rows:,}"] for part in quality.too_small]
    everywhere = Shown.EVERYWHERE
    blocks = [
        TableBlock("Broken contract", (), [[line] for line in report.breaches], shown=everywhere),
        TableBlock("Overall", ("result", *_HEADER), overall, caption=_INTERVALS, shown=everywhere),
        TableBlock(
            "Worst slices",
            ("result", "slice", "rows", *_HEADER),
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
    return Layout(title, f"Both were sent the rows of {report.data!r}.", tiles, notes, [*blocks])


def _result(figure: Contrast) -> Toned:
    if figure.is_required or figure.standing != "unclear":
        return Toned(figure.standing, _TONES[figure.standing])
    return Toned("unclear" if figure.slice else "unclear (optional)", "quiet")


def _row(figure: Contrast) -> list[Cell]:
    sides, unit = (figure.old, figure.new), " pt" * (figure.unit == "points")
    return [
        figure.name + f": {figure.of_class}" * bool(figure.of_class),
        figure.amount(figure.change) + _UNITS[figure.unit],
        *(f"{value:.2%}" if figure.unit == "points" else number(value) for value in sides),
        f"{figure.amount(figure.low)} to {figure.amount(figure.high)}{unit}",
        figure.amount(figure.margin) + unit,
        *("" if count is None else f"{count:,}" for count in (figure.fixed, figure.broke)),
    ]
