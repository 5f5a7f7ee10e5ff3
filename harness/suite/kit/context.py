"""What a check is handed: one endpoint of one target, with its client, rows and answers."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, TypeVar, cast

import numpy as np

from harness._util.text import numbered
from harness.answers.compare import compare
from harness.answers.comparison import Comparison
from harness.answers.evidence import Evidence, one_answer, telling_rows, too_few_rows
from harness.answers.tally import Tally
from harness.asking.choosing import Sample, choose_rows
from harness.clients import Client, Encodable
from harness.clients.batching import largest_group
from harness.data import Dataset
from harness.errors import CannotEncode, TargetError
from harness.exchange import Exchange
from harness.reasons import NO_REASON, Reason
from harness.results.base import Verdict
from harness.results.conformance import Level, Measure
from harness.rows import Answers
from harness.suite.kit.all_answers import AllAnswers, pointing_at_worst, refused_rows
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
    doubt: Reason | None = None
    """Why the rows could not have shown the fault. It turns a pass into `inconclusive`."""
    refusals: Reason | None = None
    """The rows that the server refuses, and that the check went on without."""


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
        """The rows that `encoding` can represent, or the first encoding that can represent any.

        Rows that the server is known to refuse are left out, since accuracy.rows reports those.
        """
        rows = self._encodable(name, encoding)
        refused = self._refused(rows)
        if refused and (kept := ~np.isin(rows.data.positions, refused)).any():
            return replace(rows, data=rows.data.take(kept))
        return rows

    def _encodable(self, name: str, encoding: str | None) -> Encodable:
        data = self.data(name)

        def try_rows() -> Encodable:
            if encoding is None:  # Trying every row is slow, so the first encoding's is shared.
                with suppress(CannotEncode):
                    return self._encodable(name, self.endpoint.encodings[0])
            return self.client.codec.encodable(data, encoding)

        return self.once(("rows", data.name, encoding), try_rows)

    def _refused(self, rows: Encodable) -> list[int]:
        return self.once(("refused", rows.data.name, rows.encoding), list[int])

    def all_answers(self, name: str = "", encoding: str | None = None) -> AllAnswers:
        """The answer to every row of the file that can be sent, and that the server takes."""
        rows, client = self._encodable(name, encoding), self.client

        def ask_all() -> AllAnswers:
            is_whole = len(self.data(name)) == len(self.run.file(self.target, name))
            chunks = None if is_whole else self.run.chunks(self.target, name)
            with self.run.patience(client):
                spool = self.run.scratch_file()
                answered = AllAnswers(client, rows, chunks, spool, self.run.concurrency)
            self._refused(rows).extend(answered.refused)
            return answered

        answered = self.once(("all answers", rows.data.name, rows.encoding), ask_all)
        self._go_on_without(answered.refusals, len(answered), len(answered.refused))
        return answered

    def _go_on_without(self, refusals: Reason | None, answered: int, refused: int) -> None:
        self.notes.refusals = self.notes.refusals or refusals
        self.notes.doubt = self.notes.doubt or too_few_rows(answered, refused)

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

        def choose() -> tuple[Sample, Reason | None]:
            with self.run.patience(client := self.client):
                sample = choose_rows(client, data, SAMPLE_ROWS, self.run.seed, rows.encoding)
            if not sample.refused:
                return sample, None
            # The rows are asked in order, so any that a slow model had no time for come last.
            chosen = data.stratified(SAMPLE_ROWS, self.run.seed)
            lost = np.flatnonzero(~np.isin(chosen.positions, sample.data.positions))
            first = (chosen.take([place]) for place in lost[: sample.refused])
            return sample, refused_rows(sample.refused, first)

        key = (data.name, rows.encoding, len(data))
        sample, refusals = self.once(("sample", *key), choose)
        # Without `expected`, nothing says that a model which echoes its rows is meant to.
        weigh = partial(sample.evidence, self.target.tolerance, is_own=data.expected is None)
        evidence = self.once(("evidence", *key), weigh)
        if (doubt := evidence.doubt()) and doubt.code == "blank-answers":
            raise Inconclusive(doubt)
        if repeatable and not sample.repeatable:
            sentence = "a row gets another answer each time (see consistency.repeat)"
            advice = "if the model is random, set deterministic = false"
            raise Inconclusive(Reason("unrepeatable", sentence, advice=advice))
        self._go_on_without(refusals, len(sample.data), sample.refused)
        self.rely_on(evidence)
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

    def rely_on(self, rows: Dataset | Evidence) -> None:
        """Say that a pass rests on these rows, and so needs their expected answers to differ."""
        if isinstance(rows, Dataset):
            if not rows.expected:
                self.note(telling_rows=0)
                self.notes.doubt = self.notes.doubt or one_answer(len(rows))
                return
            rows = Evidence.of(rows.expected, self.target.tolerance)
        self.note(telling_rows=rows.telling)
        self.notes.doubt = self.notes.doubt or rows.doubt()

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
        assert data.expected is not None
        found = compare(data.expected, received, self.target.tolerance)
        # Only all the rows together show whether a new last id is a tie or a fault.
        if not found.same or any(pairing.ties for _, pairing in found.pairings):
            tally = Tally(self.target.tolerance, self.target.accuracy, is_sample=is_sample)
            tally.add(data, received)
            exchange = pointing_at_worst(exchange or self.journal.last(), found)
            self.require_right(tally, what, data.name, exchange)
        return found

    def require_right(
        self,
        tally: Tally,
        what: str,
        name: str,
        exchange: Exchange | None = None,
        remark: Reason = NO_REASON,
    ) -> None:
        """As `require_same`, for rows of the `[[data]]` `name` that were compared a few at a time.

        `remark` ends the message of a Violation.
        """
        if (fault := tally.fault(what)) is None:
            if tally.differing:
                seen = f"{tally.differing:,} of {tally.rows:,} rows {what}"
                self.note(Reason("allowed", f"{seen}, which `max_differing` allows"))
            return
        if fault.verdict is Verdict.ERROR:
            raise TargetError(fault.reason)
        if fault.verdict is not Verdict.FAIL:
            raise Inconclusive(fault.reason)
        expected = received = ""
        for worst in tally.wrong.worst[:1]:
            expected, received, inputs = worst.texts
            expected += f" for row {numbered(worst.row, worst.name)} of {name}: {inputs}"
        raise Violation(
            Reason.joined([fault.reason, remark]),
            expected=expected,
            received=received,
            rows=tally.wrong,
            exchange=exchange,
        )
