"""What every kind of report shows: its parts, its changes, and how it was made."""

from collections.abc import Iterator

from harness.report.layouts.blocks import Block, Cell, Facts, Table, Tone, Toned, View, number
from harness.results.base import Changes, Environment, Report

_TONES: dict[str, Tone] = {
    "pass": "good",
    "passed": "good",
    "exact": "good",
    "fail": "bad",
    "failed": "bad",
    "corrupted": "bad",
    "error": "odd",
    "inconclusive": "warn",
    "warned": "warn",
    "refused": "warn",
    "known": "known",
}


def toned(word: str, hint: str = "") -> Toned:
    """A verdict or an outcome in its colour."""
    return Toned(str(word), _TONES.get(word, "quiet"), hint)


def framed(view: View, report: Report) -> View:
    if report.rows_left_out:
        view.notes.append("Rows, answers and the server's own words are left out.")
    view.blocks[:0] = [*_changes(report.baseline), *_parts(report)]
    view.blocks = [b.trimmed() if isinstance(b, Table) else b for b in view.blocks]
    if settings := {
        key: _plain(value) for key, value in view.settings.items() if value is not None
    }:
        view.blocks.append(Facts("Settings", settings))
    return view


def environments(report: Report) -> Iterator[Block]:
    """Where it was measured, which is not where its parts were merged."""
    made = [(part.source, part.environment) for part in report.parts if part.environment]
    for source, environment in made if report.parts else [("", report.environment)]:
        yield Facts("Environment", _environment(environment), source)


def _plain(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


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
        yield Table("Parts", ("part", "verdict", "reason"), rows, in_summary=True)


def _changes(changes: Changes | None) -> Iterator[Block]:
    if changes is None:
        return
    kinds = {
        Toned("new failure", "bad"): changes.new_failures,
        Toned("fixed", "good"): changes.fixed,
        Toned("no longer run", "warn"): changes.no_longer_run,
        Toned("note", "quiet"): changes.notes,
    }
    rows: list[list[Cell]] = [[kind, text] for kind, texts in kinds.items() for text in texts]
    caption = f"{changes.tally} since {changes.since:%Y-%m-%d %H:%M %Z}."
    yield Table("Changes since the baseline", ("change", "what"), rows, caption, in_summary=True)
    rows = [
        [
            shift.name,
            f"{number(shift.before)} {shift.unit}",
            f"{number(shift.after)} {shift.unit}",
            Toned(shift.in_words, "bad" if shift.past_margin else "quiet"),
        ]
        for shift in sorted(changes.shifts, key=lambda shift: -shift.worse_percent)
    ]
    if rows:
        margin = changes.margin_percent
        caption = "With no margin, none fails." if margin is None else f"The margin is {margin:g}%."
        header = ("figure", "baseline", "now", "change")
        yield Table("Shifts since the baseline", header, rows, caption, in_summary=True)
