"""The one way to ask a server about many rows, and to find out which of them it refuses."""

import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from harness._util.background import in_background
from harness._util.text import sanitize
from harness.answers.compare import compare
from harness.answers.outputs import kind_of
from harness.answers.uncompared import LeftOut
from harness.asking.window import Window
from harness.clients import Client, batching, status
from harness.clients.retries import Retries, is_rate_limit, may_pass
from harness.codecs.outputs import Prediction
from harness.data import Dataset
from harness.errors import CallError, CannotEncode, MalformedReply, Refused, TimedOut, WrongRowCount
from harness.exchange import Exchange
from harness.outcomes import RowOutcomes
from harness.reasons import Reason
from harness.rows import Answers, Array, by_row, join, missing, row_bytes, take

_ASKED_ALONE = 16
"""Requests, to tell a fault of concurrency from a wrong model."""
_REFUSALS_BEFORE_DOUBT = 32
_REFUSALS_BEFORE_GIVING_UP = 1000
_VERSION_TAG = re.compile(r"version|revision|digest|commit|run.?id|\bsha|_sha", re.IGNORECASE)
_MOST_VERSIONS = 4


@dataclass(frozen=True)
class Answered:
    """One request that brought answers."""

    places: Array
    """Those of its rows, among the rows that were asked."""
    prediction: Prediction

    @property
    def connection(self) -> int:
        """Its number, if the client spreads its requests over several."""
        return self.prediction.exchange.connection if self.prediction.exchange else 0


@dataclass(frozen=True)
class Unanswered:
    """A row that the server refuses, or that the encoding cannot represent."""

    place: int
    error: CallError | CannotEncode
    """A CallError has the `exchange` in which the row was refused alone."""

    @property
    def is_refused(self) -> bool:
        return isinstance(self.error, CallError)


