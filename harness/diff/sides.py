"""The kinds of side, a server, a recording and a log, and the rows that each can supply."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from harness._util.background import in_background
from harness.answers.arrays import compare_output
from harness.answers.uncompared import not_compared
from harness.asking import replicas
from harness.asking.advice import spelling_advice
from harness.asking.asker import Asker, why_stopped
from harness.asking.preflight import first_row, make_contact
from harness.clients import Client
from harness.codecs import envelope, fields
from harness.codecs.outputs import Prediction, select
from harness.data import DataFile, Dataset
from harness.data.dataset import rows_per_chunk
from harness.data.formats import format_of, is_parquet
from harness.data.formats.log.records import files_of, is_log
from harness.data.formats.parquet import ParquetTable
from harness.data.recording import RecordingHeader, from_records, read_header
from harness.diff.declarations import declared_by
from harness.errors import CallError, CannotEncode, DataError, HarnessError, MalformedReply
from harness.outcomes import RowOutcomes
from harness.reasons import Reason
from harness.replies import dataframe_json
from harness.results.diff import Side
from harness.rows import Answers, Array, Rows, cells, find_name, row_bytes
from harness.target import Target
from harness.target.data import Data, Input
from harness.target.model import Closeness

_EXACTLY = Closeness(rtol=0, atol=0)
_ASKED_AGAIN = 16


@dataclass
class Feed:
    """The rows of a run, under the first side's names."""

    name: str
    file: str
    renamed: dict[str, str]
    """From an input's name to its name in the file."""
    label: str | None
    total: int
    chunk_size: int
    """The most rows in a chunk. It shrinks when answers turn out to be large."""
    all_chunks: Iterator[Dataset]
    inputs: tuple[Input, ...]
    """The V2 tensors that the file itself describes."""
    is_sample: bool
    """Whether `--limit` leaves some of the file's rows out."""
    expects_nulls: bool = False
    """Whether these are a recording's rows, whose file expected the nulls among their answers."""
    notes: tuple[Reason, ...] = ()
    """The file's own notes, until a side has passed them on."""

    def chunks(self, *sides: "Served | Recording") -> Iterator[Dataset]:
        """The servers among `sides` are greeted first, which shows how large their answers are."""
        left = self.total
        for read in self.all_chunks:
            for side in sides if left == self.total else ():
                if isinstance(side, Served):
                    side.greet(read.take(slice(left)))
            start = 0
            while start < len(read):
                chunk = read.take(slice(start, start + min(self.chunk_size, left)))
                yield chunk
                start, left = start + len(chunk), left - len(chunk)
                if not left:
                    return

    def make_room_for(self, answers: Answers) -> None:
        if answers:
            self.chunk_size = min(self.chunk_size, rows_per_chunk(int(row_bytes(answers).max())))


def feed_of(target: Target, data: str | None, limit: int | None) -> Feed:
    return _feed_from(DataFile(target.data_named(data)), limit)


def is_file_side(word: str) -> bool:
    """Whether OLD or NEW names a recording or a log, and not a target."""
    spec = Data(file=(path := Path(word)))
    return is_log(spec) if path.is_dir() else is_parquet(path) or bool(files_of(spec))


def sides_of(old: Target | Path, new: Target | Path) -> "tuple[Target | Recording, ...]":
    """A path is a recording, or as OLD a log, which is read with NEW's keys for that file."""
    if isinstance(old, Path) and isinstance(new, Path) and old.resolve() == new.resolve():
        raise HarnessError(Reason("one-side", "OLD and NEW are the same recording"))
    second = new if isinstance(new, Target) else Recording(new)
    if isinstance(old, Target):
        return old, second
    spec = Data(file=old)
    if isinstance(second, Target) and old.exists():
        spec = second.data_named(str(old.absolute()))
        if spec.borrowed or not second.data:
            spec = spec.model_copy(update={"expected": None, "name": old.name})
    if not old.exists() or format_of(spec) != "log":
        return Recording(old), second
    log = Log(DataFile(spec))
    return log, log.asking(second) if isinstance(second, Target) else second


def _feed_from(file: DataFile, limit: int | None) -> Feed:
    if file.recording:  # all its rows, since those that were refused may be answered now
        return replace(Recording(file.spec.file).feed(limit), name=file.spec.name)
    renamed = {theirs: ours for theirs, ours in file.roles.inputs.items() if theirs != ours}
    size, total = file.chunk_size(), min(len(file), limit or len(file))
    spec, inputs = file.spec, file.inputs if "inputs" in file.table.keys else ()
    return Feed(
        spec.name,
        spec.file.name,
        renamed,
        file.roles.label,
        total,
        size,
        file.chunks(size),
        inputs,
        total < len(file),
        notes=file.notes,
    )


