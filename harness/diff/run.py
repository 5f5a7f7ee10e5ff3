"""One run of `harness diff`, a chunk of rows at a time."""

import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from harness.asking.replicas import coverage
from harness.asking.window import CONCURRENCY
from harness.data import Dataset
from harness.diff import verdict
from harness.diff.declarations import changed_declarations, uncompared_streams
from harness.diff.differences import Differences
from harness.diff.noise import Noise
from harness.diff.odd_requests import OddRequests
from harness.diff.pairing import Progress, SidePair, despite
from harness.diff.replicas import Replicas, differing
from harness.diff.sides import Recording, Served, answer_both, notes_of
from harness.diff.unjudged import Unjudged
from harness.errors import HarnessError
from harness.outcomes import RowOutcomes
from harness.reasons import Reason
from harness.results.base import Verdict
from harness.results.diff import DiffReport
from harness.rows import Array
from harness.target import Target
from harness.target.model import Tolerance

_MOST_NOISE_TRIALS = 5
_FLAG_VALUES = dict.fromkeys(
    ("rtol", "atol"), "--rtol and --atol take a finite number, 0 or more"
) | {
    "min_cosine": "--min-cosine takes a number above 0, up to 1",
    "top_k": "--top-k takes a whole number, 1 or more",
    "match_by": "--match-by takes the name of a field",
    "max_differing": "--max-differing takes a share under 100%, such as 0.5%",
}


def run_diff(
    old: Target | Path,
    new: Target | Path,
    *,
    data: str | None = None,
    old_endpoint: str | None = None,
    new_endpoint: str | None = None,
    limit: int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    min_cosine: float | None = None,
    top_k: int | None = None,
    match_by: str | None = None,
    max_differing: str | None = None,
    stream: bool = False,
    concurrency: int = CONCURRENCY,
    progress: Progress = lambda done, total: None,
) -> DiffReport:
    """Compare two sides on the first one's rows. A path is a recording or a log.

    With `stream`, or beside a recording of streams, each server that declares a stream uses it.
    """
    started = time.monotonic()
    pair = SidePair(old, new, data, limit, stream=stream)
    feed = pair.feed
    flags = {
        "rtol": rtol,
        "atol": atol,
        "min_cosine": min_cosine,
        "top_k": top_k,
        "match_by": match_by,
        "max_differing": max_differing,
    }
    tolerance = tolerance_of(*pair.sources, {k: v for k, v in flags.items() if v is not None})
    differences = Differences(
        tolerance, pair.accuracy, is_sample=feed.is_sample, expects_nulls=feed.expects_nulls
    )
    noise, unjudged = Noise(tolerance), Unjudged()

    with pair.opened((old_endpoint, new_endpoint), concurrency):
        before, after = pair.old, pair.new
        replicas = Replicas(after, tolerance) if isinstance(after, Served) else None
        odd = OddRequests(before, after, tolerance) if isinstance(after, Served) else None
        _compare_all(pair, replicas, odd, differences, noise, unjudged, progress)
        changes = pair.replacements() if differences.tally.differing else {}

    spreads = before.header.noise if isinstance(before, Recording) else noise.spreads()
    failure = before.first_failure if isinstance(before, Served) else None
    troubles = verdict.Troubles(
        next(iter(pair.stops()), None), failure.reason if failure else None, pair.fault_of_new()
    )
    differences.tally.is_sample |= bool(troubles.stopped)
    judgement = despite(changes, verdict.judge(differences, spreads, troubles, feed.total))
    report = DiffReport.model_validate(
        verdict.figures(differences, spreads)
        | {
            "verdict": judgement.verdict,
            "reason": Reason.joined([judgement.reason, unjudged.remark()]),
            "old": before.side,
            "new": after.side,
            "data": feed.name,
            "total_rows": feed.total,
            "rtol": tolerance.rtol,
            "atol": tolerance.atol,
            "rule": tolerance.rule
            + (f", max_differing {tolerance.max_differing}" if tolerance.max_differing else ""),
            "seconds": round(time.monotonic() - started, 3),
            "stopped": troubles.stopped,
        }
    )
    if changes:  # The change explains what these would point at.
        report.causes, report.patterns = [], []
    report.notes = [
        *verdict.notes(report, differences),
        *(note for each in (replicas, odd) if each and not changes for note in each.notes()),
        *changed_declarations(before.side, after.side),
        *uncompared_streams(before.side, after.side),
        *_notes(pair.sources[0], pair.sides, data, report.verdict),
    ]
    is_noisy = any(spread.differing for spread in spreads.values())
    if changes or is_noisy or (replicas and replicas.faulty_connections()):
        # Each would change an answer just as well as an overlap.
        report.notes = [note for note in report.notes if note.code != "concurrency"]
    return report


