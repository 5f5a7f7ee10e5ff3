"""The one way to ask a server about many rows, and to find out which of them it refuses."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from harness.answers.compare import kind_of
from harness.clients import Client, batching, status
from harness.clients.retries import Retries, is_rate_limit, may_pass
from harness.codecs.outputs import Prediction
from harness.data import Dataset
from harness.errors import CallError, CannotEncode, MalformedReply, Refused, TimedOut, WrongRowCount
from harness.outcomes import RowOutcomes
from harness.reasons import Reason
from harness.rows import Answers, Array, by_row, join, missing, row_bytes, take

_REFUSALS_BEFORE_DOUBT = 32
_REFUSALS_BEFORE_GIVING_UP = 1000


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
        self, client: Client, encoding: str | None = None, *, batch: int | None = None
    ) -> None:
        """Without `encoding`, it takes the first that can carry the rows. Without `batch`, a
        request holds as many rows as the model takes and still answers one by one."""
        self.client, self._most = client, batch
        self.retries = client.retries = getattr(client, "retries", None) or Retries()
        self.batch = 1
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
        self._encodings = [encoding] if encoding else list(client.endpoint.encodings)
        self._good_row: Dataset | None = None
        self._refusals = self._crashes = 0

    def ask(self, data: Dataset, places: Array | None = None) -> RowOutcomes:
        """The outcomes of all the rows, or of those at these places. If the server stops
        answering, `stopped` is set and the remaining rows are left out."""
        replies: list[Answered | Unanswered] = []
        try:
            replies.extend(() if self.stopped else self.replies(data, places))
        except CallError as error:
            self.stopped = error
        self.requests = [(r.connection, r.places) for r in replies if isinstance(r, Answered)]
        return gathered(replies)

    def replies(self, data: Dataset, only: Array | None = None) -> Iterator[Answered | Unanswered]:
        """Raises the CallError of a failure that is not about the rows, once retries are spent.

        A refusal counts against its row only while the server still answers a row that it did
        before, so it is held back until that is known.
        """
        rowwise = self.client.target.rowwise
        self.batch = self._most or (self.client.max_batch(data) if rowwise else 1)
        held: list[Unanswered] = []
        try:
            for group in batching.groups(data):
                group, start = group if only is None else group[np.isin(group, only)], 0
                while start < len(group):
                    places, start = group[start : start + self.batch], start + self.batch
                    for reply in self._ask(data, places):
                        if isinstance(reply, Unanswered) and reply.is_refused:
                            held.append(reply)
                            if len(held) < _REFUSALS_BEFORE_DOUBT:
                                continue
                            self._require_good_row(held[-1])
                            yield from _emptied(held)
                        else:
                            yield from _emptied(held) if isinstance(reply, Answered) else ()
                            yield reply
            if held:
                self._require_good_row(held[-1])
        except CallError:
            yield from held if self._good_row is None else ()
            raise
        yield from held

    def _ask(
        self, data: Dataset, places: Array, *, was_refused: bool = False
    ) -> Iterator[Answered | Unanswered]:
        """`was_refused` says that these rows were part of a request that was refused."""
        try:
            prediction = self._predict(data.take(places))
        except CannotEncode as error:
            if error.positions is not None:
                yield from (Unanswered(place, error) for place in places[error.positions].tolist())
                places = np.delete(places, error.positions)
            elif len(self._encodings) > 1:
                del self._encodings[0]
            else:
                raise
            yield from self._ask(data, places, was_refused=was_refused) if len(places) else ()
        except (Refused, MalformedReply) as error:
            if may_pass(error) and not self._is_about_the_rows(error):
                raise
            if len(places) == 1 and was_refused:
                self._refusals += 1
                yield Unanswered(int(places[0]), error)
            else:
                yield from self._split(data, places, error, is_first=not was_refused)
        else:
            self._good_row = data.take(places[:1])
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
                yield from self._ask(data, half, was_refused=True)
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
            return self.retries.run(
                lambda: self.client.predict(rows, self._encodings[0]), is_valid=True
            )
        except TimedOut as late:
            if len(rows) > 1:
                advice = "if the model is that slow, raise `timeout` or lower `max_batch`"
                late.args = (
                    Reason(late.reason.code, f"{late} for {len(rows):,} rows", advice=advice),
                )
            raise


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
