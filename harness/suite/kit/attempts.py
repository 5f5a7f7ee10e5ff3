"""Valid requests whose answers are known, and how each attempt at one ends."""

import threading
from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from harness.clients import Client, Request
from harness.clients.transport import exchange
from harness.data import Dataset
from harness.errors import CallError, Refused, Unreachable
from harness.results.conformance import Measure
from harness.suite.check import Inconclusive, Violation
from harness.suite.kit.answers import SAMPLE_ROWS, batch_limit, encodable, require_same, sample
from harness.suite.kit.session import Bench

Ending = Literal["answered", "refused", "lost", "wrong"]

_BACKPRESSURE = (429, 503, "RESOURCE_EXHAUSTED", "UNAVAILABLE")


@dataclass(frozen=True)
class Question:
    data: Dataset
    request: Request


class Questions:
    """A few rows of the target, each held to the answer that it got when sent alone."""

    def __init__(self, bench: Bench, client: Client) -> None:
        self.client = client
        self.are_comparable = client.target.deterministic and client.target.rowwise
        if self.are_comparable:
            alone = sample(bench, client, "")
            if not alone.repeatable:
                raise Inconclusive(
                    "a row gets another answer each time; if the model is random, "
                    "set deterministic = false"
                )
            self._rows, self.encoding = alone.data, alone.encoding
        else:
            fit = encodable(bench, client, "")
            self._rows = replace(fit.data.sample(SAMPLE_ROWS, bench.seed), expected=None)
            self.encoding = fit.encoding
        self.most_rows = batch_limit(client, self._rows)
        # Encoded now, since encoding may ask the server for its metadata.
        self._small = [self.make(start, 1 + start % 3) for start in range(SAMPLE_ROWS)]

    def __getitem__(self, number: int) -> Question:
        """Neighbouring numbers differ in rows and in size, so a mix-up shows."""
        return self._small[number % len(self._small)]

    def make(self, start: int, rows: int) -> Question:
        data = self._rows.take((start + np.arange(min(rows, self.most_rows))) % len(self._rows))
        return Question(data, self.client.prepare(data, self.encoding))


def questions_for(bench: Bench, client: Client) -> Questions:
    return bench.kept((Questions, client), lambda: Questions(bench, client))


@dataclass(frozen=True)
class Attempt:
    ending: Ending
    problem: CallError | Violation | None
    call: exchange.Exchange | None

    @property
    def was_shed(self) -> bool:
        """Turned away with a status that means "not now", as a busy server may."""
        return isinstance(self.problem, Refused) and self.problem.status in _BACKPRESSURE

    def violation(self, what: str) -> Violation:
        return Violation(
            f"{what}: {self.problem}",
            expected=getattr(self.problem, "expected", ""),
            received=getattr(self.problem, "received", ""),
            exchange=self.call,
        )


def attempt(client: Client, question: Question, timeout: float | None = None) -> Attempt:
    def ended(ending: Ending, problem: CallError | Violation | None = None) -> Attempt:
        return Attempt(ending, problem, exchange.latest())

    try:
        response = client.send(question.request, timeout)
    except CallError as error:
        return ended("refused" if isinstance(error, Unreachable) else "lost", error)
    try:
        answers = client.read(response, len(question.data)).outputs
        if question.data.expected is not None:
            require_same(client, question.data, answers, "differ from their answers alone")
    except Refused as error:
        return ended("refused", error)
    except (CallError, Violation) as error:
        return ended("wrong", error)
    return ended("answered")


class Tally:
    """Accounts for every attempt, and keeps the first of each ending."""

    def __init__(self) -> None:
        self.counts: Counter[Ending] = Counter()
        self.first: dict[Ending, Attempt] = {}
        self.shed = 0
        self.first_unanswered: Attempt | None = None
        """The first that was lost, or refused for another reason than load."""
        self._lock = threading.Lock()

    def add(self, made: Attempt) -> Attempt:
        with self._lock:
            self.counts[made.ending] += 1
            self.first.setdefault(made.ending, made)
            self.shed += made.was_shed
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
            raise wrong.violation(f"{share} valid requests got a wrong answer {when}")

    def require_all_answered(self, when: str) -> None:
        """But for those that were shed."""
        self.require_none_wrong(when)
        if self.first_unanswered:
            share = f"{self.sent - self.counts['answered'] - self.shed:,} of {self.sent:,}"
            raise self.first_unanswered.violation(f"{share} valid requests got no answer {when}")
        if not self.counts["answered"]:
            raise Inconclusive(f"all {self.sent:,} requests were turned away {when}")