def _compare_all(
    pair: SidePair,
    replicas: Replicas | None,
    odd: OddRequests | None,
    differences: Differences,
    noise: Noise,
    unjudged: Unjudged,
    progress: Progress,
) -> None:
    old, new, trials = pair.old, pair.new, 0
    for chunk, is_last in pair.chunks(progress):
        before, after = _answers(old, new, chunk, differences.tally.tolerance)
        if isinstance(old, Served) and isinstance(new, Served):
            unjudged.add(chunk, old, new)
        if replicas and is_last:
            after = replicas.worst_answers(chunk, before, after)
        if odd:
            after = odd.worst_answers(chunk, before, after)
        batch = new.asker.batch if isinstance(new, Served) else 1
        differs = differences.add(chunk, before, after, batch)
        if replicas and not is_last:
            replicas.count(differs)
        # OLD's noise matters only where rows differ. It may be rare, or keep to one replica.
        if isinstance(old, Served) and differs.any() and trials < _MOST_NOISE_TRIALS:
            noise.add(before, old.again(chunk, before), len(chunk))
            trials += 1
        if isinstance(old, Served) and is_last and trials:
            for again in old.on_unused_connections(chunk, before):
                noise.add(before, again, len(chunk))


def _answers(
    old: Served | Recording, new: Served | Recording, chunk: Dataset, tolerance: Tolerance
) -> tuple[RowOutcomes, RowOutcomes]:
    """Rows that differ are asked again alone. A mix-up of OLD's must not count against NEW, so it
    is corrected. One of NEW's stands, and its side notes the cause."""
    before, after = answer_both(old, new, chunk)

    def suspects() -> Array:
        return np.flatnonzero(differing(before, after, len(chunk), tolerance))

    if isinstance(old, Served) and old.asker.has_overlapped:
        before = old.steadied(chunk, before, suspects())
    if isinstance(new, Served) and new.asker.has_overlapped:
        new.changes_alone(chunk, after, suspects())
    return before, after


def tolerance_of(
    old: Target | Recording, new: Target | Recording, given: Mapping[str, object]
) -> Tolerance:
    """The tolerance of the first target file that sets one, or else the recorded one."""
    sides = (old, new)
    stated = [
        s.tolerance for s in sides if isinstance(s, Target) and "tolerance" in s.model_fields_set
    ]
    stated += [side.header.tolerance for side in sides if isinstance(side, Recording)]
    tolerance = next(iter(stated), Tolerance())
    keys = tolerance.model_dump(exclude_unset=True)
    if given.keys() & {"min_cosine", "top_k"}:  # they replace the file's rule, as for an output
        keys = tolerance.model_dump(include={"outputs", "match_by", "max_differing"})
    try:
        return Tolerance.model_validate(keys | dict(given))
    except ValidationError as error:
        raise HarnessError(_FLAG_VALUES[str(error.errors()[0]["loc"][0])]) from None


def _notes(
    old: Target | Recording,
    sides: dict[str, Served | Recording],
    data: str | None,
    outcome: Verdict,
) -> Iterator[Reason]:
    yield from notes_of(sides.items())
    for name, side in sides.items():
        if isinstance(side, Served) and side.spelling_advice and outcome != Verdict.PASS:
            yield Reason("spelling", f"{name} may not have found its columns{side.spelling_advice}")
    if outcome == Verdict.PASS and isinstance(new := sides["NEW"], Served):
        yield coverage(len(new.asker.connections)).within("NEW")
    if isinstance(old, Target) and len(old.data) > 1 and data is None:
        names = ", ".join(spec.name for spec in old.data)
        yield Reason(
            "data", f"OLD has several sets of rows ({names})", advice="--data picks another"
        )
