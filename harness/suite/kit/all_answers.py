"""An endpoint's answers to every row of a file, which is read and sent a chunk at a time."""

import pickle
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import IO

import numpy as np

from harness._util.text import counted, numbered
from harness.answers.classes import ClassCounts
from harness.answers.comparison import Comparison
from harness.answers.evidence import Evidence
from harness.answers.gaps import Gaps
from harness.answers.outputs import pair_outputs
from harness.answers.tally import Tally
from harness.asking.asker import Answered, Asker
from harness.clients import Client, Encodable
from harness.clients.batching import joined
from harness.data import Dataset
from harness.data.dataset import rows_per_chunk
from harness.errors import CallError, CannotEncode
from harness.exchange import Exchange
from harness.outcomes import RowOutcomes
from harness.reasons import NO_REASON, Reason
from harness.rows import Answers, Array, row_bytes, take

_HELD_BYTES = 2**23
_NAMED_ROWS = 10
_SUSPECTS = 8
"""Requests that overlapped others and may be wrong, which are kept to be sent again alone."""


def refused_rows(count: int, first: Iterable[Dataset], refusal: Reason = NO_REASON) -> Reason:
    """Names the `first` of the rows that a check left out, each of which is given by itself."""
    names = ", ".join(numbered(int(row.positions[0]) + 1, row.own_name(0)) for row in first)
    quote = names + (f", the first with {refusal}" if refusal else "")
    return Reason("refused-rows", f"the server refuses {counted(count, 'row')}", quote)


def pointing_at_worst(exchange: Exchange | None, found: Comparison) -> Exchange | None:
    """The call, marked so that a quotation of it keeps the row with the worst answer."""
    if exchange and not found.same and exchange.request.row_count == len(found.differs) > 1:
        exchange.wrong_row = found.worst[0]
    return exchange


