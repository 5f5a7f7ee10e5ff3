"""Whether what changed since a baseline fails a run, and which of its parts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import TypeVar

from harness._util.text import counted
from harness.reasons import Reason
from harness.report.experiments import Figure
from harness.results.base import Changes, Judgement, Overruled, Part, Report, Shift, Verdict
from harness.results.merged import MergedReport

P = TypeVar("P", Part, Report)


@dataclass
class Setbacks:
    """What counts against one experiment, or against the run as a whole."""

    kind: str = ""
    part: str = ""
    shifts: list[Shift] = field(default_factory=list)
    """Those past the margin."""
    outcomes: list[str] = field(default_factory=list)
    """The new failures that the baseline judged too, and judged better."""
    gaps: list[str] = field(default_factory=list)
    """What was not compared and could hide a regression. A new check or job cannot."""


def judge(changes: Changes, setbacks: Sequence[Setbacks], compared: Sequence[Figure]) -> Judgement:
    own, margin = Judgement(changes.own_verdict, changes.own_reason), changes.margin_percent
    judged = _with_margin(own, setbacks, margin)
    left_out = changes.not_compared + changes.no_longer_run
    if judged.verdict is Verdict.FAIL or (margin is not None and own.verdict is not Verdict.PASS):
        return judged
    # Accuracy alone must not pass for a comparison where latency was meant to be compared.
    if margin is not None and not any(f.is_essential or not changes.not_compared for f in compared):
        why = _first(left_out) if left_out else "neither run measured one, such as latency"
        sentence = f"--margin found no figure to compare with the baseline: {why}"
        return Judgement(Verdict.ERROR, Reason("nothing-compared", sentence))
    if judged != own or not (changes.new_failures or changes.worse or left_out):
        return judged
    unjudged = ", which only --margin judges" if margin is None else ""
    tally = Reason("changed", f"since the baseline, {changes.tally}{unjudged}")
    return Judgement(own.verdict, Reason.joined([own.reason, tally]))


def _with_margin(own: Judgement, setbacks: Sequence[Setbacks], margin: float | None) -> Judgement:
    if margin is None or own.verdict is Verdict.FAIL:
        return own
    if past := [shift for each in setbacks for shift in each.shifts]:
        worst = max(past, key=lambda shift: (not shift.before, shift.worse_percent))
        how = f"is {worst.worse_percent:,.1f}% worse than" if worst.before else "rose from 0 in"
        more = f", and {counted(len(past) - 1, 'other figure')}" if past[1:] else ""
        sentence = f"{worst.name} {how} the baseline, past the margin of {margin:g}%{more}"
        return Judgement(Verdict.FAIL, Reason("past-margin", sentence))
    if outcomes := [line for each in setbacks for line in each.outcomes]:
        sentence = f"worse than the baseline: {_first(outcomes)}"
        return Judgement(Verdict.FAIL, Reason("regression", sentence))
    if own.verdict is Verdict.PASS and (gaps := [line for each in setbacks for line in each.gaps]):
        sentence = f"only part of the run could be compared with the baseline: {_first(gaps)}"
        advice = "if that change is intended, make a new baseline"
        return Judgement(Verdict.INCONCLUSIVE, Reason("partly-compared", sentence, advice=advice))
    return own


def overruled_parts(
    whole: Report, setbacks: Sequence[Setbacks], margin: float | None
) -> dict[str, Sequence[Part | Report]]:
    """The `parts` and any `reports` of a merged report, each judged by its own setbacks."""

    def judged(one: P, its_setbacks: Sequence[Setbacks]) -> P:
        alone = one.overruled or Overruled(verdict=one.verdict, reason=one.reason)
        own = Judgement(alone.verdict, alone.reason)
        now = _with_margin(own, its_setbacks, margin)
        return one.model_copy(update=now._asdict() | {"overruled": None if now == own else alone})

    def source(each: Setbacks) -> str | None:
        """What was merged twice has the source of its inner part after that of the outer one."""
        around = (p.source for p in whole.parts if PurePath(each.part).is_relative_to(p.source))
        return max(around, key=len, default=None) if each.part else None

    def are_about(each: Setbacks, report: Report) -> bool:
        return each.kind == report.kind and report.part in ("", each.part)

    parts = [judged(p, [s for s in setbacks if source(s) == p.source]) for p in whole.parts]
    if not isinstance(whole, MergedReport):
        return {"parts": parts}
    reports = [judged(r, [s for s in setbacks if are_about(s, r)]) for r in whole.reports]
    return {"parts": parts, "reports": reports}


def _first(lines: Sequence[str]) -> str:
    return lines[0] + (f" (and {len(lines) - 1:,} more)" if lines[1:] else "")
