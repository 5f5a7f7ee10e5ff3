"""Turns the counted differences into a diff's figures, verdict and notes."""

from collections.abc import Iterator, Mapping

from harness._util.text import counted
from harness.diff.differences import Differences
from harness.diff.noise import is_within_noise
from harness.protocols import TRAITS
from harness.results.base import Verdict
from harness.results.diff import DiffReport, Flip, OutputDiff, Spread

_FLIPS_SHOWN = 10


def figures(differences: Differences, noise: Mapping[str, Spread]) -> dict[str, object]:
    """The report's fields that come from the rows."""
    outputs = [
        OutputDiff(
            **meter.spread().model_dump(),
            name=name,
            flipped=differences.flipped.get(name),
            noise=noise.get(name),
            within_noise=name not in differences.changed_outputs
            and is_within_noise(meter.spread(), noise.get(name)),
        )
        for name, meter in differences.meters.items()
    ]
    counts = ["rows", "differing", "flipped", "skipped"]
    counts += ["refused_by_old", "refused_by_new", "refused_by_both"]
    noisy = {output.name for output in outputs if output.within_noise}
    return {name: differences.counts[name] for name in counts} | {
        "max_abs_error": max((output.max_abs_error for output in outputs), default=0.0),
        "outputs": outputs,
        "changes": differences.changes,
        "causes": list(
            dict.fromkeys(c for n, c in differences.causes.items() if c and n not in noisy)
        ),
        "histogram": differences.histogram(),
        "worst": differences.worst,
        "flips": [
            Flip(output=output, old=old, new=new, rows=rows)
            for (output, old, new), rows in differences.flips.most_common(_FLIPS_SHOWN)
        ],
        "patterns": differences.commonalities.patterns(),
        "examples": list(differences.examples.values()),
    }


def judge(report: DiffReport, differences: Differences) -> tuple[Verdict, str]:
    differ = f"{report.differing:,} of {counted(report.rows, 'row')} differ"
    if not differences.counts["answered_by_old"]:
        return Verdict.ERROR, f"nothing was compared: {report.stopped or 'OLD answered no row'}"
    has_changed = any(output.differing and not output.within_noise for output in report.outputs)
    if has_changed or report.refused_by_old or report.refused_by_new:
        return Verdict.FAIL, "; ".join(filter(None, [differ, *_ways(report), report.stopped]))
    if report.stopped:
        so_far = f"{report.rows:,} of {counted(report.total_rows, 'row')} were compared"
        return Verdict.ERROR, f"{report.stopped}; only {so_far}"
    if not report.rows:
        return Verdict.ERROR, "nothing was compared: no row was answered by both sides"
    if report.differing:
        return Verdict.INCONCLUSIVE, (
            f"{differ}, but OLD differs from itself about as much; make the model repeatable, "
            "or set a [tolerance] above its noise"
        )
    if not differences.counts["with_a_value"]:
        return Verdict.INCONCLUSIVE, "every answer is null or NaN, so there is nothing to compare"
    same = f"{counted(report.rows, 'row')} got the same answers"
    left_out = report.skipped + report.refused_by_both
    return Verdict.PASS, same + (f"; {left_out:,} more could not be compared" if left_out else "")


def notes(report: DiffReport, differences: Differences) -> Iterator[str]:
    extra = [name for name, compared in differences.new_outputs.items() if not compared]
    if extra and report.outputs:
        yield f"only NEW has the outputs {', '.join(extra)}, which were not compared"
    typed = {name for name, traits in TRAITS.items() if traits.declares_datatypes}
    if {report.old.protocol, report.new.protocol} <= typed:
        for name, (old, new) in differences.datatypes.items():
            if old != new:
                yield f"output {name!r} changed its datatype from {old} to {new}"
    if report.verdict == Verdict.PASS and report.rows > 1 and not differences.has_varied:
        yield (
            "every row got one and the same answer, which proves little; check that the columns "
            "reach the models under the names that they know"
        )
    if report.flipped and not report.differing:
        yield f"{counted(report.flipped, 'label')} flipped although the scores are within tolerance"


def _ways(report: DiffReport) -> Iterator[str]:
    yield from report.changes[:1]
    if any(output.differing and output.max_abs_error for output in report.outputs):
        yield f"the largest error is {report.max_abs_error:.3g}"
    if report.flipped:
        yield f"{counted(report.flipped, 'label')} flipped"
    for side, refused in (("OLD", report.refused_by_old), ("NEW", report.refused_by_new)):
        if refused:
            yield f"only {side} refused {counted(refused, 'row')}"
