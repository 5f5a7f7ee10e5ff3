"""One run of `harness diff`, a chunk of rows at a time."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

from pydantic import ValidationError

from harness.clients import connect
from harness.diff import verdict
from harness.diff.declarations import changed_declarations, uncompared_streams
from harness.diff.differences import Differences
from harness.diff.noise import Noise
from harness.diff.replicas import Replicas, on_unused_connections
from harness.diff.sides import Feed, Recording, Served, feed_of
from harness.errors import HarnessError
from harness.results.base import Verdict
from harness.results.diff import DiffReport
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
    max_differing: str | None = None,
    stream: bool = False,
    progress: Progress = lambda done, total: None,
) -> DiffReport:
    """Compare two sides on the first one's rows. A path is a recording.

    With `stream`, or beside a recording of streams, each server that declares a stream uses it.
    """
    started = time.monotonic()
    first, second = (side if isinstance(side, Target) else Recording(side) for side in (old, new))
    if stream or any(isinstance(s, Recording) and s.side.streamed for s in (first, second)):
        first, second = _on_streams(first, second)
    feed = _feed(first, second, data, limit)
    settings = [s if isinstance(s, Target) else s.header for s in (first, second)]
    rowwise = all(side.rowwise for side in settings)
    flags = {
        "rtol": rtol,
        "atol": atol,
        "min_cosine": min_cosine,
        "top_k": top_k,
        "max_differing": max_differing,
    }
    tolerance = _tolerance(first, second, {k: v for k, v in flags.items() if v is not None})
    targets = [side for side in (old, new) if isinstance(side, Target)]
    accuracy = next((t.accuracy for t in targets if "accuracy" in t.model_fields_set), Accuracy())
    differences, noise = Differences(tolerance, accuracy), Noise(tolerance)

    with ExitStack() as stack:

        def opened(side: Target | Recording, endpoint: str | None) -> Served | Recording:
            if isinstance(side, Target):
                return Served(stack.enter_context(connect(side, endpoint)), feed, rowwise=rowwise)
            side.follow(feed)
            return side

        before, after = opened(first, old_endpoint), opened(second, new_endpoint)
        replicas = Replicas(after, tolerance) if isinstance(after, Served) else None
        _compare_all(feed, before, after, replicas, differences, noise, progress)

    sides = {"OLD": before, "NEW": after}
    stops = (f"{name} stopped answering ({s.stopped})" for name, s in sides.items() if s.stopped)
    spreads = before.header.noise if isinstance(before, Recording) else noise.spreads()
    report = DiffReport.model_validate(
        verdict.figures(differences, spreads)
        | {
            "verdict": Verdict.ERROR,
            "reason": "",
            "old": before.side,
            "new": after.side,
            "data": feed.name,
            "total_rows": feed.total,
            "rtol": tolerance.rtol,
            "atol": tolerance.atol,
            "rule": tolerance.rule
            + (f", max_differing {tolerance.max_differing}" if tolerance.max_differing else ""),
            "seconds": round(time.monotonic() - started, 3),
            "stopped": next(stops, None),
        }
    )
    report.verdict, report.reason = verdict.judge(
        report, differences, is_sample=feed.total == limit
    )
    failure = before.first_failure if isinstance(before, Served) else None
    if failure and not differences.counts["answered_by_old"]:
        report.verdict, report.reason = Verdict.FAIL, f"OLD fails every valid request: {failure}"
    if isinstance(after, Served) and after.asker.wrong_row_count and report.verdict != Verdict.FAIL:
        # Its rows were asked again in halves, which must not hide the wrong answer.
        report.verdict = Verdict.FAIL
        report.reason = f"NEW gave the wrong number of answers: {after.asker.wrong_row_count}"
    report.notes = [
        *verdict.notes(report, differences),
        *(replicas.notes() if replicas else ()),
        *changed_declarations(before.side, after.side),
        *uncompared_streams(before.side, after.side),
        *_notes(first, sides, data, report.verdict),
    ]
    return report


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
    differences: Differences,
    noise: Noise,
    progress: Progress,
) -> None:
    done = 0
    progress(done, feed.total)
    for chunk in feed.chunks(old, new):
        before = old.answer(chunk)
        if not done and isinstance(old, Served):
            noise.add(before, old.answer(chunk), len(chunk))
        is_last = done + len(chunk) == feed.total
        if is_last and before.parts and isinstance(old, Served):
            for again in on_unused_connections(old, chunk):
                noise.add(before, again, len(chunk))
        after = replicas.answer(chunk, before, is_last=is_last) if replicas else new.answer(chunk)
        differs = differences.add(
            chunk, before, after, new.asker.batch if isinstance(new, Served) else 1
        )
        # Noise may be rare, or keep to one part of the file, so look again where rows differ.
        if differs and done and noise.trials < _MOST_NOISE_TRIALS and isinstance(old, Served):
            noise.add(before, old.answer(chunk), len(chunk))
        done += len(chunk)
        progress(done, feed.total)
        if old.stopped or new.stopped:
            return


def _feed(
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


def _tolerance(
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
        keys = tolerance.model_dump(include={"outputs", "max_differing"})
    try:
        return Tolerance.model_validate(keys | dict(given))
    except ValidationError as error:
        raise HarnessError(_FLAG_VALUES[str(error.errors()[0]["loc"][0])]) from None


def _notes(
    old: Target | Recording,
    sides: dict[str, Served | Recording],
    data: str | None,
    outcome: Verdict,
) -> Iterator[str]:
    for name, side in sides.items():
        if isinstance(side, Served) and side.asker.refused_a_sound_batch:
            yield f"{name} refused a batch but took its rows in halves; lower its `max_batch`"
        if isinstance(side, Served) and side.spelling_advice and outcome != Verdict.PASS:
            yield f"{name} may not have found its columns{side.spelling_advice}"
    if isinstance(old, Target) and len(old.data) > 1 and data is None:
        names = ", ".join(spec.name for spec in old.data)
        yield f"OLD has several sets of rows ({names}); --data picks another"
