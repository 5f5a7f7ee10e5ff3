"""Turns the counted differences into a diff's figures, verdict and notes."""

from collections.abc import Iterator, Mapping

from harness._util.text import counted
from harness.diff.causes import cause_in_vectors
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
            rule=differences.rules[name],
            breaches=list(differences.breaches[name]),
            similarity=differences.similarities[name].similarity(),
        )
        for name, meter in differences.meters.items()
    ]
    counts = ["rows", "differing", "flipped", "skipped"]
    counts += ["refused_by_old", "refused_by_new", "refused_by_both"]
    causes = [
        differences.causes.get(output.name)
        or (output.similarity and cause_in_vectors(output.name, output.similarity))
        for output in outputs
        if not output.within_noise and not _is_allowed(output, differences)
    ]
    return {name: differences.counts[name] for name in counts} | {
        "max_abs_error": max((output.max_abs_error for output in outputs), default=0.0),
        "outputs": outputs,
        "changes": differences.changes,
        "causes": list(dict.fromkeys(filter(None, causes))),
        "histogram": differences.histogram(),
        "worst": differences.worst,
        "flips": [
            Flip(output=output, old=old, new=new, rows=rows)
            for (output, old, new), rows in differences.flips.most_common(_FLIPS_SHOWN)
        ],
        "patterns": differences.commonalities.patterns(),
        "examples": list(differences.examples.values()),
    }


def _is_allowed(output: OutputDiff, differences: Differences, *, is_sample: bool = False) -> bool:
    """Whether no more of its rows differ than `max_differing` allows."""
    if not output.differing:
        return True
    allowance, rows = differences.allowances[output.name], differences.counts["answered_by_both"]
    is_covered = allowance.covers(differences.charged[allowance], rows, is_sample=is_sample)
    return is_covered and output.name not in differences.changed_outputs


def judge(
    report: DiffReport, differences: Differences, *, is_sample: bool = False
) -> tuple[Verdict, str]:
    """`is_sample` says that the rows are only some of the file's."""
    differ = f"{report.differing:,} of {counted(report.rows, 'row')} differ"
    if not differences.counts["answered_by_old"]:
        return Verdict.ERROR, f"nothing was compared: {report.stopped or 'OLD answered no row'}"
    beyond = [output for output in report.outputs if not _is_allowed(output, differences)]
    is_sample = is_sample or bool(report.stopped)
    has_changed = any(
        not output.within_noise and not _is_allowed(output, differences, is_sample=is_sample)
        for output in beyond
    )
    if has_changed or report.refused_by_old or report.refused_by_new:
        exceeded = [
            f"that is more than {allowance}"
            for allowance, rows in differences.charged.items()
            if allowance.share
            and not allowance.covers(rows, differences.counts["answered_by_both"])
        ]
        ways = [differ, *exceeded, *_ways(report), report.stopped]
        return Verdict.FAIL, "; ".join(filter(None, ways))
    if report.stopped:
        so_far = f"{report.rows:,} of {counted(report.total_rows, 'row')} were compared"
        return Verdict.ERROR, f"{report.stopped}; only {so_far}"
    if not report.rows:
        return Verdict.ERROR, "nothing was compared: no row was answered by both sides"
    if not all(output.within_noise for output in beyond):
        return Verdict.INCONCLUSIVE, (
            f"{differ}, which is more than `max_differing`, but may be chance in so few rows; "
            "raise --limit"
        )
    if beyond:
        return Verdict.INCONCLUSIVE, (
            f"{differ}, but OLD differs from itself about as much; make the model repeatable, "
            "or set a [tolerance] above its noise"
        )
    if not differences.counts["with_a_value"]:
        return (
            Verdict.INCONCLUSIVE,
            "every answer is null or NaN or empty, so there is nothing to compare",
        )
    if report.rows > 1 and not differences.has_varied:
        return Verdict.INCONCLUSIVE, (
            "every row got one and the same answer, so a dead model would pass too; add rows whose "
            "answers differ, and check that the columns reach the models under names that they know"
        )
    same = f"{counted(report.rows, 'row')} got the same answers"
    if report.differing:
        used = (str(allowance) for allowance, rows in differences.charged.items() if rows)
        same = f"{differ}, which is within {' and '.join(used)}"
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
    if report.flipped and not report.differing:
        yield f"{counted(report.flipped, 'label')} flipped although the scores are within tolerance"


def _ways(report: DiffReport) -> Iterator[str]:
    yield from report.changes[:1]
    for output in report.outputs:
        yield from (f"in {output.name!r}, {breach}" for breach in output.breaches)
        if output.differing and output.similarity and output.similarity.lowest_cosine < 1:
            yield f"the lowest cosine of {output.name!r} is {output.similarity.lowest_cosine:.8g}"
    if any(o.differing and o.max_abs_error and not o.breaches for o in report.outputs):
        yield f"the largest error is {report.max_abs_error:.3g}"
    if report.flipped:
        yield f"{counted(report.flipped, 'label')} flipped"
    for side, refused in (("OLD", report.refused_by_old), ("NEW", report.refused_by_new)):
        if refused:
            yield f"only {side} refused {counted(refused, 'row')}"
