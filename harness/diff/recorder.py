"""One run of `harness record`."""

import tempfile
from collections import Counter
from pathlib import Path

from harness._util.atomic import replacing
from harness._util.text import counted
from harness.clients import connect
from harness.data.formats import is_delimited, is_parquet
from harness.data.formats.parquet import ParquetTable
from harness.data.recording import RecordingHeader, RecordingWriter, read_header
from harness.diff.noise import Noise
from harness.diff.replicas import on_unused_connections
from harness.diff.run import Progress
from harness.diff.sides import Served, feed_of
from harness.errors import DataError, HarnessError, ServerFailed
from harness.results.base import Verdict
from harness.results.diff import RecordReport
from harness.target import Target


def record(
    target: Target,
    out: Path,
    *,
    data: str | None = None,
    endpoint: str | None = None,
    limit: int | None = None,
    stream: bool = False,
    progress: Progress = lambda done, total: None,
) -> RecordReport:
    """Save the target's rows with its answers. `out` is written whole or left as it was."""
    _refuse_own_files(target, out)
    _refuse_other_files(out)
    target = target.streamed() if stream else target
    feed = feed_of(target, data, limit)
    noise, counts, examples = Noise(target.tolerance), Counter[str](), dict[str, str]()
    with (
        replacing(out) as draft,
        tempfile.TemporaryDirectory(
            dir=out.parent, prefix=f".{out.name}.", suffix=".partial"
        ) as folder,
        connect(target, endpoint) as client,
    ):
        server = Served(client, feed, rowwise=target.rowwise)
        writer = RecordingWriter(Path(folder), feed.label)
        progress(0, feed.total)
        for chunk in feed.chunks(server):
            answered = server.answer(chunk)
            if not counts:
                noise.add(answered, server.answer(chunk), len(chunk))
            if counts["rows"] + len(chunk) == feed.total and answered.parts:
                for again in on_unused_connections(server, chunk):
                    noise.add(answered, again, len(chunk))
            for what, reasons in (("refused", answered.refused), ("skipped", answered.skipped)):
                counts[what] += len(reasons)
                if reasons:
                    examples.setdefault(what, reasons[min(reasons)])
            counts["answered"] += sum(len(places) for places, _ in answered.parts)
            counts["rows"] += len(chunk)
            if server.stopped:
                break
            writer.add(chunk.rows, chunk.labels, answered, chunk.parameters, chunk.row_names)
            progress(counts["rows"], feed.total)
        if server.stopped or not counts["answered"]:
            why = f"stopped answering ({server.stopped})" if server.stopped else "answered no row"
            first = "".join(f"; the first {what} row: {text}" for what, text in examples.items())
            kind = ServerFailed if server.first_failure and not counts["answered"] else HarnessError
            raise kind(f"{target.name} {why}, so {out} was not written{first}")
        header = RecordingHeader(
            source=server.side,
            data=feed.name,
            file=feed.file,
            renamed=feed.renamed,
            inputs=feed.inputs,
            rowwise=target.rowwise,
            tolerance=target.tolerance,
            noise=noise.spreads(),
        )
        writer.write(draft, header)
    notes = [f"{counted(counts[w], 'row')} {w}, the first with: {e}" for w, e in examples.items()]
    notes += [
        f"output {name!r} is not repeatable: asked twice, {spread.differing:,} of "
        f"{counted(spread.rows, 'row')} differ, by up to {spread.max_abs_error:.3g}"
        for name, spread in header.noise.items()
        if spread.differing
    ]
    return RecordReport(
        verdict=Verdict.PASS,
        reason=f"saved {counted(counts['answered'], 'answered row')} to {out}",
        source=server.side,
        file=str(out),
        rows=counts["rows"],
        answered=counts["answered"],
        notes=notes,
    )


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
