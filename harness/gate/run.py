"""One run of `harness gate`: the answers first, and then the load."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from harness.asking.window import CONCURRENCY
from harness.data import DataFile
from harness.data.formats.base import Pick
from harness.diff.pairing import Progress, SidePair, despite
from harness.diff.sides import Feed, Served, answer_both, notes_of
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
from harness.target.model import Gate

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
    pair = SidePair(old, new, data, limit)
    margins = _margins(pair.targets, {"max_drop": max_drop, "max_slower": max_slower})
    more_columns = _read_columns([*margins.slices, *slices], pair.targets, pair.feed, data)
    with pair.opened((old_endpoint, new_endpoint), concurrency):
        gathered, changes = _gather(pair, progress), pair.replacements()

    quality = compare_quality(gathered.paired(more_columns), pair.accuracy, margins)
    quality.doubts += [change.reason.within(name) for name, change in changes.items()]
    quality.doubts += gathered.doubts()
    unsteady = [
        n for n, side in pair.sides.items() if isinstance(side, Served) and side.is_unsteady
    ]
    if unsteady == ["NEW"] and not changes:
        sentence = "NEW's answers change when requests overlap, and OLD's do not"
        advice = "`harness load` shows how; if they are random, say deterministic = false"
        quality.doubts.append(Reason("overlap", sentence, advice=advice))
    breaches, errors = [*gathered.breaches(), *filter(None, [pair.fault_of_new()])], pair.stops()
    if isinstance(pair.old, Served) and pair.old.first_failure and not pair.old.asker.connections:
        errors.append(pair.old.first_failure.reason.within("OLD fails every valid request"))
    notes = [*gathered.notes(), *notes_of(pair.sides.items())]
    speed = None
    if not (isinstance(old, Target) and isinstance(new, Target)):
        notes.append(Reason("not-timed", "latency was not measured, since that takes two servers"))
    elif changes or judge(quality, None, breaches, errors).verdict in (Verdict.FAIL, Verdict.ERROR):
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
    found = judge(quality, speed, breaches, errors)
    return GateReport(
        **(despite(changes, found) if found.verdict == Verdict.FAIL else found)._asdict(),
        old=pair.old.side,
        new=pair.new.side,
        data=pair.feed.name,
        seconds=round(time.monotonic() - started, 3),
        breaches=breaches,
        quality=quality,
        speed=speed,
        notes=notes,
    )


def _gather(pair: SidePair, progress: Progress) -> Gathered:
    old, new = pair.old, pair.new
    gathered = Gathered(pair.accuracy, names_must_match=old.side.protocol == new.side.protocol)
    for chunk, _ in pair.chunks(progress):
        before, after = (
            side.steadied(chunk, first) if isinstance(side, Served) else first
            for side, first in zip((old, new), answer_both(old, new, chunk), strict=True)
        )
        gathered.add(chunk, before, after)
    return gathered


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
