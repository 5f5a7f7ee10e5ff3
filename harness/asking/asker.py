"""Asks a server about many rows, and finds out which of them it refuses."""

from collections.abc import Sequence
from time import sleep

import numpy as np

from harness._util.text import sanitize
from harness.answers.compare import kind_of
from harness.clients import Client, batching, status
from harness.clients.quota import Backoff
from harness.data import Dataset
from harness.data.recording import RowOutcomes
from harness.errors import (
    CallError,
    CannotEncode,
    ConnectionLost,
    MalformedReply,
    Refused,
    TimedOut,
    Unreachable,
    WrongRowCount,
)
from harness.rows import Answers, Array, join, take

_PAUSES_S = (0.2, 1.0)
_NOT_ABOUT_THE_ROW = status.TRANSIENT | status.CREDENTIALS_REFUSED
_REFUSALS_BEFORE_DOUBT = 32
_REFUSALS_BEFORE_GIVING_UP = 1000


class _Stopped(Exception):
    pass


class _Retries:
    """The pauses between the attempts at one request."""

    def __init__(self) -> None:
        self._outage_pauses = iter(_PAUSES_S)
        self._backoff = Backoff()

    def pause_after(self, error: CallError) -> None:
        """Raises _Stopped once another attempt is of no use."""
        asked_s = error.retry_after_s if isinstance(error, Refused) else None
        if asked_s is not None or status.has_status(error, status.RATE_LIMITED):
            self._wait_for_quota(error, asked_s or 0.0)
        elif (pause_s := next(self._outage_pauses, None)) is not None:
            sleep(pause_s)
        elif status.has_status(error, status.CREDENTIALS_REFUSED):
            raise _Stopped(status.credentials_stopped_working(error))
        else:
            raise _Stopped(str(error))

    def _wait_for_quota(self, error: CallError, asked_s: float) -> None:
        if (pause_s := self._backoff.next_pause(asked_s)) is None:
            waited_s = self._backoff.waited_s
            how = f"asks for a pause of {asked_s:,.0f} s" if asked_s else "still refuses requests"
            after = f" after {waited_s:.0f} s of waiting" if waited_s else ""
            raise _Stopped(
                f"its rate limit {how}{after}; raise the quota, or lower `max_batch` if the "
                f"limit is on rows: {error}"
            )
        sleep(pause_s)


class Asker:
    """A refused request is halved until the rows at fault stand alone."""

    def __init__(self, client: Client, *, rowwise: bool) -> None:
        self.client = client
        self.spread = client.spread()
        self.answering: set[int] = set()
        """The connections that have answered so far."""
        self.requests: list[tuple[int, Array]] = []
        """The connection and the rows of each answered request of the latest `ask`."""
        self.stopped: str | None = None
        """Why the server is asked no more."""
        self.batch = 1
        self.refused_a_sound_batch = False
        self.wrong_row_count: str | None = None
        """The first success that did not hold one answer for each row."""
        self._rowwise = rowwise
        self._encodings = list(client.endpoint.encodings)
        self._good_row: Dataset | None = None
        self._refusals_in_a_row: list[int] = []
        self._refusals = 0

    def ask(self, data: Dataset) -> RowOutcomes:
        """If the server stops answering, the rest of the rows are in no part of the result."""
        answered, self.requests = RowOutcomes(), []
        if self.stopped:
            return answered
        try:
            self.batch = self.client.max_batch(data) if self._rowwise else 1
            for places in batching.split(data, self.batch):
                self._ask(data, places, answered)
            self._confirm_refusals()
        except (_Stopped, CallError) as error:
            self.stopped = sanitize(str(error), 300)
            if self._good_row is not None:  # its last refusals were the start of the outage
                for place in self._refusals_in_a_row:
                    del answered.refused[place]
        self._refusals_in_a_row = []
        answered.parts = _merged(answered.parts)
        return answered

    def _ask(self, data: Dataset, places: Array, answered: RowOutcomes) -> None:
        try:
            answered.parts.append((places, self._predict(data.take(places))))
        except CannotEncode as error:
            if error.positions is not None:
                answered.skipped |= dict.fromkeys(places[error.positions].tolist(), str(error))
                places = np.delete(places, error.positions)
            elif len(self._encodings) > 1:
                del self._encodings[0]
            else:
                raise
            if len(places):
                self._ask(data, places, answered)
        except (Refused, MalformedReply) as error:
            if isinstance(error, WrongRowCount):
                self.wrong_row_count = self.wrong_row_count or sanitize(str(error), 300)
            if len(places) == 1:
                self._refuse(int(places[0]), error, answered)
                return
            before = self._refusals
            for half in np.array_split(places, 2):
                self._ask(data, half, answered)
            self.refused_a_sound_batch |= self._refusals == before
        else:
            self.answering.add(self.spread.latest)
            self.requests.append((self.spread.latest, places))
            self._good_row, self._refusals_in_a_row = data.take(places[:1]), []

    def _refuse(self, place: int, error: CallError, answered: RowOutcomes) -> None:
        answered.refused[place] = sanitize(str(error), 300)
        self._refusals += 1
        self._refusals_in_a_row.append(place)
        if self._good_row is None and self._refusals >= _REFUSALS_BEFORE_GIVING_UP:
            raise _Stopped(f"it refused each of the first {self._refusals:,} rows")
        if len(self._refusals_in_a_row) >= _REFUSALS_BEFORE_DOUBT:
            self._confirm_refusals()

    def _confirm_refusals(self) -> None:
        """Refusals count against rows only while the server still answers a row that it did."""
        if self._refusals_in_a_row and self._good_row is not None:
            try:
                self._predict(self._good_row)
            except (Refused, MalformedReply):
                raise _Stopped("it now refuses a row that it answered before") from None
            self._refusals_in_a_row = []

    def _predict(self, batch: Dataset) -> Answers:
        retries = _Retries()
        while True:
            try:
                return self.client.predict(batch, self._encodings[0]).outputs
            except TimedOut as error:
                raise _Stopped(str(error)) from None
            except (Unreachable, ConnectionLost) as error:
                retries.pause_after(error)
            except Refused as error:
                if not status.has_status(error, _NOT_ABOUT_THE_ROW):
                    raise
                # The body is left out, because it may echo the rows.
                retries.pause_after(Refused(error.status, "", error.retry_after_s))


def _merged(parts: Sequence[tuple[Array, Answers]]) -> list[tuple[Array, Answers]]:
    """One part for all the replies that have the same form."""
    by_form: dict[object, list[tuple[Array, Answers]]] = {}
    for places, answers in parts:
        form = frozenset((n, a.shape[1:], kind_of(a)) for n, a in answers.items())
        by_form.setdefault(form, []).append((places, answers))
    merged = []
    for alike in by_form.values():
        places = np.concatenate([places for places, _ in alike])
        order = places.argsort()
        merged.append((places[order], take(join([answers for _, answers in alike]), order)))
    return merged
