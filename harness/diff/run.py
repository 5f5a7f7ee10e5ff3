"""One run of `harness diff`, a chunk of rows at a time."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from harness.clients import connect
from harness.diff import verdict
from harness.diff.differences import Differences
from harness.diff.noise import Noise
from harness.diff.sides import Feed, Recording, Served, feed_of
from harness.errors import HarnessError
from harness.results.base import Verdict
from harness.results.diff import DiffReport
from harness.target import Target
from harness.target.model import Accuracy, Tolerance

Progress = Callable[[int, int], None]
"""A callback that takes the number of rows done and the total."""

_MOST_NOISE_TRIALS = 5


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
    progress: Progress = lambda done, total: None,
) -> DiffReport:
    """Compare two sides on the first one's rows. A path is a recording."""
    started = time.monotonic()
    first, second = (side if isinstance(side, Target) else Recording(side) for side in (old, new))
    feed = _feed(first, second, data, limit)
    settings = [s if isinstance(s, Target) else s.header for s in (first, second)]
    rowwise = all(side.rowwise for side in settings)
    tolerance = _tolerance(first, second, rtol, atol)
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
        _compare_all(feed, before, after, differences, noise, progress)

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
            "seconds": round(time.monotonic() - started, 3),
            "stopped": next(stops, None),
        }
    )
    report.verdict, report.reason = verdict.judge(report, differences)
    report.notes = [
        *verdict.notes(report, differences),
        *_notes(first, sides, data, report.verdict),
    ]
    return report


def _compare_all(
    feed: Feed,
    old: Served | Recording,
    new: Served | Recording,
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
        after = new.answer(chunk)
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
    old: Target | Recording, new: Target | Recording, rtol: float | None, atol: float | None
) -> Tolerance:
    """The tolerance of the first target file that sets one, or else the recorded one."""
    sides = (old, new)
    stated = [
        s.tolerance for s in sides if isinstance(s, Target) and "tolerance" in s.model_fields_set
    ]
    stated += [side.header.tolerance for side in sides if isinstance(side, Recording)]
    given = {key: value for key, value in (("rtol", rtol), ("atol", atol)) if value is not None}
    try:
        return Tolerance.model_validate(next(iter(stated), Tolerance()).model_dump() | given)
    except ValueError:
        raise HarnessError("--rtol and --atol take a finite number, 0 or more") from None


def _notes(
    old: Target | Recording,
    sides: dict[str, Served | Recording],
    data: str | None,
    outcome: Verdict,
) -> Iterator[str]:
    for name, side in sides.items():
        if isinstance(side, Served) and side.asker.refused_a_sound_batch:
            yield f"{name} refused a batch but took its rows in halves; check its `max_batch`"
        if isinstance(side, Served) and side.spelling_advice and outcome != Verdict.PASS:
            yield f"{name} may not have found its columns{side.spelling_advice}"
    if isinstance(old, Target) and len(old.data) > 1 and data is None:
        names = ", ".join(spec.name for spec in old.data)
        yield f"OLD has several sets of rows ({names}); --data picks another"
