"""Compares every reply with the expected answer for its rows."""

from collections.abc import Iterator, Mapping
from typing import TypeAlias

import numpy as np

from harness._util.text import sanitize
from harness.answers.allowance import RunningAllowance
from harness.answers.classes import is_wide
from harness.answers.compare import compare
from harness.answers.comparison import Comparison
from harness.answers.outputs import answer_at, answering, has_structure, varies_by_row
from harness.clients import Client, Response
from harness.codecs.outputs import Prediction
from harness.errors import HarnessError, WrongRowCount
from harness.load.checking.template import Template, learn
from harness.load.messages import KeptReply
from harness.load.pool.workload import Workload
from harness.load.wire.base import Reply, Result
from harness.rows import Answers, Array, join, take

LookedUp: TypeAlias = tuple[tuple[bytes, bytes | None], ...]
"""The headers that a decoder looked up, with their values."""
Mistake: TypeAlias = tuple[int, str, str]

_REMEMBERED_BYTES = 16 * 2**20
_MOST_KEPT = 4096
_REQUEST_ID = b"x-request-id"  # differs in every reply, and says nothing about the body


class _Headers(Mapping[str, str]):
    """A reply's headers, which note the ones that a decoder looks up."""

    def __init__(self, fields: dict[bytes, bytes]) -> None:
        self._fields = fields
        self.looked_up: dict[bytes, bytes | None] = {}
        self.were_listed = False

    def __getitem__(self, name: str) -> str:
        key = name.encode()
        if key != _REQUEST_ID:
            self.looked_up[key] = self._fields.get(key)
        return self._fields[key].decode("latin-1")

    def __iter__(self) -> Iterator[str]:
        self.were_listed = True
        return (name.decode("latin-1") for name in self._fields)

    def __len__(self) -> int:
        return len(list(iter(self)))


