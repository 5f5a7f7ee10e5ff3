"""One run of `harness gate`: the answers first, and then the load."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from harness.asking.asker import why_it_failed
from harness.asking.window import CONCURRENCY
from harness.clients import connect
from harness.data import DataFile
from harness.data.formats.base import Pick
from harness.diff.run import Progress, feed_between, require_two_servers
from harness.diff.sides import Feed, Recording, Served, answer_both, notes_of, sides_of
from harness.errors import HarnessError
from harness.gate.gathering import Gathered
from harness.gate.quality import compare_quality
from harness.gate.speed import compare_speed
from harness.gate.traffic import Traffic
from harness.gate.verdict import judge
from harness.load.plan import LONGEST_S, Plan, require_within
from harness.reasons import Reason
from harness.results.base import Verdict
from harness.results.gate import GateReport
from harness.rows import Answers, data_error, find_name, join
from harness.target import Target
from harness.target.base import suggestion
from harness.target.model import Accuracy, Gate

MAX_TIME_S = 180.0


def run_gate(
    old: Target | Path,
    new: Target | Path,
    *,
    data: str | None = None,
    old_endpoint: str | None = None,
    new_endpoint: str | None = None,
    limit: int | None = None,
    slices: Sequence[str] = (),
    max_drop: str | None = None,
    max_slower: str | None = None,
    rate: float | None = None,
    replay: float | None = None,
    max_time_s: float = MAX_TIME_S,
    concurrency: int = CONCURRENCY,
    progress: Progress = lambda done, total: None,
) -> GateReport:
    """Judge whether NEW is no worse than OLD, on OLD's rows. A path is a recording.

    `progress` counts the rows, and then the seconds of load.
    """
    started = time.monotonic()
    require_within("--max-time", max_time_s, 1, LONGEST_S, " s")
    plan = Plan(rate=rate, replay=replay, duration_s=max_time_s if replay is None else None)
    targets = [side for side in (old, new) if isinstance(side, Target)]
    margins = _margins(targets, {"max_drop": max_drop, "max_slower": max_slower})
    settings = next((t.accuracy for t in targets if "accuracy" in t.model_fields_set), Accuracy())
    first, second = sides_of(old, new)
    feed = feed_between(first, second, data, limit)
    more_columns = _read_columns([*margins.slices, *slices], targets, feed, data)
    rowwise = all((s if isinstance(s, Target) else s.header).rowwise for s in (first, second))

    with ExitStack() as stack:

        def opened(side: Target | Recording, endpoint: str | None) -> Served | Recording:
            if isinstance(side, Target):
                client = stack.enter_context(connect(side, endpoint))
                return Served(client, feed, rowwise=rowwise, concurrency=concurrency)
            side.follow(feed)
            return side

        before, after = opened(first, old_endpoint), opened(second, new_endpoint)
        gathered = Gathered(settings, names_must_match=before.side.protocol == after.side.protocol)
        _ask(feed, before, after, gathered, progress)

    sides = {"OLD": before, "NEW": after}
    quality = compare_quality(gathered.paired(more_columns), settings, margins)
    quality.doubts += gathered.doubts()
    if [n for n, side in sides.items() if isinstance(side, Served) and side.is_unsteady] == ["NEW"]:
        sentence = "NEW's answers change when requests overlap, and OLD's do not"
        advice = "`harness load` shows how; if they are random, say deterministic = false"
        quality.doubts.append(Reason("overlap", sentence, advice=advice))
    breaches, errors = list(gathered.breaches()), list(_errors(sides))
    if isinstance(after, Served) and after.asker.fault:
        breaches.append(why_it_failed(after.asker.fault, "NEW"))
    notes = [*gathered.notes()]
    notes += [*notes_of(sides.items())]
    speed = None
    if not (isinstance(old, Target) and isinstance(new, Target)):
        notes.append(Reason("not-timed", "latency was not measured, since that takes two servers"))
    elif judge(quality, None, breaches, errors).verdict in (Verdict.FAIL, Verdict.ERROR):
        notes.append(Reason("not-timed", "latency was not measured, since the answers decided"))
    else:
        with ExitStack() as stack:
            traffic = Traffic(
                stack,
                [(old, old_endpoint), (new, new_endpoint)],
                old.data_named(data),
                plan,
                max_time_s,
                lambda seconds: progress(int(seconds), int(max_time_s)),
            )
            speed = compare_speed(traffic.offer, max_time_s, margins)
    return GateReport(
        **judge(quality, speed, breaches, errors)._asdict(),
        old=before.side,
        new=after.side,
        data=feed.name,
        seconds=round(time.monotonic() - started, 3),
        breaches=breaches,
        quality=quality,
        speed=speed,
        notes=notes,
    )


def _ask(
    feed: Feed, old: Served | Recording, new: Served | Recording, into: Gathered, progress: Progress
) -> None:
    progress(done := 0, feed.total)
    for chunk in feed.chunks(old, new):
        if not done:
            require_two_servers(old, new, chunk)
        before, after = (
            side.steadied(chunk, first) if isinstance(side, Served) else first
            for side, first in zip((old, new), answer_both(old, new, chunk), strict=True)
        )
        into.add(chunk, before, after)
        progress(done := done + len(chunk), feed.total)
        if old.stopped or new.stopped:
            break


def _errors(sides: dict[str, Served | Recording]) -> Iterator[Reason]:
    for name, side in sides.items():
        if side.stopped:
            yield side.stopped.within(f"{name} stopped answering")
    if isinstance(old := sides["OLD"], Served) and old.first_failure and not old.asker.connections:
        yield old.first_failure.reason.within("OLD fails every valid request")


def _margins(targets: list[Target], flags: dict[str, str | None]) -> Gate:
    stated = next((target.gate for target in targets if "gate" in target.model_fields_set), Gate())
    try:
        return Gate.model_validate(dict(stated) | {k: v for k, v in flags.items() if v is not None})
    except ValidationError as error:
        flag = str(error.errors()[0]["loc"][0]).replace("_", "-")
        raise HarnessError(Reason("arguments", f"--{flag} takes a share, such as 2%")) from None


def _read_columns(names: list[str], targets: list[Target], feed: Feed, data: str | None) -> Answers:
    """These columns of the file that the rows came from, which a recording does not keep."""
    if not names:
        return {}
    specs = [t.data_named(data) for t in targets[:1] if data] + [s for t in targets for s in t.data]
    file = next((DataFile(spec) for spec in specs if spec.file.name == feed.file), None)
    if file is None or len(file) < feed.total or (len(file) > feed.total and not feed.is_sample):
        raise data_error(
            f"--slice needs {feed.file}, with the same rows, under a target's [[data]]"
        )
    found = {name: find_name(name, file.table.names) for name in names}
    if lacking := [name for name in names if not found[name]]:
        advice = suggestion(lacking[0], file.table.names)
        raise data_error(f"{feed.file} has no column {lacking[0]!r} to slice by", advice=advice)
    wanted = [name for name in found.values() if name]
    chunks = file.table.chunks(file.chunk_size(), Pick(np.arange(feed.total), wanted))
    return join([{name: chunk[name] for name in wanted} for chunk in chunks])
