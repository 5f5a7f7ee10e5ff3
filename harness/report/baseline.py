"""What changed since an earlier run."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from harness.report.experiments import Experiment, Figure, experiments
from harness.report.regressions import Setbacks, judge, overruled_parts
from harness.results.base import Changes, Report, Shift
from harness.results.identity import (
    CIRCUMSTANCES,
    USUAL,
    Conditions,
    in_words,
    path_endings,
    short_names,
)
from harness.results.merged import MergedReport, members

R = TypeVar("R", bound=Report)
_HELD = ("pass", "passed")
_SEVERITY = {"pass": 0, "passed": 0, "warned": 1, "known": 1, "fail": 2, "failed": 2}
"""The outcomes that judge the server. The others say that it was not judged."""


def against(report: R, earlier: Report, margin_percent: float | None, folder: str = "") -> R:
    """The report with its changes. They affect the verdict only if there is a margin.

    The report's `folder` tells which of several like parts of a merged baseline it repeats.
    """
    own = report.own_judgement
    changes = Changes(
        since=earlier.environment.finished,
        margin_percent=margin_percent,
        own_verdict=own.verdict,
        own_reason=own.reason,
    )
    before, after = list(experiments(earlier)), list(experiments(report))
    if not report.parts:
        before = [was for was in before if was.kind == report.kind]
        after = [replace(now, part=folder) for now in after]
    comparison = _Comparison(changes, report)
    comparison.compare(before, after)
    if not _hardware(report) <= _hardware(earlier):
        changes.notes.append("the baseline was measured from other hardware")
    judgement = judge(changes, comparison.setbacks, comparison.judged)
    parts = overruled_parts(report, comparison.setbacks, margin_percent)
    return report.model_copy(update=judgement._asdict() | parts | {"baseline": changes})


class _Comparison:
    def __init__(self, changes: Changes, report: Report) -> None:
        self._changes, self._report = changes, report
        self.setbacks: list[Setbacks] = []
        """The last is that of the experiment which is being compared."""
        self.judged: list[Figure] = []

    def compare(self, before: list[Experiment], after: list[Experiment]) -> None:
        changes = self._changes
        self._follow_renamed_target(before, after)
        used: set[int] = set()
        unmatched: list[str] = []
        for now in after:
            self.setbacks.append(Setbacks(now.kind, now.part))
            partners = [was for was in before if _is_same(was, now)]
            partners = partners or _near_partners(now, before, after)
            if was := _partner(now, partners):
                used.add(id(was))
                place = self._place(now, after)
                if differences := _differences(was.conditions, now.conditions):
                    changes.notes.append(f"{place} is compared although {differences}")
                self._compare_outcomes(was, now, place)
                self._compare_figures(was, now, place)
                continue
            used.update(map(id, partners))
            line = f"{_title(now, after)}: {_why_no_partner(now, partners, before)}"
            changes.not_compared.append(line)
            (self.setbacks[-1].gaps if partners else unmatched).append(line)
            # With one run each, a new wrong answer is worth listing even under another load.
            if len(before) == len(after) == 1 and _has_same_subject(before[0], now):
                used.add(id(before[0]))
                self._compare_outcomes(before[0], now, self._place(now, after))
        unused = [was for was in before if id(was) not in used]
        lost = [f"{_title(was, before)}: only the baseline has it" for was in unused]
        changes.no_longer_run += lost
        # One run may repeat just a part of the baseline. But a merge may have lost a job, and
        # what looks new may be the lost one under another name.
        if lost and (unmatched or self._report.parts):
            self.setbacks.append(Setbacks(gaps=unmatched + lost))
        if not after:
            changes.not_compared.append("this run has no results")

    def _follow_renamed_target(self, before: list[Experiment], after: list[Experiment]) -> None:
        """Two runs on one target each are compared whatever its name, such as a staging copy."""
        for is_diff in (False, True):
            old, new = (
                [e for e in run if (e.kind == "diff") == is_diff] for run in (before, after)
            )
            old_names, new_names = ({e.target for e in run} for run in (old, new))
            if len(old_names) == len(new_names) == 1 and old_names != new_names:
                self._changes.notes.append(f"{new[0].target} is compared with {old[0].target}")
                for experiment in old:
                    experiment.target = new[0].target

    def _place(self, experiment: Experiment, run: Sequence[Experiment]) -> str:
        in_full = isinstance(self._report, MergedReport) or experiment.kind == "capacity"
        return _place(experiment, run, in_full=in_full)

    def _compare_outcomes(self, before: Experiment, after: Experiment, place: str) -> None:
        changes, listed = self._changes, len(self._changes.new_failures)
        for key in after.outcomes | before.outcomes:
            was, now = before.outcomes.get(key), after.outcomes.get(key)
            # Only the user can change an objective or leave a check out, and what is only
            # observed is legal.
            is_owed = after.kind == "conformance" and now not in (None, "observed")
            name, may_vary = _name(key, place), key in after.intermittent
            self._compare_outcome(name, was, now, is_owed=is_owed, may_vary=may_vary)
        if after.verdict and len(changes.new_failures) == listed:
            name = _name((f"the {after.kind}", ""), place)
            self._compare_outcome(name, before.verdict, after.verdict, is_owed=False)

    def _compare_outcome(
        self, name: str, was: str | None, now: str | None, *, is_owed: bool, may_vary: bool = False
    ) -> None:
        changes, line = self._changes, f"{name}: {was or 'not run'}, now {now or 'not run'}"
        if was == now:
            return
        if was in _SEVERITY and now in _SEVERITY:
            if _SEVERITY[now] > _SEVERITY[was]:
                changes.new_failures.append(f"{line} (intermittent)" if may_vary else line)
                self.setbacks[-1].outcomes += [] if may_vary else [line]
            elif now in _HELD:
                changes.fixed.append(line)
        elif now in ("fail", "failed", "warned", "error") or (was and now == "known"):
            changes.new_failures.append(line)
        elif now in _HELD and was == "error":
            changes.fixed.append(line)
        elif was in _SEVERITY:
            is_gone = now in (None, "unsupported", "not run")
            changes.no_longer_run.append(line := f"{name}: was {was}" if is_gone else line)
            self.setbacks[-1].gaps += [line] if is_owed else []

    def _compare_figures(self, before: Experiment, after: Experiment, place: str) -> None:
        changes, left_out = self._changes, defaultdict(list)
        for key, now in after.figures.items():
            was = before.figures.get(key)
            why = _why_not_comparable(was, now)
            if was and not why:
                self.judged.append(now)
                if was.value or now.value or now.is_essential:
                    changes.shifts.append(shift := self._shift(_name(key, place), was, now))
                    self.setbacks[-1].shifts += [shift] if shift.past_margin else []
            elif now.is_essential:
                changes.not_compared.append(line := f"{_name(key, place)}: {why}")
                self.setbacks[-1].gaps += [line] if was and not _reaches_bound(was, now) else []
            else:
                left_out[why].append(" ".join(filter(None, key)))
        for why, names in left_out.items():
            changes.notes.append(f"not compared on {place}, since {why}: {', '.join(names)}")

    def _shift(self, name: str, was: Figure, now: Figure) -> Shift:
        rise = round(100 * (now.value / was.value - 1), 6) if was.value else 100.0 * bool(now.value)
        worse, margin = -rise if now.more_is_better else rise, self._changes.margin_percent
        is_clear = now.low > was.high or now.high < was.low
        is_large = margin is not None and worse > 0 and (worse > margin or not was.value)
        return Shift(
            name=name,
            unit=now.unit,
            before=was.value,
            after=now.value,
            worse_percent=worse,
            within_noise=bool(worse) and not is_clear,
            past_margin=is_large and is_clear,
        )


def _differences(was: Conditions, now: Conditions) -> str:
    """In words. What only one of the runs recorded is no difference."""
    keys = [key for key in now if was.get(key, now[key]) != now[key]]
    old, new = (
        ", ".join(c[key] or USUAL.get(key, f"the default {key}") for key in keys)
        for c in (was, now)
    )
    return f"the baseline had {old}, not {new}" if keys else ""


def _is_same(one: Experiment, other: Experiment) -> bool:
    return _has_same_subject(one, other) and not _differences(one.conditions, other.conditions)


def _has_same_subject(one: Experiment, other: Experiment) -> bool:
    return (one.kind, one.target, one.endpoint) == (other.kind, other.target, other.endpoint)


def _near_partners(
    now: Experiment, before: Sequence[Experiment], after: Sequence[Experiment]
) -> list[Experiment]:
    """Those that sent the same requests in other circumstances, and have no closer partner."""
    requests = {key: words for key, words in now.conditions.items() if key not in CIRCUMSTANCES}
    return [
        was
        for was in before
        if _has_same_subject(was, now)
        and not _differences(was.conditions, requests)
        and not any(_is_same(was, other) for other in after)
    ]


def _partner(now: Experiment, partners: Sequence[Experiment]) -> Experiment | None:
    """Where the baseline holds the same experiment several times, the folder's name decides."""
    if len(partners) == 1:
        return partners[0]
    endings = path_endings(now.part)
    named = [was for was in partners if was.part and _folder(was, partners) in endings]
    return named[0] if len(named) == 1 else None