class Asker:
    """Sends rows in batches, retries what may pass, and splits a refused request until the rows
    at fault stand alone.

    `replies` yields the outcome of each request with its evidence, and `ask` gathers them.
    """

    def __init__(
        self,
        client: Client,
        encoding: str | None = None,
        *,
        batch: int | None = None,
        concurrency: int = 1,
    ) -> None:
        """Without `encoding`, it takes the first that can carry the rows. Without `batch`, a
        request holds as many rows as the model takes and still answers one by one.

        With a `concurrency` above 1, up to so many requests are in flight, and the outcomes keep
        their order. Before blaming the model for an answer, then ask `changes_alone`.
        """
        self.client, self._most = client, batch
        self.retries = client.retries = client.retries or Retries()
        self.window = Window(concurrency)
        self.has_overlapped = False
        """Whether any request was in flight beside another."""
        self.batch = batch or 1
        """The size of the latest full request."""
        self.stopped: CallError | None = None
        """The failure after which `ask` gave up on the server. See `why_stopped`."""
        self.fault: CallError | None = None
        """A failure that no row explains, and that the split must not hide: a malformed success,
        or a second server error for rows that were then answered."""
        self.refused_batch: Refused | None = None
        """The refusal of a request for its size. Later requests are smaller."""
        self.connections: set[int] = set()
        """The connections that have answered so far."""
        self.requests: list[tuple[int, Array]] = []
        """The connection and the rows of each answered request of the latest `ask`."""
        self.left_out: list[LeftOut] = []
        """What the replies of the latest `ask` held beside the judged outputs."""
        self.last_call: Exchange | None = None
        """The latest call that brought answers, or showed a row to be refused."""
        self.versions: list[str] = []
        """The first few versions that the replies have named."""
        self.unsettled: set[int] = set()
        """If `replies` raised, the rows that may be the cause: those in flight, and the first that
        got a server error since the last answer."""
        self._splits = True
        self._encodings = [encoding] if encoding else list(client.endpoint.encodings)
        self._good_row: Dataset | None = None
        self._refusals = self._crashes = 0
        self._lock = threading.Lock()

    def ask(self, data: Dataset, places: Array | None = None) -> RowOutcomes:
        """The outcomes of all the rows, or of those at these places. If the server stops
        answering, `stopped` is set and the remaining rows are left out."""
        replies: list[Answered | Unanswered] = []
        try:
            replies.extend(() if self.stopped else self.replies(data, places))
        except CallError as error:
            self.stopped = error
        answered = [reply for reply in replies if isinstance(reply, Answered)]
        self.requests = [(each.connection, each.places) for each in answered]
        self.left_out = [
            LeftOut(each.places.tolist(), each.prediction.left_out)
            for each in answered
            if each.prediction.left_out
        ]
        return gathered(replies)

    def replies(self, data: Dataset, only: Array | None = None) -> Iterator[Answered | Unanswered]:
        """Raises the CallError of a failure that is not about the rows, once retries are spent.

        A refusal counts against its row only while the server still answers a row that it did
        before, so it is held back until that is known.
        """
        rowwise = self.client.target.rowwise
        self.batch = self._most or (self.client.max_batch(data) if rowwise else 1)
        held: list[Unanswered] = []
        self.unsettled = set()
        try:
            for reply in self._in_order(data, self._requests(data, only)):
                settled = [reply.place] if isinstance(reply, Unanswered) else reply.places.tolist()
                self.unsettled.difference_update(settled)
                if isinstance(reply, Unanswered) and reply.is_refused:
                    held.append(reply)
                    if len(held) >= _REFUSALS_BEFORE_DOUBT:
                        self._require_good_row(held[-1])
                        yield from _emptied(held)
                else:
                    yield from _emptied(held) if isinstance(reply, Answered) else ()
                    yield reply
            if held:
                self._require_good_row(held[-1])
        except CallError:
            crashed = [
                row.place
                for row in held
                if not isinstance(row.error, Refused) or status.blame(row.error) == "server error"
            ]
            self.unsettled.update(crashed[: self.batch])
            yield from held if self._good_row is None else ()
            raise
        yield from held

    @contextmanager
    def unsplit(self) -> Iterator[None]:
        """In this block, all the rows of a request that is refused twice count as refused.
        It leaves `batch` and `requests` as they were."""
        pass_so_far, self._splits = (self.batch, self.requests), False
        try:
            yield
        finally:
            (self.batch, self.requests), self._splits = pass_so_far, True

    def changes_alone(self, data: Dataset, outcomes: RowOutcomes, suspects: Array) -> bool:
        """Whether some of these rows get another answer when no other request is in flight. If
        so, the model may not be at fault, and requests no longer overlap."""
        if not self.has_overlapped or not len(suspects):
            return False
        window, self.window, latest = self.window, Window(1), (self.requests, self.left_out)
        again = self.ask(data, suspects[: _ASKED_ALONE * self.batch])
        pairs, tolerance = outcomes.beside(again, len(data)), self.client.target.tolerance
        self.requests, self.left_out = latest
        if all(compare(first, second, tolerance).same for _, first, second in pairs):
            self.window = window
            return False
        self.has_overlapped = False
        return True

    def _requests(self, data: Dataset, only: Array | None) -> Iterator[Array]:
        """The places of each request's rows. The batch may shrink between two of them."""
        for group in batching.groups(data):
            left = group if only is None else group[np.isin(group, only)]
            while len(left):
                places, left = left[: self.batch], left[self.batch :]
                self.unsettled.update(places.tolist())
                yield places

    def _in_order(
        self, data: Dataset, requests: Iterator[Array]
    ) -> Iterator[Answered | Unanswered]:
        """A request that fails is split only once no other is in flight."""
        ahead: deque[tuple[Array, Future[Prediction]]] = deque()
        while True:
            while (
                self.window.size > max(1, len(ahead))
                and (places := next(requests, None)) is not None
            ):
                self.has_overlapped = True
                ahead.append((places, in_background(partial(self._timed, data.take(places)))))
            if ahead:
                places, reply = ahead.popleft()
                attempt: Callable[[], Prediction] = reply.result
                if reply.exception():
                    wait([other for _, other in ahead])
                    self.window.back_off()
                if isinstance(reply.exception(), TimedOut):  # It may have queued behind our own.
                    self.window.close()
                    self.client.close()
                    attempt = partial(self._timed, data.take(places))
                yield from self._ask(data, places, attempt)
            elif (places := next(requests, None)) is not None:
                yield from self._ask(data, places, partial(self._timed, data.take(places)))
            else:
                return

    def _timed(self, rows: Dataset) -> Prediction:
        began, retried = time.monotonic(), self.retries.overcome.total()
        prediction = self._predict(rows)
        with self._lock:
            if self.retries.overcome.total() > retried:
                self.window.back_off()
            else:
                self.window.answered(time.monotonic() - began)
        return prediction

    def _ask(
        self, data: Dataset, places: Array, first: Callable[[], Prediction] | None = None
    ) -> Iterator[Answered | Unanswered]:
        """`first` is the first attempt at these rows. Without it, they were refused before."""
        was_refused = first is None
        try:
            prediction = first() if first else self._predict(data.take(places))
        except CannotEncode as error:
            if not self._splits:
                yield from (Unanswered(place, error) for place in places.tolist())
                return
            if error.positions is not None:
                yield from (Unanswered(place, error) for place in places[error.positions].tolist())
                places = np.delete(places, error.positions)
            elif len(self._encodings) > 1:
                del self._encodings[0]
            else:
                raise
            if len(places):
                yield from self._ask(
                    data, places, first and partial(self._timed, data.take(places))
                )
        except (Refused, MalformedReply) as error:
            if may_pass(error) and not self._is_about_the_rows(error):
                raise
            if was_refused and (len(places) == 1 or not self._splits):
                self._refusals, self.last_call = self._refusals + 1, error.exchange
                yield from (Unanswered(place, error) for place in places.tolist())
            elif not self._splits:
                yield from self._ask(data, places)
            else:
                yield from self._split(data, places, error, is_first=not was_refused)
        else:
            self._good_row, self.last_call = data.take(places[:1]), prediction.exchange
            if (version := version_of(prediction)) and version not in self.versions:
                self.versions = [*self.versions, version][:_MOST_VERSIONS]
            self.connections.add((answered := Answered(places, prediction)).connection)
            yield answered

    def _is_about_the_rows(self, error: CallError) -> bool:
        """A 404 may be for an unknown id in a row, if the server still answers other rows."""
        if not status.has_status(error, status.NOT_FOUND):
            return False
        if self._good_row is not None and not self.retries.rows_may_be_unknown:
            self._predict(self._good_row)
            self.retries.rows_may_be_unknown = True
        return True

    def _split(
        self, data: Dataset, places: Array, error: CallError, *, is_first: bool
    ) -> Iterator[Answered | Unanswered]:
        """Halve a refused request. A single row is sent a second time."""
        before, batch = self._refusals, self.batch
        for half in np.array_split(_odd_rows_last(data, places) if is_first else places, 2):
            if len(half):
                yield from self._ask(data, half)
        if self._refusals == before and self.batch == batch:
            self._explain(data.take(places), error)

    def _explain(self, rows: Dataset, error: CallError) -> None:
        """Each of these rows was answered, though the request that held them all was not."""
        if not isinstance(error, Refused):
            self.fault = self.fault or (None if may_pass(error) else error)
            return
        try:
            if len(rows) > 1:
                self._predict(rows)
        except (Refused, MalformedReply):
            self.refused_batch = self.refused_batch or error
            self._most = self.batch = (len(rows) + 1) // 2
            return
        self.retries.count(error)
        self._crashes += status.blame(error) == "server error"
        self.fault = self.fault or (error if self._crashes > 1 else None)

    def _require_good_row(self, latest: Unanswered) -> None:
        if self._good_row is not None:
            self._predict(self._good_row)
        elif self._refusals >= _REFUSALS_BEFORE_GIVING_UP:
            raise latest.error

    def _predict(self, rows: Dataset) -> Prediction:
        try:
            return self.client.predict(rows, self._encodings[0])
        except TimedOut as late:
            raise timed_out(late, len(rows)) from None


