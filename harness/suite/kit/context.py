"""What a check is handed: one endpoint of one target, with its client, rows and answers."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar, cast

import numpy as np

from harness._util.text import numbered
from harness.answers.compare import Comparison
from harness.asking.advice import small_error_advice
from harness.asking.choosing import (
    Sample,
    TellingCount,
    choose_rows,
    telling_rows,
    why_rows_cannot_tell,
)
from harness.clients import Client, Encodable
from harness.clients.batching import largest_group
from harness.clients.transport.exchange import Exchange
from harness.data import Dataset
from harness.errors import CannotEncode
from harness.reasons import Reason
from harness.results.conformance import Level, Measure
from harness.rows import Answers
from harness.suite.kit.all_answers import AllAnswers, Tally
from harness.suite.kit.endings import Inconclusive, Unsupported, Violation
from harness.suite.kit.run import Journal, Run
from harness.target import Endpoint, Target

ClientType = TypeVar("ClientType", bound=Client, covariant=True)
T = TypeVar("T")

SAMPLE_ROWS = 24


@dataclass(frozen=True)
class Need:
    """What a check can need from a target. The usual ones are in `needs`."""

    name: str
    """How `harness checks` lists it."""
    holds: Callable[["Context[Any]"], object]
    otherwise: str = ""
    """The result's message where it does not hold. "needs NAME", if left out."""


DATA = Need("rows", lambda ctx: ctx.target.data, "the target has no [[data]]")
DETERMINISTIC = Need(
    "`deterministic`", lambda ctx: ctx.target.deterministic, "the target says deterministic = false"
)
BOTH_TRANSPORTS = Need("a REST and a gRPC endpoint", lambda ctx: ctx.sibling_endpoint())


@dataclass
class Notes:
    """What a check wants kept in its result, whatever the outcome."""

    message: str = ""
    measured: dict[str, Measure] = field(default_factory=dict)
    level: Level | None = None
    doubt: str = ""
    """Why the rows could not have shown the fault. It turns a pass into `inconclusive`."""


