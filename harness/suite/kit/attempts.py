"""Valid requests whose answers are known, and how each attempt at one ends."""

import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, get_args

from harness.answers.worst import WrongRows
from harness.asking.choosing import batch_size
from harness.clients import Client, Request, status
from harness.clients.batching import one_batch
from harness.clients.retries import Retries, is_rate_limit
from harness.data import Dataset
from harness.errors import CallError, Refused, Unreachable
from harness.exchange import Exchange
from harness.reasons import Reason
from harness.results.conformance import Measure
from harness.suite.kit.context import SAMPLE_ROWS, Context
from harness.suite.kit.endings import Inconclusive, Violation

Ending = Literal["answered", "refused", "lost", "wrong"]
"""A request is refused if the server turned it or its connection away, and lost if it took the
request and sent no reply."""
_FEWEST_ANSWERED = 0.25
_CALLERS = 6
_ROWS_A_CALL = 2
"""On average."""


@dataclass(frozen=True)
class Attempt:
    ending: Ending
    problem: CallError | Violation | None
    exchange: Exchange | None

    @property
    def was_shed(self) -> bool:
        """Whether it got a status that means "not now", as a busy server may send."""
        return status.has_status(self.problem, status.BUSY) or is_rate_limit(self.problem)

    @property
    def wrong_rows(self) -> WrongRows | None:
        return self.problem.rows if isinstance(self.problem, Violation) else None

    def violation(self, what: str, rows: WrongRows | None = None) -> Violation:
        return Violation(
            Reason.of(self.problem).within(what),
            expected=getattr(self.problem, "expected", ""),
            received=getattr(self.problem, "received", ""),
            exchange=self.exchange,
            rows=rows or self.wrong_rows,
        )


@dataclass(frozen=True)
class ValidRequest:
    ctx: Context[Client]
    data: Dataset
    request: Request

    def attempt(self, client: Client, timeout: float | None = None) -> Attempt:
        """Send it, and hold the reply to the rows' answers when they were sent alone."""
        try:
            response = client.send(self.request, timeout)
        except CallError as error:
            is_refusal = isinstance(error, Unreachable | Refused)
            return Attempt("refused" if is_refusal else "lost", error, error.exchange)
        exchange = response.exchange
        try:
            answers = client.codec.read(response, len(self.data)).outputs
            if self.data.expected is not None:
                self.ctx.require_same(
                    self.data, answers, "differ from their answers alone", exchange
                )
        except (CallError, Violation) as error:
            ending: Ending = "refused" if isinstance(error, Refused) else "wrong"
            return Attempt(ending, error, exchange)
        return Attempt("answered", None, exchange)

    def attempt_patiently(self, client: Client, retries: Retries) -> Attempt:
        """The last attempt under the retry policy. A request that is shed is not sent again, since
        callers who wait their turn never meet."""
        attempts: list[Attempt] = []

        def send() -> None:
            attempts.append(made := self.attempt(client))
            if isinstance(made.problem, CallError) and not made.was_shed:
                raise made.problem

        with suppress(CallError):
            retries.run(send, is_valid=True)
        return attempts[-1]


class ValidRequests:
    """Requests made from a sample of the target's rows. Get them from `valid_requests`."""

    def __init__(self, ctx: Context[Client], name: str) -> None:
        self._ctx, self.client = ctx, ctx.client
        if ctx.target.deterministic:
            sample = ctx.sample(name)
            self._rows, self.encoding = sample.data, sample.encoding
        else:
            rows = ctx.rows(name)
            self._rows = replace(rows.data.sample(SAMPLE_ROWS, ctx.run.seed), expected=None)
            self.encoding = rows.encoding
        # They are encoded now, since encoding may ask the server for its metadata.
        self._small = [self.make(start, 1 + start % 3) for start in range(SAMPLE_ROWS)]

    def __getitem__(self, number: int) -> ValidRequest:
        """Neighbouring numbers differ in their rows and their size, so that a mix-up shows."""
        return self._small[number % len(self._small)]

    def make(self, start: int, rows: int) -> ValidRequest:
        data = one_batch(self._rows, min(rows, batch_size(self.client, self._rows)), start)
        return ValidRequest(self._ctx, data, self.client.prepare(data, self.encoding))


def valid_requests(ctx: Context[Client], name: str = "") -> ValidRequests:
    if ctx.target.deterministic:
        ctx.sample(name)  # each check that shares the requests must know whether they can tell
    return ctx.once((ValidRequests, name), lambda: ValidRequests(ctx, name))


def callers_within(timeout: float, seconds: float) -> int:
    """A slow model may take its callers in turn, and our queue must not outlast our deadline."""
    return max(2, min(_CALLERS, int(timeout / max(_ROWS_A_CALL * seconds, 1e-3))))


class Attempts:
    """Counts attempts by their ending, and keeps the first of each. Threads may share it."""

    def __init__(self) -> None:
        self.counts: Counter[Ending] = Counter()
        self.first: dict[Ending, Attempt] = {}
        self.shed = 0
        self.first_unanswered: Attempt | None = None
        """The first that was lost, or refused for another reason than load."""
        self.refusals: dict[status.Status, Attempt] = {}
        """The first refusal with each status."""
        self._wrong_rows, self._lock = WrongRows(), threading.Lock()

    def add(self, made: Attempt) -> Attempt:
        with self._lock:
            self.counts[made.ending] += 1
            self.first.setdefault(made.ending, made)
            self.shed += made.was_shed
            if made.wrong_rows:
                self._wrong_rows.add(made.wrong_rows)
            if isinstance(made.problem, Refused):
                self.refusals.setdefault(made.problem.status, made)
            if made.ending in ("refused", "lost") and not made.was_shed:
                self.first_unanswered = self.first_unanswered or made
        return made

    @property
    def sent(self) -> int:
        with self._lock:
            return self.counts.total()

    def figures(self) -> dict[str, Measure]:
        return {"sent": self.sent} | {ending: self.counts[ending] for ending in get_args(Ending)}

    def __str__(self) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in self.figures().items())

    def require_none_wrong(self, when: str) -> None:
        if wrong := self.first.get("wrong"):
            share = f"{self.counts['wrong']:,} of {self.sent:,}"
            what = f"{share} valid requests got a wrong answer {when}"
            raise wrong.violation(what, self._wrong_rows)

    def require_all_answered(self, when: str) -> None:
        """Every request got its right answer, except those that a busy server shed.

        If it shed nearly all, those that it answered may never have met, which proves nothing.
        """
        self.require_none_wrong(when)
        if self.first_unanswered:
            share = f"{self.sent - self.counts['answered'] - self.shed:,} of {self.sent:,}"
            raise self.first_unanswered.violation(f"{share} valid requests got no answer {when}")
        require_enough_answered(self.counts["answered"], self.sent, when)


def require_enough_answered(answered: int, sent: int, when: str) -> None:
    if answered <= sent * _FEWEST_ANSWERED:
        raise Inconclusive(
            Reason(
                "few-answers",
                f"only {answered:,} of {sent:,} requests were answered {when}, which leaves too "
                "few to compare",
                advice="let the server take or queue that many, or see why it turns them away",
            )
        )