def timed_out(late: TimedOut, rows: int) -> TimedOut:
    """The same error, with advice if its request held several rows."""
    if rows > 1:
        advice = "if the model is that slow, raise `timeout` or lower `max_batch`"
        late.args = (late.reason.within(f"with {rows:,} rows in the request", advice=advice),)
    return late


def version_of(prediction: Prediction) -> str:
    """What a reply says about its model's version, or nothing."""
    tags = (f"{k}={v}" for k, v in sorted(prediction.tags.items()) if _VERSION_TAG.search(k))
    return sanitize(" ".join(filter(None, (str(prediction.model_version or ""), *tags))), 200)


def gathered(replies: Iterable[Answered | Unanswered]) -> RowOutcomes:
    """The outcomes without their evidence, with one part for all the replies of one form."""
    outcomes = RowOutcomes()
    by_form: dict[object, list[tuple[Array, Answers]]] = {}
    for reply in replies:
        if isinstance(reply, Unanswered):
            reasons = outcomes.refused if reply.is_refused else outcomes.skipped
            reasons[reply.place] = reply.error.reason
        else:
            answers = reply.prediction.outputs
            form = frozenset((n, a.shape[1:], kind_of(a)) for n, a in answers.items())
            by_form.setdefault(form, []).append((reply.places, answers))
    for alike in by_form.values():
        places = np.concatenate([places for places, _ in alike])
        order = places.argsort()
        outcomes.parts.append((places[order], take(join([answers for _, answers in alike]), order)))
    return outcomes


def why_it_failed(fault: CallError, server: str = "the server") -> Reason:
    """The reason for an `Asker.fault`."""
    what = "gave a malformed reply"
    if isinstance(fault, Refused):
        what = "failed several valid requests whose rows it then answered"
    elif isinstance(fault, WrongRowCount):
        what = "gave the wrong number of answers"
    return fault.reason.within(f"{server} {what}", code="failed-request")


def why_stopped(error: CallError) -> Reason:
    """The reason for an `Asker.stopped`, with advice where the cause is on our side."""
    if is_rate_limit(error):
        return error.reason.within(
            "its rate limit still refuses requests after the longest wait",
            code="rate-limit",
            advice="raise the quota, or lower `max_batch` if the limit is on rows",
        )
    if status.has_status(error, status.CREDENTIALS_REFUSED):
        return Reason.of(status.credentials_stopped_working(error))
    return error.reason


def _odd_rows_last(data: Dataset, places: Array) -> Array:
    """Refused rows tend to have a gap or to be large. Together, they take fewer calls to find."""
    columns = take(data.rows.columns, places)
    gaps = np.sum([by_row(missing(column)) for column in columns.values()], axis=0)
    return places[np.lexsort((row_bytes(columns), gaps))]


def _emptied(held: list[Unanswered]) -> list[Unanswered]:
    taken, held[:] = held[:], []
    return taken