@dataclass(frozen=True)
class Context(Generic[ClientType]):
    """The `ctx` fixture. Annotate it with the protocol's client, as in `Context[V2Client]`.

    A method's `name` is that of a `[[data]]`, and the first one is used without it.
    """

    run: Run
    target: Target
    """The target, or the probe model that the check asked for."""
    endpoint: Endpoint
    case: str = ""
    notes: Notes = field(default_factory=Notes)
    journal: Journal = field(default_factory=Journal)

    @property
    def client(self) -> ClientType:
        """A client whose address and credentials have been tried."""
        return cast(ClientType, self.run.client(self.target, self.endpoint, self.journal))

    def note(self, message: str = "", /, **measured: Measure) -> None:
        """Keep an observation or figures in the result."""
        self.notes.message = message or self.notes.message
        self.notes.measured |= measured

    def set_level(self, level: Level) -> None:
        """Judge this case at another level than the check's own."""
        self.notes.level = level

    def require(self, *wanted: Need) -> None:
        """As `needs=`, for what only some cases of a check need."""
        for need in wanted:
            if not need.holds(self):
                raise Unsupported(Reason("needs", need.otherwise or f"needs {need.name}"))

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` returns, made once in a run for this endpoint."""
        return self.run.once((key, self.client), make)

    def on(self, endpoint: Endpoint) -> "Context[ClientType]":
        """The same check on another endpoint of the target."""
        return replace(self, endpoint=endpoint)

    def sibling_endpoint(self) -> Endpoint | None:
        """The gRPC endpoint that goes with a REST one, or the reverse."""
        ours = self.endpoint
        alike = (e for e in self.target.endpoints if e.family == ours.family)
        return next((e for e in alike if e.is_grpc != ours.is_grpc), None)

    def other_transport(self) -> "Context[ClientType]":
        self.require(BOTH_TRANSPORTS)
        return self.on(cast(Endpoint, self.sibling_endpoint()))

    def data(self, name: str = "") -> Dataset:
        """The rows of the file or, if it is large, a sample that includes its rare answers."""
        self.require(DATA)
        return self.run.data(self.target, name)

    def rows(self, name: str = "", encoding: str | None = None) -> Encodable:
        """The rows that `encoding` can represent, or the first encoding that can represent any."""
        data = self.data(name)

        def try_rows() -> Encodable:
            if encoding is None:  # Trying every row is slow, so the first encoding's is shared.
                with suppress(CannotEncode):
                    return self.rows(name, self.endpoint.encodings[0])
            return self.client.codec.encodable(data, encoding)

        return self.once(("rows", data.name, encoding), try_rows)

    def all_answers(self, name: str = "", encoding: str | None = None) -> AllAnswers:
        """The answer to every row of the file that can be sent."""
        rows, client = self.rows(name, encoding), self.client

        def ask_all() -> AllAnswers:
            is_whole = len(self.data(name)) == len(self.run.file(self.target, name))
            chunks = None if is_whole else self.run.chunks(self.target, name)
            return AllAnswers(client, rows, chunks, self.run.scratch_file(), self.journal)

        return self.once(("all answers", rows.data.name, rows.encoding), ask_all)

    def sample(
        self,
        name: str = "",
        encoding: str | None = None,
        *,
        repeatable: bool = True,
        stackable: bool = False,
    ) -> Sample:
        """A few rows whose answers differ, each with its answer when sent alone as `data.expected`.

        The check is inconclusive if those answers vary, unless `repeatable` is False. If they are
        all alike, it can still fail, but cannot pass. With `stackable`, they can share a request
        if any two rows can.
        """
        self.require(DETERMINISTIC)
        rows = self.rows(name, encoding)
        data = rows.data
        if stackable and len(group := largest_group(data)) > 1:
            data = group
        sample = self.once(
            ("sample", data.name, rows.encoding, len(data)),
            lambda: choose_rows(self.client, data, SAMPLE_ROWS, self.run.seed, rows.encoding),
        )
        if sample.is_blank:
            raise Inconclusive("every answer is null or NaN, so there is nothing to compare")
        if repeatable and not sample.repeatable:
            raise Inconclusive(
                "a row gets another answer each time (see consistency.repeat); "
                "if the model is random, set deterministic = false"
            )
        self.rely_on(TellingCount(len(sample.data) + sample.searched, sample.telling))
        return sample

    def telling_first(self, name: str = "", encoding: str | None = None) -> Dataset:
        """Rows for a check that sends only one or two: first one whose answer is not the usual one.

        A misread row tends to get the usual answer. Any rows will do for a random model.
        """
        if not self.target.deterministic:
            return self.rows(name, encoding).data
        data = self.sample(name, encoding).data
        first = telling_rows(data.expected, self.target.tolerance)[:1]
        return data.take(np.r_[first, np.delete(np.arange(len(data)), first)])

    def rely_on(self, rows: Dataset | TellingCount) -> None:
        """Say that a pass rests on these rows, and so needs their expected answers to differ."""
        if isinstance(rows, Dataset):
            rows = TellingCount(len(rows), len(telling_rows(rows.expected, self.target.tolerance)))
        self.note(telling_rows=rows.telling)
        if not (rows.telling or self.notes.doubt):
            self.notes.doubt = why_rows_cannot_tell(rows.rows)

    def quote(self, exchange: Exchange | None) -> None:
        """Have the result quote this call, or none, in place of the check's latest."""
        self.journal.add(exchange)

    def for_reference(self, ask: Callable[[], T]) -> T:
        """What `ask` returns. Its calls only fetch something to compare with, so they are not
        quoted in the result unless they fail."""
        with self.journal.aside():
            return ask()

    def require_same(
        self,
        data: Dataset,
        received: Answers,
        what: str,
        exchange: Exchange | None = None,
        *,
        is_sample: bool = True,
    ) -> Comparison:
        """Raise a Violation, "N of M rows WHAT", unless the answers are `data.expected`.

        `max_differing` holds exactly for a whole file, and leaves room for chance in a sample.
        """
        tally = Tally(self.target.tolerance)
        tally.add(data, received)
        comparison = self.require_all_same(tally, what, exchange, is_sample=is_sample)
        if not comparison.same:
            telling = telling_rows(data.expected, self.target.tolerance)
            if 2 * comparison.differs[telling].sum() > len(telling):
                raise Inconclusive(
                    f"most of the rows that could show a fault {what}; `max_differing` allows so "
                    "few, so add rows with varied answers or lower the share"
                )
        return comparison

    def require_all_same(
        self, tally: Tally, what: str, exchange: Exchange | None = None, *, is_sample: bool = True
    ) -> Comparison:
        """As `require_same`, for rows that were compared a few at a time."""
        comparison = tally.comparison
        if comparison.same:
            return comparison
        seen = f"{comparison.differs.sum():,} of {len(comparison.differs):,} rows {what}"
        if comparison.is_acceptable(is_sample=is_sample):
            if comparison.differs.mean() > 0.5 and not comparison.is_acceptable():
                raise Inconclusive(f"{seen}, which is too few rows to judge by `max_differing`")
            self.note(f"{seen}, which `max_differing` allows")
            return comparison
        worst, how = tally.wrong.worst[0], comparison.how
        expected, received, inputs = worst.texts
        row = f"row {numbered(worst.row, worst.name)} of {tally.name}"
        exchange, (place, rows) = exchange or self.journal.last(), tally.worst_place
        if exchange and exchange.request.row_count == rows > 1:
            exchange.wrong_row = place
        raise Violation(
            seen
            + (f" ({how})" if how else "")
            + ("" if "[tolerance]" in what else small_error_advice(tally.extremes, comparison)),
            expected=f"{expected} for {row}: {inputs}",
            received=received,
            rows=tally.wrong,
            exchange=exchange,
        )