class Served:
    """A side whose answers come from a running server."""

    def __init__(self, client: Client, feed: Feed, *, rowwise: bool, concurrency: int = 1) -> None:
        target = client.target
        self.side = Side(name=target.name, protocol=client.endpoint.protocol, server=target.server)
        self.side.declared, self.side.streamed = declared_by(target), client.streams
        client.spread(replicas.CONNECTIONS)
        # Among random answers, a mix-up of overlapping requests could not be seen.
        most = concurrency if target.deterministic else 1
        self.asker = Asker(client, batch=None if rowwise else 1, concurrency=most)
        self.may_overlap = concurrency > 1
        self.is_unsteady = False
        """Whether an answer changed once its request no longer overlapped others."""
        self.spelling_advice = ""
        self.first_failure: CallError | None = None
        self._feed = feed
        namesakes = [spec for spec in target.data if spec.name == feed.name]
        same_file = [spec for spec in target.data if spec.file.name == feed.file]
        self._spec = next(iter(namesakes or same_file or target.data), None)

    @property
    def stopped(self) -> Reason | None:
        return why_stopped(self.asker.stopped) if self.asker.stopped else None

    def call_for(self, data: Dataset) -> object:
        """All that decides which model answers these rows, and what it is asked."""
        client = self.asker.client
        with self._naming_the_target():
            row = first_row(client, self._in_own_terms(data))
            request = client.prepare(row.data, row.encoding)
        address = client.address
        host = "127.0.0.1" if address.host == "localhost" else address.host
        access = client.endpoint.model_dump(
            include={"authority", "auth", "headers", "proxy", "tls"}
        )
        return host, address.port, access, request

    def notes(self, name: str) -> Iterator[Reason]:
        yield from self._feed.notes
        self._feed.notes = ()
        if retried := self.asker.retries.note():
            yield retried.within(name)
        if self.is_unsteady:
            sentence = (
                f"{name} gave other answers when no other request was in flight, so the fault "
                "may be one of concurrency"
            )
            yield Reason("concurrency", sentence, advice="--concurrency 1 judges the model alone")
        if self.asker.refused_batch:
            sentence = f"{name} refused a batch but took its rows in halves"
            yield Reason("batch-limit", sentence, advice="lower its `max_batch`")

    def greet(self, data: Dataset) -> None:
        client = self.asker.client
        with self._naming_the_target():
            own = self._in_own_terms(data)
            self.first_failure = make_contact(client, own).server_fault
            with suppress(CannotEncode, CallError):  # the run itself reports these
                fit = client.codec.encodable(own)
                self.spelling_advice = spelling_advice(client, fit.data, fit.encoding)
                self._feed.make_room_for(client.predict(fit.data.take([0]), fit.encoding).outputs)

    def again(self, data: Dataset, first: RowOutcomes) -> RowOutcomes:
        """A second answer to each row that got a first."""
        return self.answer(data, first.answered)

    def changes_alone(self, data: Dataset, first: RowOutcomes, suspects: Array) -> bool:
        with self._naming_the_target():
            changes = self.asker.changes_alone(self._in_own_terms(data), first, suspects)
        self.is_unsteady |= changes
        return changes

    def steadied(
        self, data: Dataset, first: RowOutcomes, suspects: Array | None = None
    ) -> RowOutcomes:
        """`first`, unless the suspects, or else a few rows, get other answers alone. Then all the
        rows are asked again, a request at a time."""
        if suspects is None:
            suspects = first.answered[:: max(len(data) // _ASKED_AGAIN, 1)][::-1]
        return self.answer(data) if self.changes_alone(data, first, suspects) else first

    def on_unused_connections(self, data: Dataset, first: RowOutcomes) -> Iterator[RowOutcomes]:
        with self._naming_the_target():
            yield from replicas.on_unused_connections(self.asker, self._in_own_terms(data), first)
        self.side.connections = len(self.asker.connections)

    def answer(self, data: Dataset, places: Array | None = None) -> RowOutcomes:
        with self._naming_the_target():
            answered = self.asker.ask(self._in_own_terms(data), places)
        self.side.connections = len(self.asker.connections)
        for _, answers in answered.parts:
            self._feed.make_room_for(answers)
        return answered

    @contextmanager
    def _naming_the_target(self) -> Iterator[None]:
        try:
            yield
        except (HarnessError, CallError) as error:
            raise HarnessError(error.reason.within(self.asker.client.target.argument)) from error

    def _in_own_terms(self, data: Dataset) -> Dataset:
        """The rows as this side's own `[[data]]` would name them and lay them out."""
        if (spec := self._spec) is None:
            return replace(data, expected=None, labels=None, inputs=self._feed.inputs)
        sources = {}
        for name in data.rows.names:
            in_file = self._feed.renamed.get(name, name)
            if key := find_name(in_file, spec.rename):
                sources[spec.rename[key]] = name
            elif not find_name(in_file, [*spec.ignore, spec.row_name or ""]):
                sources[in_file if spec.file.name == self._feed.file else name] = name
        if spec.columns:
            sources = {name: sources[self._column(name, list(sources))] for name in spec.columns}
        columns, omits = (
            {own: arrays[name] for own, name in sources.items() if name in arrays}
            for arrays in (data.rows.columns, data.omits)
        )
        same_names = list(columns) == data.rows.names
        inputs = spec.inputs or (self._feed.inputs if same_names else ())
        return replace(
            data, rows=Rows(columns), expected=None, labels=None, inputs=inputs, omits=omits
        )

    def _column(self, wanted: str, names: list[str]) -> str:
        if (name := find_name(wanted, names)) is None:
            raise DataError(
                f"`columns` names {wanted!r}, but the rows have "
                f"{', '.join(names[:30])}; map a column with `rename`"
            )
        return name


def answer_both(
    old: "Served | Recording", new: "Served | Recording", data: Dataset
) -> tuple[RowOutcomes, RowOutcomes]:
    """Two servers work at once. Two models of one server take turns, to keep its load low."""
    if isinstance(old, Served) and isinstance(new, Served) and old.may_overlap:
        one, other = old.asker.client, new.asker.client
        # One process may serve two protocols, on two ports.
        is_one_server = one.address.host_and_port == other.address.host_and_port or any(
            endpoint.url == one.endpoint.url for endpoint in other.target.endpoints
        )
        if not is_one_server:
            before = in_background(partial(old.answer, data))
            after = new.answer(data)
            return before.result(), after
    return old.answer(data), new.answer(data)


def notes_of(sides: Iterable[tuple[str, "Served | Recording"]]) -> Iterator[Reason]:
    """What there is to say about asking each named side."""
    served = {name: side for name, side in sides if isinstance(side, Served)}
    paths = {path: None for side in served.values() for path in side.asker.client.uncompared}
    if uncompared := not_compared(paths):
        yield uncompared
    for name, side in served.items():
        yield from side.notes(name)


class Recording:
    """A side whose answers come from a recording."""

    stopped: Reason | None = None
    _own_feed: Feed | None = None

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise DataError(f"there is no recording {path}")
        if not is_parquet(path):
            advice = (
                "a log can only be OLD, and `request` in NEW's [[data]] says where its bodies are"
            )
            sentence = f"{path} is not a recording, nor a log that can be used here"
            raise DataError(Reason("data", sentence, advice=advice))
        self._table = ParquetTable(path)
        if (header := read_header(self._table)) is None:
            raise DataError(
                f"{path} is a Parquet file, but not a recording; make one with `harness record`, "
                "or name the file under [[data]] in a target file"
            )
        self.header = header
        self.side = header.source.model_copy(update={"recording": path.name})

    def __len__(self) -> int:
        return self._table.count

    def feed(self, limit: int | None) -> Feed:
        header, size = self.header, self._chunk_size()
        total = min(len(self), limit or len(self))
        label = next((column.name for column in header.columns if column.role == "label"), None)
        chunks = self._rows(size)
        self._own_feed = Feed(
            header.data,
            header.file,
            header.renamed,
            label,
            total,
            size,
            chunks,
            header.inputs,
            total < len(self),
            header.expects_nulls,
        )
        return self._own_feed

    def _rows(self, size: int) -> Iterator[Dataset]:
        for number, records in enumerate(self._table.records(size)):
            self._last_read = iter(records)
            chunk = from_records(self.header, records)
            yield Dataset(
                self.header.data,
                Rows(chunk.inputs),
                labels=chunk.labels,
                positions=number * size + np.arange(len(records)),
                parameters=chunk.parameters,
                row_names=chunk.row_names,
                omits=chunk.omits,
            )

    def _chunk_size(self) -> int:
        return rows_per_chunk(max(self._table.largest_row, self.header.largest_row))

    def follow(self, feed: Feed) -> None:
        """Get ready to answer the feed's chunks, in their order."""
        if len(self) < feed.total:
            raise HarnessError(
                f"{self._table.path} has {len(self):,} rows, but {feed.file} has more; "
                f"give the recording as OLD, or give --limit {len(self)}"
            )
        self._feed = feed
        feed.chunk_size = min(feed.chunk_size, self._chunk_size())
        self._records = chain.from_iterable(self._table.records(feed.chunk_size))

    def answer(self, data: Dataset) -> RowOutcomes:
        if self._feed is self._own_feed:  # A second reader of the file would double the memory.
            return from_records(self.header, list(islice(self._last_read, len(data)))).answered
        chunk = from_records(self.header, list(islice(self._records, len(data))))
        recorded = {self.header.renamed.get(n, n): c for n, c in chunk.inputs.items()}
        for name, column in data.rows.columns.items():
            own = find_name(self._feed.renamed.get(name, name), recorded)
            if own is None:
                raise self._other_rows(f"it has no column {name!r}")
            if not (comparison := compare_output(recorded[own], column, _EXACTLY)).same:
                row = data.row_name(int(np.argmax(comparison.differs)))
                raise self._other_rows(f"{row} differs in column {name!r}")
        return chunk.answered

    def _other_rows(self, how: str) -> HarnessError:
        sentence = f"{self._table.path} was recorded from other rows"
        advice = "record it again from the same rows, or put it first and a server second"
        return HarnessError(Reason("other-rows", sentence, how, advice=advice))


class Log(Recording):
    """A side whose answers are the replies in a production log."""

    def __init__(self, file: DataFile) -> None:
        assert file.log
        spec, self._file, self._wanted = file.spec, file, dict[str, str]()
        if file.log.doubt:
            raise DataError(file.log.doubt.within(spec.file.name))
        if not file.roles.expected:
            raise DataError(Reason.joined(file.notes).within("nothing can be compared"))
        self.side = Side(name=spec.name, protocol="log", recording=spec.file.name)
        self.header = RecordingHeader(source=self.side, data=spec.name, file=spec.file.name)

    def __len__(self) -> int:
        return len(self._file)

    def feed(self, limit: int | None) -> Feed:
        # A null that production gave is the answer that callers rely on.
        return replace(_feed_from(self._file, limit), expects_nulls=True)

    def follow(self, feed: Feed) -> None:
        """Its rows are the feed, and bring their answers with them."""

    def asking(self, new: Target) -> Target:
        """Matches NEW's outputs to the logged fields, which may lie at another depth."""
        first = self._file.first(1)
        logged = _with_fields((first and first.expected) or {})
        own, place = list(self._file.roles.expected), f"{new.endpoint().reply_path}."
        wanted = new.outputs or {
            n: n for n in (p.removeprefix(place) for p in logged if p.startswith(place))
        }
        if not wanted and new.endpoint().traits.family == "json" and "." in "".join(own):
            wanted = {name: name for name in own}  # The rest of such an object is volatile.
        for ours, theirs in wanted.items():
            deeper = (path for path in logged if path.endswith(f".{theirs}"))
            self._wanted[ours] = find_name(ours, logged) or next(deeper, theirs)
        self._wanted = {n: path for n, path in self._wanted.items() if _has(logged, path)}
        used = self._wanted.values()
        if used and (others := [n for n in own if not any(p.startswith(n) for p in used)]):
            sentence = f"NEW's `outputs` leave out the logged {', '.join(others)}"
            self._file.notes += (Reason("log-fields", sentence + ", which were not compared"),)
        return new.model_copy(update={"outputs": wanted}) if used and not new.outputs else new

    def answer(self, data: Dataset) -> RowOutcomes:
        answers = data.expected or {}
        if self._wanted:
            answers = _with_fields(answers, self._wanted.values())
            answers = select(Prediction(answers, model_name=""), self._wanted, len(data))
        return RowOutcomes([(np.arange(len(data)), answers)])


def _with_fields(answers: Answers, paths: Iterable[str] = ()) -> Answers:
    """These outputs, and fields within them: those at `paths`, or else all of the first row's."""
    if not (objects := {name: cells(a) for name, a in answers.items() if a.dtype == object}):
        return answers
    rows = [dict(zip(objects, row, strict=True)) for row in zip(*objects.values(), strict=True)]
    inner = [path for path in paths or fields.leaves(rows[0]) if path not in answers]
    inner = [path for path in inner if "." in path]
    found = [{path: envelope.gather(row, f"{path}?") for path in inner} for row in rows]
    return answers | (dataframe_json(found, ()).outputs if inner else {})


def _has(answers: Answers, path: str) -> bool:
    with suppress(MalformedReply):
        return bool(select(Prediction(answers, model_name=""), {path: path}, 1))
    return False
