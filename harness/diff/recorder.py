"""One run of `harness record`."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness._util.atomic import replacing
from harness._util.text import counted
from harness.answers.evidence import Echo, too_few_rows
from harness.answers.gaps import Gaps
from harness.answers.worst import RowNames
from harness.asking.asker import why_it_failed
from harness.asking.replacement import FirstAnswers
from harness.asking.window import CONCURRENCY
from harness.clients import connect
from harness.data import Dataset
from harness.data.formats import is_delimited, is_parquet
from harness.data.formats.parquet import ParquetTable
from harness.data.recording import RecordingHeader, RecordingWriter, read_header
from harness.diff.noise import Noise
from harness.diff.pairing import Progress
from harness.diff.replicas import differing
from harness.diff.sides import Feed, Served, feed_of
from harness.errors import DataError, HarnessError, ServerFailed
from harness.outcomes import RowOutcomes
from harness.reasons import Reason
from harness.results.base import Judgement, Verdict
from harness.results.diff import RecordReport
from harness.rows import take
from harness.target import Target

_NEEDS_FORCE = Reason(
    "file-exists",
    "it holds a recording",
    advice="give --out another name, or --force to replace it",
)


@dataclass
class _Seen:
    """What a run saw, apart from the answers themselves."""

    noise: Noise
    counts: Counter[str] = field(default_factory=Counter)
    gaps: Gaps = field(default_factory=Gaps)
    echo: Echo = field(default_factory=Echo)
    unanswered: dict[str, RowNames] = field(default_factory=lambda: defaultdict(RowNames))
    examples: dict[str, Reason] = field(default_factory=dict)
    """The reasons of the first refused and the first skipped row."""

    def notes(self) -> Iterator[Reason]:
        for what, example in self.examples.items():
            rows = self.unanswered[what]
            named = Reason("left-out", f"{counted(rows.count, 'row')} {what}", rows)
            yield Reason.joined([named, example.within("the first with")])
        for name, spread in self.noise.spreads().items():
            if spread.differing:
                yield Reason(
                    "noise",
                    f"output {name!r} is not repeatable: asked twice, {spread.differing:,} of "
                    f"{counted(spread.rows, 'row')} differ, by up to {spread.max_abs_error:.3g}",
                )


def record(
    target: Target,
    out: Path,
    *,
    data: str | None = None,
    endpoint: str | None = None,
    limit: int | None = None,
    stream: bool = False,
    force: bool = False,
    concurrency: int = CONCURRENCY,
    progress: Progress = lambda done, total: None,
) -> RecordReport:
    """Save the target's rows with its answers. `out` is written whole or left as it was.

    A recording may be the only trace of a retired server. So one is replaced only with `force`,
    and only by a run that passes.
    """
    _refuse_own_files(target, out)
    _refuse_other_files(out)
    _refuse_to_replace(out, None if force else _NEEDS_FORCE)
    target = target.streamed() if stream else target
    feed = feed_of(target, data, limit)
    with (
        replacing(out) as draft,
        tempfile.TemporaryDirectory(
            dir=out.parent, prefix=f".{out.name}.", suffix=".partial"
        ) as folder,
        connect(target, endpoint) as client,
    ):
        server = Served(client, feed, rowwise=target.rowwise, concurrency=concurrency)
        writer = RecordingWriter(Path(folder), feed.label)
        with FirstAnswers(client).listening() as first:
            seen = _ask_all(server, feed, writer, progress)
        if server.stopped or not seen.counts["answered"]:
            raise _nothing_written(server, seen, out)
        change = first.replacement()
        judgement = _judge(server, seen, out, change.reason if change else None)
        header = RecordingHeader(
            source=server.side,
            data=feed.name,
            file=feed.file,
            renamed=feed.renamed,
            inputs=feed.inputs,
            rowwise=target.rowwise,
            tolerance=target.tolerance,
            noise=seen.noise.spreads(),
            expects_nulls=seen.gaps.are_expected,
        )
        writer.write(draft, header)
        if judgement.verdict != Verdict.PASS or not force:  # One may have appeared meanwhile.
            _refuse_to_replace(out, judgement.reason if force else _NEEDS_FORCE)
    return RecordReport(
        **judgement._asdict(),
        source=server.side,
        file=str(out),
        rows=seen.counts["rows"],
        answered=seen.counts["answered"],
        notes=[
            *(note for note in seen.notes() if not change or note.code != "noise"),
            *server.notes(target.name),
        ],
    )


def _ask_all(server: Served, feed: Feed, writer: RecordingWriter, progress: Progress) -> _Seen:
    seen = _Seen(Noise(server.asker.client.target.tolerance))
    progress(0, feed.total)
    for chunk in feed.chunks(server):
        if seen.counts:
            answered = server.steadied(chunk, server.answer(chunk))
        else:
            answered, again = _twice(server, chunk)
            seen.noise.add(answered, again, len(chunk))
        seen.counts.update(rows=len(chunk), answered=len(answered.answered))
        if seen.counts["rows"] == feed.total:
            for again in server.on_unused_connections(chunk, answered):
                seen.noise.add(answered, again, len(chunk))
        for places, answers in answered.parts:
            stated = take(chunk.expected, places) if chunk.expected else None
            seen.echo.add(answers, take(chunk.rows.columns, places), stated)
            seen.gaps.add(answers, answers if feed.expects_nulls else stated)
        for what, reasons in (("refused", answered.refused), ("skipped", answered.skipped)):
            seen.unanswered[what].add(chunk, reasons)
            if reasons:
                seen.examples.setdefault(what, reasons[min(reasons)])
        if server.stopped:
            break
        writer.add(
            chunk.rows, chunk.labels, answered, chunk.parameters, chunk.row_names, chunk.omits
        )
        progress(seen.counts["rows"], feed.total)
    return seen


def _twice(server: Served, chunk: Dataset) -> tuple[RowOutcomes, RowOutcomes]:
    """If the answers differ, overlapping requests may have been mixed up. That must be neither
    recorded nor taken for noise, so both passes are then made a request at a time."""
    asker, first = server.asker, server.answer(chunk)
    again = server.again(chunk, first)

    def is_repeatable() -> bool:
        return not differing(first, again, len(chunk), asker.client.target.tolerance).any()

    if not asker.has_overlapped:
        return first, again
    if is_repeatable():  # Both passes may still have been wrong in the same way.
        first = server.steadied(chunk, first)
        return first, server.again(chunk, first) if server.is_unsteady else again
    asker.window.close()
    asker.has_overlapped, first = False, server.answer(chunk)
    again = server.again(chunk, first)
    server.is_unsteady = is_repeatable()
    return first, again


def _judge(server: Served, seen: _Seen, out: Path, change: Reason | None) -> Judgement:
    counts = seen.counts
    if fault := server.asker.fault:
        return Judgement(Verdict.FAIL, why_it_failed(fault, server.side.name))
    left_out = counts["rows"] - counts["answered"]
    if (
        doubt := change
        or too_few_rows(counts["answered"], left_out)
        or seen.echo.doubt()
        or seen.gaps.doubt()
    ):
        return Judgement(Verdict.INCONCLUSIVE, doubt)
    saved = f"saved {counted(counts['answered'], 'answered row')} to {out}"
    return Judgement(Verdict.PASS, Reason("saved", saved))


def _nothing_written(server: Served, seen: _Seen, out: Path) -> HarnessError:
    why = Reason("no-answers", f"{server.side.name} answered no row")
    if server.stopped:
        why = server.stopped.within(f"{server.side.name} stopped answering")
    firsts = (reason.within(f"the first {what} row") for what, reason in seen.examples.items())
    call = server.asker.last_call  # If it has a success status, its reply was malformed.
    has_failed = server.first_failure or (call and call.response and call.response.ok)
    kind = ServerFailed if has_failed and not seen.counts["answered"] else HarnessError
    return kind(Reason.joined([why, Reason("not-written", f"{out} was not written"), *firsts]))


def _refuse_to_replace(out: Path, why: Reason | None) -> None:
    if why and out.is_file() and out.stat().st_size:
        raise HarnessError(why.within(f"{out} was left as it is"))


def _refuse_own_files(target: Target, out: Path) -> None:
    if out.exists() and not out.is_file():
        raise HarnessError(f"{out} is not a file; give --out a name such as answers.parquet")
    for own in filter(None, [target.file, *(spec.file for spec in target.data)]):
        if out.exists() and own.exists() and out.samefile(own):
            raise HarnessError(f"{target.name} reads {out}; give --out another name")


def _refuse_other_files(out: Path) -> None:
    """Only a recording is replaced. Anything else there is somebody's rows or settings."""
    if out.is_file() and out.stat().st_size and not _may_be_recording(out):
        raise HarnessError(f"{out} exists, and is not a recording; give --out another name")
    if is_delimited(out):
        raise HarnessError(f"a recording is Parquet; give --out {out.with_suffix('.parquet')}")


def _may_be_recording(path: Path) -> bool:
    try:
        return is_parquet(path) and read_header(ParquetTable(path)) is not None
    except DataError:  # a damaged one is worth recording again
        return path.suffix.lower() == ".parquet"