class Checker:
    def __init__(self, client: Client, workload: Workload) -> None:
        self._client, self._workload = client, workload
        self._status: int | str = "OK" if client.endpoint.is_grpc else 200
        count, self.sizes = workload.count, workload.sizes
        self._usual_size = len(workload.positions) / count
        self._most_bytes = _REMEMBERED_BYTES // count
        self._right_bodies: list[bytes | None] = [None] * count
        self._right_headers: list[LookedUp] = [()] * count
        self._replies = 0
        self._learned: dict[int, Answers] = {}
        self._learned_layout: tuple[object, ...] | None = None
        is_ragged = any(map(varies_by_row, (workload.expected or {}).values()))
        self.can_batch = [not (is_ragged or workload.learns)] * count
        """For each request, whether `are_right` can take it. Ragged rows gain nothing by that."""
        rows, tolerance = len(np.unique(workload.positions)), client.target.tolerance
        self._allowance = RunningAllowance(rows, is_sample=workload.is_sample)
        # The master confirms the replies that stand in for `expected`. Under a lenient tolerance
        # it also needs some replies side by side, since each alone may hide a dead model.
        bounds = [tolerance, *map(tolerance.of, tolerance.outputs)]
        self.has_lists = any(map(has_structure, (workload.expected or {}).values()))
        is_loose = tolerance.has_allowance or any(is_wide(b) or b.match_by for b in bounds)
        is_lenient = workload.expected and (is_loose or self.has_lists)
        self._most_kept = count if workload.learns else _MOST_KEPT if is_lenient else 0
        self._kept: list[KeptReply] = []
        self._excused: list[int] = []
        self._were_kept: dict[int, set[bool]] = {}
        self._wrong: list[tuple[int, bytes, dict[str, str]]] = []
        self._were_wrong: set[int] = set()
        self._wrong_bytes = 0

    def is_known(self, request: int, result: Result) -> bool:
        """Whether this repeats a reply that was found right, and so needs no decoding.

        Only the headers that the decoder looked up must match. Others, such as `date`, always
        change and cannot have affected the outputs.
        """
        if isinstance(result, Exception) or result[0] != self._right_bodies[request]:
            return False
        headers = self._right_headers[request]
        if headers and any(result[1].get(name) != value for name, value in headers):
            return False
        self._replies += 1
        return True

    def response(self, reply: Reply) -> Response:
        return Response(self._status, _Headers(reply[1]), reply[0])

    def read(self, request: int, reply: Reply) -> tuple[Answers, LookedUp | None]:
        """The outputs, and the headers that they may depend on. None if that could be any."""
        headers = _Headers(reply[1])
        response = Response(self._status, headers, reply[0])
        outputs = self._client.codec.read(response, self.sizes[request]).outputs
        return outputs, None if headers.were_listed else tuple(headers.looked_up.items())

    def template_of(self, request: int, reply: Reply) -> Template | None:
        """For replies like this one, which `read` has accepted."""
        client, batch = self._client, self.sizes[request]
        return learn(
            reply[0],
            lambda body: client.codec.decode(self.response((body, reply[1])), batch),
            lambda prediction: client.codec.select(prediction, client.target.outputs, batch),
        )

    def are_right(self, requests: list[int], outputs: Answers) -> Array:
        """For each of these requests, whether no row of its part of `outputs` differs."""
        workload = self._workload
        if workload.expected:
            expected = take(workload.expected, workload.rows_of_each(requests))
        elif workload.learns:
            expected = join([self._learned[request] for request in requests])
        else:
            return np.ones(len(requests), bool)
        try:
            differs = compare(expected, outputs, self._client.target.tolerance).differs
        except HarnessError:  # `mistake` will raise it again
            return np.zeros(len(requests), bool)
        if len(differs) != (sizes := workload.sizes_of(requests)).sum():
            return np.zeros(len(requests), bool)
        return ~np.asarray(np.logical_or.reduceat(differs, np.cumsum(sizes) - sizes))

    def accept(self, request: int, reply: Reply, headers: LookedUp | None) -> None:
        """Count a right reply, and remember it for `is_known`."""
        self._replies += 1
        if self._most_kept:
            self._keep(request, reply, is_excused=False)
        if headers is not None and len(reply[0]) <= self._most_bytes:
            self._right_bodies[request], self._right_headers[request] = reply[0], headers

    def take_kept(self) -> tuple[list[KeptReply], list[int]]:
        """The replies that were kept for the master since the last call, and those excused."""
        taken, self._kept, self._excused = (self._kept, self._excused), [], []
        return taken

    def take_wrong(self) -> list[tuple[int, bytes, dict[str, str]]]:
        """The first wrong replies to their requests since the last call."""
        taken, self._wrong = self._wrong, []
        return taken

    def mistake(self, request: int, reply: Reply) -> Mistake | None:
        """The first wrong row with what was expected and received. Raises if there is no answer."""
        workload = self._workload
        rows = workload.rows_of(request)
        try:
            outputs, headers = self.read(request, reply)
        except WrongRowCount as error:
            first = int(workload.positions[rows][0]) + 1
            return first, "one answer for each row", sanitize(str(error), 200)
        if workload.learns and request not in self._learned:
            self._learn(request, reply, outputs)
        elif workload.expected or workload.learns:
            expected = (
                take(workload.expected, rows) if workload.expected else self._learned[request]
            )
            comparison = compare(expected, outputs, self._client.target.tolerance)
            if not comparison.same:
                # Even an excused reply is not remembered, because each repeat must be counted.
                self._replies += 1
                positions = workload.positions[rows]
                if self._excuse(request, reply, comparison, positions):
                    return None
                self._keep_wrong(request, reply)
                return mistake_in(comparison, expected, outputs, positions)
        self.accept(request, reply, headers)
        return None

    def _learn(self, request: int, reply: Reply, outputs: Answers) -> None:
        self._learned[request] = outputs
        if layout := layout_of(outputs, self.sizes[request]):
            self._learned_layout = self._learned_layout or layout
            self.can_batch[request] = layout == self._learned_layout

    def _keep(self, request: int, reply: Reply, *, is_excused: bool) -> None:
        if (kinds := self._were_kept.get(request)) is None:
            if len(self._were_kept) >= self._most_kept:
                return
            kinds = self._were_kept[request] = set()
        if is_excused:
            self._excused.append(request)
        if is_excused not in kinds:
            kinds.add(is_excused)
            self._kept.append((request, is_excused, reply[0], dict(_Headers(reply[1]))))

    def _keep_wrong(self, request: int, reply: Reply) -> None:
        is_full = len(self._were_wrong) >= _MOST_KEPT or self._wrong_bytes > _REMEMBERED_BYTES
        if self._workload.expected and not is_full and request not in self._were_wrong:
            self._were_wrong.add(request)
            self._wrong_bytes += len(reply[0])
            self._wrong.append((request, reply[0], dict(_Headers(reply[1]))))

    def _excuse(self, request: int, reply: Reply, found: Comparison, positions: Array) -> bool:
        """Whether `max_differing` still covers this reply."""
        answered = round(self._replies * self._usual_size)
        if found.mismatches or not found.differing:
            return False
        if not self._allowance.excuses(found.differing, positions, answered):
            return False
        self._keep(request, reply, is_excused=True)
        return True


def mistake_in(found: Comparison, expected: Answers, outputs: Answers, positions: Array) -> Mistake:
    """The first row that differs, with what was expected and received."""
    row = int(np.argmax(found.differs))
    answer = repr(answer_at(answering(expected, outputs), row))
    if found.how and (any(found.breaches) or found.differing):
        answer = f"({found.how}) {answer}"
    received, wanted = "; ".join(found.mismatches) or answer, repr(answer_at(expected, row))
    return int(positions[row]) + 1, sanitize(wanted, 200), sanitize(received, 200)


class StreamedReply(tuple[bytes, dict[bytes, bytes]]):
    """A whole stream as one reply, with the events that were decoded as they came."""

    events: list[Prediction]


class StreamChecker(Checker):
    """Decoding a long stream again at its end would stall the reading of all others."""

    def __init__(self, client: Client, workload: Workload) -> None:
        super().__init__(client, workload)
        self.can_batch = [False] * workload.count

    def read(self, request: int, reply: Reply) -> tuple[Answers, LookedUp | None]:
        assert isinstance(reply, StreamedReply)
        return self._client.codec.read_events(reply.events).outputs, ()

    def _learn(self, request: int, reply: Reply, outputs: Answers) -> None:
        super()._learn(request, reply, outputs)
        self.can_batch[request] = False


def layout_of(outputs: Answers, rows: int) -> tuple[object, ...] | None:
    """Outputs with the same layout can be joined unchanged. None if they are ragged or masked."""
    if any(type(array) is not np.ndarray or varies_by_row(array) for array in outputs.values()):
        return None
    if any(array.shape[:1] != (rows,) for array in outputs.values()):
        return None
    return tuple((name, array.dtype, array.shape[1:]) for name, array in outputs.items())
