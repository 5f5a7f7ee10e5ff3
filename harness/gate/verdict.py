"""From estimates to standings, and from those to the verdict. Nothing here does I/O."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from harness._util.text import counted
from harness.answers.intervals import Estimate
from harness.reasons import Reason
from harness.results.base import Judgement, Verdict
from harness.results.gate import Contrast, Quality, Speed, Standing

FALSE_PASS = 0.05
"""The chance that a figure which is truly past its margin is shown to be within it."""
FALSE_FAIL = 0.005
"""The chance of a wrong `worse` in each of three families: overall, slices, and speed."""
_MOST_NAMED = 3


def fraction(percentage: str) -> float:
    return float(percentage.removesuffix("%")) / 100


def contrast(found: Estimate, margin: float, sign: int = 1, **fields: Any) -> Contrast:
    """`sign` is -1 for a figure whose fall is the harm."""
    standing: Standing = "within" if found.high <= margin else "unclear"
    standing = "worse" if found.low > margin else standing
    more = None
    if standing == "unclear" and (gap := abs(found.harm - margin)):
        reach = found.high - found.harm if found.harm < margin else found.harm - found.low
        # Where the sides never disagree, an interval shrinks with the count and not with its root.
        more = (reach / gap) ** (2 if found.harm else 1) if math.isfinite(reach) else None
    low, high = (sign * b if math.isfinite(b) else None for b in (found.low, found.high)[::sign])
    figures = {"old": found.old, "new": found.new, "change": sign * found.harm + 0.0} | fields
    return Contrast(
        **figures, low=low, high=high, margin=sign * margin, standing=standing, more=more
    )


def judge(
    quality: Quality,
    speed: Speed | None,
    breaches: Sequence[Reason] = (),
    errors: Sequence[Reason] = (),
) -> Judgement:
    """Fails if NEW is shown to be worse, and passes if the overall figures are shown not to be."""
    timed = speed.overall if speed else []
    worse = [c for c in (*quality.overall, *timed, *quality.by_slice) if c.standing == "worse"]
    found = [Judgement(Verdict.FAIL, breach) for breach in breaches]
    found += [Judgement(Verdict.FAIL, _said("worse", c)) for c in worse[:_MOST_NAMED]]
    found += [Judgement(Verdict.ERROR, error) for error in errors]
    doubts = [*quality.doubts, *_unclear(quality.overall, quality.labelled or quality.rows, "rows")]
    if speed:
        doubts += [*speed.doubts, *_unclear(timed, speed.seconds, "seconds of load (--max-time)")]
    if not quality.overall and not quality.doubts:
        doubts.append(Reason("no-evidence", "no answers were compared"))
    found += [Judgement(Verdict.INCONCLUSIVE, doubt) for doubt in doubts]
    rows = counted(quality.labelled or quality.rows, "row")
    slices = counted(quality.slices_judged, "slice")
    sentence = f"NEW is within the margins on {rows}"
    sentence += f" and {counted(speed.requests, 'timed request')}" if speed else ""
    sentence += f", and is not shown to be worse in any of {slices}" * bool(quality.slices_judged)
    sentence += "" if quality.labelled else "; quality was not measured, since there are no labels"
    return Judgement.worst([*found, Judgement(Verdict.PASS, Reason("no-worse", sentence))])


def _unclear(figures: Sequence[Contrast], spent: float, of: str) -> Iterator[Reason]:
    unclear = [c for c in figures if c.standing == "unclear" and c.is_required]
    if unclear:
        advice = f"it takes several times as many {of} to decide"
        if more := max(c.more or 0 for c in unclear):
            advice = f"about {float(f'{spent * max(more, 1.2):.2g}'):,.0f} {of} would decide"
        yield from (_said("unclear", c, advice) for c in unclear[:_MOST_NAMED])


def _said(code: str, figure: Contrast, advice: str = "") -> Reason:
    sentence, quotes = (
        f"{figure.name} {figure.in_words}",
        [figure.of_class and f"class {figure.of_class}"],
    )
    if part := figure.slice:
        sentence += f", in a slice of {counted(part.rows, 'row')} by {part.column}"
        quotes.append(f"{part.column} {part.condition}")
    return Reason(code, sentence, ", ".join(filter(None, quotes)), advice=advice)
