"""One run of `harness diff`, a chunk of rows at a time."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from harness.asking.asker import why_it_failed
from harness.asking.replacement import FirstAnswers, Replacement
from harness.asking.replicas import coverage
from harness.asking.window import CONCURRENCY
from harness.clients import connect
from harness.data import Dataset
from harness.diff import verdict
from harness.diff.declarations import changed_declarations, uncompared_streams
from harness.diff.differences import Differences
from harness.diff.noise import Noise
from harness.diff.odd_requests import OddRequests
from harness.diff.replicas import Replicas, differing
from harness.diff.sides import Feed, Recording, Served, answer_both, feed_of, notes_of, sides_of
from harness.diff.unjudged import Unjudged
from harness.errors import HarnessError
from harness.outcomes import RowOutcomes
from harness.reasons import Reason
from harness.results.base import Judgement, Verdict
from harness.results.diff import DiffReport
from harness.rows import Array
from harness.target import Target
from harness.target.model import Accuracy, Tolerance

Progress = Callable[[int, int], None]
"""A callback that takes the number of rows done and the total."""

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
    first, second = sides_of(old, new)
    if stream or any(isinstance(s, Recording) and s.side.streamed for s in (first, second)):
        first, second = _on_streams(first, second)
    feed = feed_between(first, second, data, limit)
    settings = [s if isinstance(s, Target) else s.header for s in (first, second)]
    rowwise = all(side.rowwise for side in settings)
    flags = {
        "rtol": rtol,
        "atol": atol,
        "min_cosine": min_cosine,
        "top_k": top_k,
        "match_by": match_by,
        "max_differing": max_differing,
    }
    tolerance = tolerance_of(first, second, {k: v for k, v in flags.items() if v is not None})
    targets = [side for side in (old, new) if isinstance(side, Target)]
    accuracy = next((t.accuracy for t in targets if "accuracy" in t.model_fields_set), Accuracy())
    differences = Differences(
        tolerance, accuracy, is_sample=feed.is_sample, expects_nulls=feed.expects_nulls
    )
    noise, unjudged = Noise(tolerance), Unjudged()

    with ExitStack() as stack:

        def opened(side: Target | Recording, endpoint: str | None) -> Served | Recording:
            if isinstance(side, Target):
                client = stack.enter_context(connect(side, endpoint))
                return Served(client, feed, rowwise=rowwise, concurrency=concurrency)
            side.follow(feed)
            return side

        before, after = opened(first, old_endpoint), opened(second, new_endpoint)
        replicas = Replicas(after, tolerance) if isinstance(after, Served) else None
        odd = OddRequests(before, after, tolerance) if isinstance(after, Served) else None
        sides = {"OLD": before, "NEW": after}
        early = {
            name: stack.enter_context(FirstAnswers(side.asker.client).listening(side.asker))
            for name, side in sides.items()
            if isinstance(side, Served)
        }
        _compare_all(feed, before, after, replicas, odd, differences, noise, unjudged, progress)
        is_in_doubt = differences.tally.differing and not (before.stopped or after.stopped)
        changes = {name: each.replacement() for name, each in early.items() if is_in_doubt}

    stops = (s.stopped.within(f"{n} stopped answering") for n, s in sides.items() if s.stopped)
    spreads = before.header.noise if isinstance(before, Recording) else noise.spreads()
    failure = before.first_failure if isinstance(before, Served) else None
    fault = after.asker.fault if isinstance(after, Served) else None
    troubles = verdict.Troubles(
        next(stops, None),
        failure.reason if failure else None,
        why_it_failed(fault, "NEW") if fault else None,
    )
    differences.tally.is_sample |= bool(troubles.stopped)
    judgement = _despite(changes, verdict.judge(differences, spreads, troubles, feed.total))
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
    if has_changed := any(changes.values()):  # The change explains what these would point at.
        report.causes, report.patterns = [], []
    report.notes = [
        *verdict.notes(report, differences),
        *(note for each in (replicas, odd) if each and not has_changed for note in each.notes()),
        *changed_declarations(before.side, after.side),
        *uncompared_streams(before.side, after.side),
        *_notes(first, sides, data, report.verdict),
    ]
    if has_changed or any(spread.differing for spread in spreads.values()):
        # Either would change an answer just as well as an overlap.
        report.notes = [note for note in report.notes if note.code != "concurrency"]
    return report


def _despite(changes: Mapping[str, Replacement | None], found: Judgement) -> Judgement:
    """The differences are not those of two models if a side changed on the way. NEW still fails
    if it names no other version, since it may as well have gone wrong."""
    seen = {name: change for name, change in changes.items() if change}
    if not seen or found.verdict in (Verdict.PASS, Verdict.ERROR):
        return found
    reasons = [change.reason.within(name) for name, change in seen.items()]
    if all(name == "NEW" and not change.is_named for name, change in seen.items()):
        return Judgement(found.verdict, Reason.joined([*reasons, found.reason]))
    return Judgement(Verdict.INCONCLUSIVE, Reason.joined(reasons))


def _on_streams(*sides: Target | Recording) -> list[Target | Recording]:
    """A side without a stream keeps its plain call, as when a model begins to stream."""
    if not any(s.stream if isinstance(s, Target) else s.side.streamed for s in sides):
        raise HarnessError("--stream: neither side streams; add [stream] with its `dialect`")
    return [s.streamed() if isinstance(s, Target) and s.stream else s for s in sides]


def _compare_all(
    feed: Feed,
    old: Served | Recording,
    new: Served | Recording,
    replicas: Replicas | None,
    odd: OddRequests | None,
    differences: Differences,
    noise: Noise,
    unjudged: Unjudged,
    progress: Progress,
) -> None:
    done = trials = 0
    progress(done, feed.total)
    for chunk in feed.chunks(old, new):
        if not done:
            require_two_servers(old, new, chunk)
        before, after = _answers(old, new, chunk, differences.tally.tolerance)
        if isinstance(old, Served) and isinstance(new, Served):
            unjudged.add(chunk, old, new)
        is_last = done + len(chunk) == feed.total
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
        done += len(chunk)
        progress(done, feed.total)
        if old.stopped or new.stopped:
            return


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


def require_two_servers(old: Served | Recording, new: Served | Recording, rows: Dataset) -> None:
    if (
        isinstance(old, Served)
        and isinstance(new, Served)
        and old.call_for(rows) == new.call_for(rows)
    ):
        raise HarnessError(
            Reason(
                "one-side",
                "OLD and NEW name the same address, model and headers, so NEW would never be asked",
                advice="correct NEW's `url`; to compare one server over time, record it now",
            )
        )


def feed_between(
    old: Target | Recording, new: Target | Recording, data: str | None, limit: int | None
) -> Feed:
    source = new if isinstance(old, Target) and not old.data and isinstance(new, Recording) else old
    if isinstance(source, Target):
        if data is None and isinstance(new, Recording):
            data = next((spec.name for spec in source.data if spec.name == new.header.data), None)
        return feed_of(source, data, limit)
    if data not in (None, source.header.data):
        raise HarnessError(f"the recording holds the data {source.header.data!r}, not {data!r}")
    return source.feed(limit)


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
