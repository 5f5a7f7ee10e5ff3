"""The trace ids of a load run, to look up in the user's own tracing system."""

from collections.abc import Iterator

from harness._util.text import counted
from harness.report.layouts import charts
from harness.report.layouts.blocks import Block, Shown, TableBlock, number
from harness.report.layouts.load_parts import timeline
from harness.results.load import LoadReport, TracedRequest

_HEADER = ("trace id", "at s", "service ms", "row")


def notes(report: LoadReport) -> Iterator[str]:
    if not (traces := report.traces):
        return
    yield (
        f"{traces.traced:,} of {counted(report.requests, 'request')} carried a "
        f"`{traces.propagation}` header. Whether the server recorded them was not checked."
    )
    for what, count, traced in (
        ("wrong answer", report.wrong + report.wrong_in_warmup, traces.traced_wrong),
        ("failed request", report.errors, traces.traced_failed),
    ):
        if count > traced:
            advice = "; raise --trace to catch more" if traces.share < 1 else ""
            yield f"No trace id for {count - traced:,} of {counted(count, what)}{advice}."


def blocks(report: LoadReport) -> Iterator[Block]:
    if not (traces := report.traces):
        return
    caption = "Among the traced requests that did not fail. Others may have been slower."
    yield _table("Traces of the slowest requests", traces.slowest, caption)
    for title, listed, count in (
        ("Traces of wrong answers", traces.wrong, traces.traced_wrong),
        ("Traces of failed requests", traces.failed, traces.traced_failed),
    ):
        is_cut = count > len(listed)
        yield _table(f"{title} ({len(listed)} of {count:,})" if is_cut else title, listed)


def chart(report: LoadReport) -> Iterator[Block]:
    """Where the listed traces lie in the run, to choose the one from a stage or a rollout."""
    if not (traces := report.traces):
        return
    kinds = (
        ("slowest", traces.slowest, charts.colour(0)),
        ("wrong", traces.wrong, "--odd"),
        ("failed", traces.failed, "--bad"),
    )
    points = [
        charts.line(
            name,
            [one.at_s for one in measured],
            [one.service_ms for one in measured],
            colour,
            mode="markers",
            marker={"symbol": "diamond", "size": 9},
            text=[charts.label(one.trace_id) for one in measured],
            hovertemplate="%{text}<extra></extra>",
        )
        for name, listed, colour in kinds
        if (measured := [one for one in listed if one.at_s >= 0])
    ]
    if points:
        y = charts.fitted_axis("service ms", (ms for kind in points for ms in kind["y"]))
        caption = "Each when it was due, without those of the warm-up. Point at one for its id."
        yield timeline.chart(report, "The listed traces over time", caption, y, points)


def _table(title: str, listed: list[TracedRequest], caption: str = "") -> Block:
    rows = [[t.trace_id, f"{t.at_s:.2f}", number(t.service_ms), f"{t.row:,}"] for t in listed]
    return TableBlock(title, _HEADER, rows, caption=caption, shown=Shown.EVERYWHERE, half=True)
