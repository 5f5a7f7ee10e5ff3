"""What every kind of report shows: its parts, its changes, and how it was made."""

from collections.abc import Iterator

from harness.report.layouts.blocks import (
    Block,
    Cell,
    Facts,
    Layout,
    Shown,
    TableBlock,
    Toned,
    number,
    toned,
)
from harness.results.base import Changes, Environment, Report


def framed(layout: Layout, report: Report) -> Layout:
    """Adds what all kinds share, and drops tables and columns that are empty."""
    if report.rows_left_out:
        layout.notes.append("Rows, answers and the server's own words are left out.")
    layout.blocks = [*changes_since(report.baseline), *_parts(report)] + [
        block.trimmed() if isinstance(block, TableBlock) else block
        for block in layout.blocks
        if not isinstance(block, TableBlock) or block.rows
    ]
    if settings := {
        key: _plain(value) for key, value in layout.settings.items() if value is not None
    }:
        layout.blocks.append(Facts("Settings", settings, shown=Shown.PAGE))
    return layout


def environments(report: Report) -> Iterator[Block]:
    """The machines that ran the parts of a merged report, or else the report's own."""
    made = [(part.source, part.environment) for part in report.parts if part.environment]
    for source, environment in made if report.parts else [("", report.environment)]:
        yield Facts("Environment", _environment(environment), caption=source, shown=Shown.PAGE)


def _plain(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value + 0.0:.10g}" if isinstance(value, float) else str(value)


def _environment(environment: Environment) -> dict[str, str]:
    return environment.versions | {
        "system": environment.system,
        "processor": environment.processor or "unknown",
        "cores": str(environment.cores),
        "memory": f"{environment.memory_mb / 1024:.1f} GB",
    }


def _parts(report: Report) -> Iterator[Block]:
    rows: list[list[Cell]] = [[p.source, toned(p.verdict), p.reason] for p in report.parts]
    if rows:
        yield TableBlock("Parts", ("part", "verdict", "reason"), rows, shown=Shown.EVERYWHERE)
    for part in report.parts:
        for changes in part.changes:
            yield from changes_since(changes, f"the baseline of {part.source}")


def changes_since(changes: Changes | None, baseline: str = "the baseline") -> Iterator[Block]:
    if changes is None:
        return
    kinds = {
        Toned("new failure", "bad"): changes.new_failures,
        Toned("fixed", "good"): changes.fixed,
        Toned("no longer judged", "warn"): changes.no_longer_run,
        Toned("not compared", "warn"): changes.not_compared,
        Toned("note", "quiet"): changes.notes,
    }
    rows: list[list[Cell]] = [[kind, text] for kind, texts in kinds.items() for text in texts]
    caption = f"{changes.tally} since {changes.since:%Y-%m-%d %H:%M %Z}."
    yield TableBlock(
        f"Changes since {baseline}",
        (),
        rows,
        most_rows=45,
        caption=caption,
        shown=Shown.EVERYWHERE,
    )
    worse = changes.worse
    shifts = [(shift in worse, shift) for shift in changes.shifts]
    rows = [
        [
            shift.name,
            f"{number(shift.before)} {shift.unit}".strip(),
            f"{number(shift.after)} {shift.unit}".strip(),
            Toned(shift.in_words, "bad" if shift.past_margin else "warn" if is_worse else "quiet"),
        ]
        for is_worse, shift in sorted(shifts, key=lambda s: (not s[0], -s[1].worse_percent))
    ]
    if rows:
        margin = changes.margin_percent
        caption = "Without --margin, no shift fails the run."
        if margin is not None:
            caption = f"A shift fails the run if it is over {margin:g}% and is not within noise."
        header = ("figure", "baseline", "now", "change")
        yield TableBlock(
            f"Shifts since {baseline}",
            header,
            rows,
            most_rows=45,
            caption=caption,
            shown=Shown.EVERYWHERE,
        )
