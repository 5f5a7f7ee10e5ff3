"""An endpoint's answers to every row of a file, which is read and sent a chunk at a time."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import IO

import numpy as np

from harness.answers.compare import Comparison, answering, compare, in_sequence
from harness.answers.worst import differing_row, one_row, worst_places
from harness.asking.choosing import TellingCount, ask, batch_size
from harness.clients import Client, Encodable
from harness.clients.batching import joined, split
from harness.clients.transport.exchange import Exchange
from harness.data import Dataset
from harness.data.dataset import rows_per_chunk
from harness.errors import CannotEncode
from harness.rows import Answers, Array, row_bytes, take
from harness.suite.kit.endings import WORST_ROWS, WrongRows
from harness.suite.kit.run import Journal
from harness.target.model import Tolerance

_HELD_BYTES = 2**23


@dataclass
class Tally:
    """The comparison of many rows, made a few at a time. It keeps the worst of them."""

    tolerance: Tolerance
    name: str = ""
    """That of the `[[data]]` which the rows are from."""
    wrong: WrongRows = field(default_factory=WrongRows)
    worst_place: tuple[int, int] = (0, 0)
    """The worst row's place among the rows that were added with it, and their number."""
    extremes: Answers = field(default_factory=dict)
    """The lowest and highest expected value of each output of floats."""
    count: TellingCount = field(default_factory=TellingCount)
    _parts: list[Comparison] = field(default_factory=list)

    def add(self, data: Dataset, received: Answers) -> None:
        assert data.expected is not None
        self.name = data.name
        self._parts.append(comparison := compare(data.expected, received, self.tolerance))
        self.count.add(data.expected, self.tolerance)
        for name, output in data.expected.items():
            if output.dtype.kind == "f" and (finite := output[np.isfinite(output)]).size:
                ends = [finite.min(), finite.max(), *self.extremes.get(name, ())]
                self.extremes[name] = np.array([min(ends), max(ends)])
        if not comparison.same:
            worst = self.wrong.worst[:1]
            self.wrong.add(self._wrong_rows(data, received, comparison))
            if self.wrong.worst[:1] != worst:
                self.worst_place = comparison.worst[0], len(data)

    def _wrong_rows(self, data: Dataset, received: Answers, found: Comparison) -> WrongRows:
        assert data.expected is not None
        # A batch may repeat a row, which must not crowd out the others.
        ranked = np.array(found.worst)
        once = np.zeros(len(data), bool)
        once[ranked[np.unique(data.positions[ranked], return_index=True)[1]]] = True
        received = answering(data.expected, received) or received
        worst = [
            differing_row(
                data,
                place,
                "form" if found.mismatches else "value",
                found.error[place],
                one_row(data.expected, place),
                one_row(received, place),
            )
            for place in worst_places(once, found.error, self.wrong.worst, WORST_ROWS)
        ]
        return WrongRows(set((data.positions[once] + 1).tolist()), worst)

    @property
    def comparison(self) -> Comparison:
        whole = in_sequence(self._parts)
        differing = {
            allowance: np.concatenate([part.differing[allowance] for part in self._parts])
            for allowance in self._parts[0].differing
        }
        return replace(whole, differing=differing)


class AllAnswers:
    """The answers wait in `spool`, so that memory does not grow with the file."""

    def __init__(
        self,
        client: Client,
        held: Encodable,
        chunks: Iterable[Dataset] | None,
        spool: IO[bytes],
        journal: Journal,
    ) -> None:
        """`chunks` is None where `held` was made from the whole file."""
        self.encoding = held.encoding
        self.skipped, self.reason = 0, ""
        """How many of the file's rows the encoding cannot represent, and why."""
        self.tally = Tally(client.target.tolerance)
        """The comparison with `expected`, if the file has that."""
        self.worst_call: Exchange | None = None
        """The call that brought the worst answer."""
        self._held, self._spool, self._largest = held, spool, 0
        self._offsets: list[int] = []
        sent, first = [], None
        for batch in self._batches(client, chunks):
            answers = ask(client, batch, self.encoding)
            first = first or take(answers, [0])
            joined([first, take(answers, [0])])  # It raises if the outputs have changed.
            if batch.expected:
                worst = self.tally.wrong.worst[:1]
                self.tally.add(batch, answers)
                if self.tally.wrong.worst[:1] != worst:
                    self.worst_call = journal.last()
            self._largest = max(self._largest, int(row_bytes(answers).max()))
            self._offsets.append(spool.tell())
            pickle.dump((answers, batch.labels), spool)
            sent.append(batch.positions)
        self.positions: Array = np.concatenate(sent)
        """The place in the file of each row that was sent."""
        self._order = np.argsort(self.positions)
        self._starts = np.cumsum([0, *map(len, sent)])

    def _batches(self, client: Client, chunks: Iterable[Dataset] | None) -> Iterator[Dataset]:
        for fit in [self._held] if chunks is None else self._encodable(client, chunks):
            self.skipped, self.reason = self.skipped + fit.skipped, self.reason or fit.reason
            yield from map(fit.data.take, split(fit.data, batch_size(client, fit.data)))

    def _encodable(self, client: Client, chunks: Iterable[Dataset]) -> Iterator[Encodable]:
        for chunk in chunks:
            try:
                yield client.codec.encodable(chunk, self.encoding)
            except CannotEncode as error:
                self.skipped, self.reason = self.skipped + len(chunk), self.reason or str(error)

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
        """The rows of `ctx.rows`, or fewer of them if their answers are large."""
        data, most = self._held.data, max(2, _HELD_BYTES // max(self._largest, 1))
        return (
            self._held if len(data) <= most else replace(self._held, data=data.stratified(most, 0))
        )

    @property
    def answers(self) -> Answers:
        """The answers to `rows`."""
        return self.at(self.rows.data.positions)