def _why_no_partner(
    now: Experiment, partners: Sequence[Experiment], before: Sequence[Experiment]
) -> str:
    if partners:
        return (
            f"the baseline has it {len(partners)} times, and no folder's name says which one to "
            "take; give each target its own `name`, or keep the folders' names from run to run"
        )
    alike = [
        _differences(e.conditions, now.conditions) for e in before if _has_same_subject(e, now)
    ]
    return min(alike, key=len, default="the baseline does not have it")


def _why_not_comparable(was: Figure | None, now: Figure) -> str:
    if was is None:
        return "the baseline did not measure it"
    if why := _differences(was.conditions, now.conditions) or now.doubt:
        return why
    if was.doubt:
        return f"in the baseline, {was.doubt}"
    # A search that ended before the server's limit gives only a lower bound.
    if (now.high == math.inf and now.low < was.low) or (
        was.high == math.inf and now.high > was.low
    ):
        return "a search ended before it reached the server's limit"
    return ""


def _reaches_bound(was: Figure, now: Figure) -> bool:
    """Whether the baseline gave only a lower bound, and this run is at or above it."""
    return was.high == math.inf and now.low >= was.low and not (was.doubt or now.doubt)


def _folder(experiment: Experiment, run: Sequence[Experiment]) -> str:
    """Empty unless the run holds the same experiment several times."""
    twins = [other.part for other in run if _is_same(other, experiment)]
    return short_names(twins)[experiment.part] if twins[1:] else ""


def _place(experiment: Experiment, run: Sequence[Experiment], *, in_full: bool) -> str:
    words = [in_words(experiment.conditions) if in_full else "", _folder(experiment, run)]
    details = "; ".join(filter(None, words))
    subject = f"{experiment.target} {experiment.endpoint}".strip()
    return f"{subject} ({details})" if details else subject


def _title(experiment: Experiment, run: Sequence[Experiment]) -> str:
    return _name((experiment.kind, ""), _place(experiment, run, in_full=True))


def _name(key: tuple[str, str], place: str) -> str:
    return f"{key[0]} on {place} {key[1]}".strip()


def _hardware(whole: Report) -> set[tuple[str, str, int]]:
    """Of the machines that ran the parts, rather than of the one that merged them."""
    made = [part.environment for part in whole.parts if part.environment]
    environments = made or [report.environment for report in members(whole)]
    return {(one.system, one.processor, one.cores) for one in environments}
