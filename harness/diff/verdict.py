"""Turns the counted differences into a diff's figures, verdict and notes. It does no I/O."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from harness._util.text import counted
from harness.diff.causes import cause_in_vectors
from harness.diff.differences import Differences
from harness.diff.noise import is_within_noise
from harness.protocols import TRAITS
from harness.reasons import Reason
from harness.results.base import Judgement, Verdict
from harness.results.diff import DiffReport, Flip, OutputDiff, Spread

_FLIPS_SHOWN = 10
_LEFT_OUT = {"refused_by_both": "both sides refused", "skipped": "an encoding cannot carry"}


@dataclass(frozen=True)
class Troubles:
    """What went wrong in asking, apart from the answers."""

    stopped: Reason | None = None
    old_failure: Reason | None = None
    """OLD's answer to the first valid request, if that was its own fault."""
    new_fault: Reason | None = None
    """A failure of NEW's that no row explains."""


def figures(differences: Differences, noise: Mapping[str, Spread]) -> dict[str, object]:
    """The report's fields that come from the rows."""
    tally, noisy = differences.tally, _noisy(differences, noise)
    counts = {why: differences.unanswered[why].count for why in (*_LEFT_OUT, "refused_by_old")}
    outputs = [
        OutputDiff(
            **meter.spread().model_dump(),
            **{
                f"{key}_error": size
                for key, size in tally.advisor.errors[name].absolute.percentiles.items()
                if meter.largest or not meter.differing
            },
            name=name,
            ranking=tally.outputs[name].rankings.figures(),
            flipped=tally.outputs[name].flipped,
            noise=noise.get(name),
            within_noise=name in noisy,
            rule=differences.rules[name],
            breaches=list(filter(None, tally.outputs[name].breaches)),
            similarity=differences.similarities[name].similarity(),
        )
        for name, meter in differences.meters.items()
    ]
    causes = [
        cause
        for output in outputs
        if not output.within_noise and output.name in tally.beyond()
        for cause in _causes(differences, output)
    ]
    flips = Counter(
        {
            (n, *flip): rows
            for n, output in tally.outputs.items()
            for flip, rows in output.flips.items()
        }
    )
    one_sided = tally.refused + counts["refused_by_old"]
    return counts | {
        "rows": tally.rows + one_sided,
        "differing": tally.differing + one_sided,
        "flipped": tally.flipped,
        "refused_by_new": tally.refused,
        "max_abs_error": tally.max_abs_error,
        "outputs": outputs,
        "changes": [Reason("form", text) for o in tally.outputs.values() for text in o.mismatches],
        "causes": [] if tally.misfit() else list(dict.fromkeys(causes)),
        "histogram": differences.histogram(),
        "worst": tally.wrong.worst,
        "flips": [
            Flip(output=output, old=old, new=new, rows=rows)
            for (output, old, new), rows in flips.most_common(_FLIPS_SHOWN)
        ],
        "patterns": differences.commonalities.patterns(),
        "examples": list(differences.examples.values()),
    }


def _causes(differences: Differences, output: OutputDiff) -> list[Reason]:
    """A known mistake explains more than the size of the errors does."""
    if mistake := differences.causes.get(output.name):
        return [mistake]
    in_vectors = output.similarity and cause_in_vectors(output.name, output.similarity)
    in_size = in_vectors or differences.tally.advisor.errors[output.name].beyond_rounding()
    return differences.tally.advice(output.name) or ([in_size] if in_size else [])


def _noisy(differences: Differences, noise: Mapping[str, Spread]) -> list[str]:
    return [
        name
        for name, meter in differences.meters.items()
        if not differences.tally.outputs[name].mismatches
        and is_within_noise(meter.spread(), noise.get(name))
    ]


def judge(
    differences: Differences, noise: Mapping[str, Spread], troubles: Troubles, total_rows: int
) -> Judgement:
    tally, stopped = differences.tally, troubles.stopped
    if not differences.answered_by_old:
        if troubles.old_failure:
            reason = troubles.old_failure.within("OLD fails every valid request")
            return Judgement(Verdict.FAIL, reason)
        why = stopped or Reason("no-answers", "OLD answered no row")
        return Judgement(Verdict.ERROR, why.within("nothing was compared"))
    found = [tally.judge(noisy=_noisy(differences, noise), advises=False)]
    if (refused := differences.unanswered["refused_by_old"]).count:
        sentence = f"only OLD refused {counted(refused.count, 'row')}"
        found.append(Judgement(Verdict.FAIL, Reason("refused-rows", sentence, refused)))
    if troubles.new_fault:  # Its rows were asked again, which must not hide it.
        found.append(Judgement(Verdict.FAIL, troubles.new_fault))
    if (worst := Judgement.worst(found)).verdict == Verdict.FAIL:
        return Judgement(Verdict.FAIL, Reason.joined([worst.reason, stopped]))
    if stopped:
        so_far = f"only {tally.rows:,} of {counted(total_rows, 'row')} were compared"
        return Judgement(Verdict.ERROR, Reason.joined([stopped, Reason("few-rows", so_far)]))
    if not tally.rows:
        sentence = "nothing was compared, since no row was answered by both sides"
        return Judgement(Verdict.ERROR, Reason("no-answers", sentence))
    if worst.verdict == Verdict.PASS and tally.beyond():
        sentence = (
            f"{tally.differing:,} of {counted(tally.rows, 'row')} differ, which is more than "
            "`max_differing`, but may be chance in so few"
        )
        return Judgement(
            Verdict.INCONCLUSIVE, Reason("small-sample", sentence, advice="raise --limit")
        )
    return worst


def notes(report: DiffReport, differences: Differences) -> Iterator[Reason]:
    for why, words in _LEFT_OUT.items():
        if (rows := differences.unanswered[why]).count:
            yield Reason("left-out", f"{words} {counted(rows.count, 'row')}", rows)
    extra = [name for name, compared in differences.new_outputs.items() if not compared]
    if extra and report.outputs:
        sentence = f"only NEW has the outputs {', '.join(extra)}, which were not compared"
        yield Reason("extra-outputs", sentence)
    typed = {name for name, traits in TRAITS.items() if traits.declares_datatypes}
    if {report.old.protocol, report.new.protocol} <= typed:
        for name, (old, new) in differences.datatypes.items():
            if old != new:
                sentence = f"output {name!r} changed its datatype from {old} to {new}"
                yield Reason("datatype", sentence)
    if report.flipped and not report.differing:
        flipped = counted(report.flipped, "label")
        yield Reason("flips", f"{flipped} flipped although the scores are within tolerance")