class AllAnswers:
    """The answers wait in `spool`, so that memory does not grow with the file."""

    def __init__(
        self,
        client: Client,
        held: Encodable,
        chunks: Iterable[Dataset] | None,
        spool: IO[bytes],
        concurrency: int = 1,
    ) -> None:
        """`chunks` is None where `held` was made from the whole file."""
        self.encoding, self._target = held.encoding, client.target
        self.asker = Asker(client, self.encoding, concurrency=concurrency)
        self._suspects = deque[tuple[Dataset, Answers]](maxlen=_SUSPECTS)
        self.skipped, self.reason = 0, NO_REASON
        """How many of the file's rows the encoding cannot represent, and why."""
        self.refused: list[int] = []
        """The place in the file of each row that the server refuses."""
        self.tally = Tally(client.target.tolerance, client.target.accuracy)
        """The comparison with `expected`, if the file has that."""
        self.gaps = Gaps()
        """The nulls among the answers, if the file has no `expected`."""
        self.worst_call: Exchange | None = None
        """The call that brought the worst answer, or the first refusal."""
        self._held, self._spool, self._largest = held, spool, 0
        self._offsets: list[int] = []
        self._classes: dict[str, ClassCounts] = {}
        self._first: Answers | None = None
        sent, named, refusal = [], list[Dataset](), None
        for data in self._encodable(client, chunks):
            for reply in self.asker.replies(data):
                worst = self.tally.wrong.worst[:1]
                if isinstance(reply, Answered):
                    sent.append(data.positions[reply.places])
                    exchange = self._keep(data.take(reply.places), reply)
                elif isinstance(reply.error, CallError):
                    refusal, exchange = refusal or reply.error, reply.error.exchange
                    self.refused.append(int(data.positions[reply.place]))
                    named += [data.take([reply.place])] if len(named) < _NAMED_ROWS else []
                    self.tally.refuse(data, reply.place, reply.error.reason)
                else:
                    self._skip(1, reply.error.reason)
                    continue
                if self.tally.wrong.worst[:1] != worst:
                    self.worst_call = exchange
        if not sent:
            raise refusal or CannotEncode(self.reason)
        self.refusals = refused_rows(len(self.refused), named, refusal.reason) if refusal else None
        self.positions: Array = np.concatenate(sent)
        """The place in the file of each row that was answered."""
        self._order = np.argsort(self.positions)
        self._starts = np.cumsum([0, *map(len, sent)])

    def _encodable(self, client: Client, chunks: Iterable[Dataset] | None) -> Iterator[Dataset]:
        if chunks is None:
            self._skip(self._held.skipped, Reason.of(self._held.reason))
            yield self._held.data
        for chunk in chunks or ():
            try:
                fit = client.codec.encodable(chunk, self.encoding)
            except CannotEncode as error:
                self._skip(len(chunk), error.reason)
            else:
                self._skip(fit.skipped, Reason.of(fit.reason))
                yield fit.data

    def _skip(self, count: int, reason: Reason) -> None:
        self.skipped, self.reason = self.skipped + count, self.reason or reason

    def _keep(self, rows: Dataset, reply: Answered) -> Exchange | None:
        answers = reply.prediction.outputs
        self._first = self._first or take(answers, [0])
        joined([self._first, take(answers, [0])])  # It raises if the outputs have changed.
        self._largest = max(self._largest, int(row_bytes(answers).max()))
        self._offsets.append(self._spool.tell())
        pickle.dump((answers, rows.labels), self._spool)
        if not rows.expected:
            self._suspect(rows, answers)
            self.gaps.add(answers)
            return None
        found = self.tally.add(rows, answers)
        if not found.same:
            self._suspect(rows, answers)
        for name, other in pair_outputs(rows.expected, answers).items():
            counts = ClassCounts(name, self._target.accuracy.threshold)
            if other is not None:
                self._classes.setdefault(name, counts).add(
                    rows.expected[name], answers[other], found.outputs[name]
                )
        return pointing_at_worst(reply.prediction.exchange, found)

    def _suspect(self, rows: Dataset, answers: Answers) -> None:
        if self.asker.has_overlapped:
            self._suspects.append((rows, answers))

    def changes_alone(self) -> bool:
        """Whether a request that overlapped others gets another answer now that none does."""
        return any(
            self.asker.changes_alone(rows, RowOutcomes([(places, answers)]), places)
            for rows, answers in self._suspects
            for places in [np.arange(len(rows))]
        )

    @cached_property
    def evidence(self) -> Evidence:
        """What the server's own answers could have shown."""
        evidence = Evidence(self._target.tolerance)
        for answers, _ in self.replies():
            evidence.add(answers)
        return evidence

    def sign_of_death(self) -> str | None:
        """What shows that the model is of no use, rather than wrong on some rows."""
        if len(self.refused) >= len(self):
            return "it refuses half of the rows or more"
        if len(self) > 1 and not self.evidence.telling:
            return "it gives every row the same answer"
        if any(counts.judge(0) for counts in self._classes.values()):
            return "most rows of one class get another class"
        return None

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def chunk_size(self) -> int:
        """How many rows' answers to hold at once."""
        return rows_per_chunk(self._largest)

    def replies(self) -> Iterator[tuple[Answers, Array | None]]:
        """The answers of each request, with the labels of its rows."""
        return map(self._reply, range(len(self._offsets)))

    def at(self, positions: Array) -> Answers:
        """The answers of the rows at these places in the file, all of which were sent."""
        sent = self._order[np.searchsorted(self.positions, positions, sorter=self._order)]
        order = np.argsort(sent)
        replies = np.searchsorted(self._starts, sent[order], side="right") - 1
        numbers, firsts = np.unique(replies, return_index=True)
        parts = [
            take(self._reply(number)[0], rows - self._starts[number])
            for number, rows in zip(numbers, np.split(sent[order], firsts[1:]), strict=True)
        ]
        return take(joined(parts), np.argsort(order))

    def _reply(self, number: int) -> tuple[Answers, Array | None]:
        self._spool.seek(self._offsets[number])
        reply: tuple[Answers, Array | None] = pickle.load(self._spool)
        return reply

    @cached_property
    def rows(self) -> Encodable:
        """The answered rows of `ctx.rows`, or fewer of them if their answers are large."""
        data, most = self._held.data, max(2, _HELD_BYTES // max(self._largest, 1))
        data = data.take(np.isin(data.positions, self.positions)) if self.refused else data
        return replace(self._held, data=data if len(data) <= most else data.stratified(most, 0))

    @property
    def answers(self) -> Answers:
        """The answers to `rows`."""
        return self.at(self.rows.data.positions)
