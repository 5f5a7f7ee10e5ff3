"""Compares every reply with the expected answer for its rows."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from harness._util.text import sanitize
from harness.allowance import Tally
from harness.clients import Client, Response
from harness.compare import answer_at, answering, compare
from harness.errors import WrongRowCount
from harness.load.wire.base import Reply, Result
from harness.load.workload import Workload
from harness.rows import Answers, take

_REMEMBERED_BYTES = 16 * 2**20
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
        count = workload.count
        self._most_bytes = _REMEMBERED_BYTES // count
        self._right_bodies: list[bytes | None] = [None] * count
        self._right_headers: list[tuple[tuple[bytes, bytes | None], ...]] = [()] * count
        self._right_outputs: list[Any] = [None] * count
        self._replies = 0
        self._learned: dict[int, Answers] = {}
        self.first_replies: list[tuple[int, bytes, dict[str, str]]] = []
        """Those that now stand in for `expected`, for the master to confirm after the run."""
        rows = np.unique(workload.positions)
        # Positions with no gap are those of a whole file, for which `max_differing` holds exactly.
        self._tally = Tally(len(rows), is_sample=bool(rows[-1] >= len(rows)))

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

    def mistake(self, request: int, reply: Reply) -> tuple[int, str, str] | None:
        """The first wrong row with what was expected and received. Raises if there is no answer."""
        body, headers, workload = reply[0], _Headers(reply[1]), self._workload
        response, rows = Response(self._status, headers, body), workload.rows_of(request)
        try:
            outputs = self._client.read(response, workload.batch).outputs
        except WrongRowCount as error:
            first = int(workload.positions[rows][0]) + 1
            return first, "one answer for each row", sanitize(str(error), 200)
        self._replies += 1
        # Replies that carry an id or a timing never repeat, but their outputs do.
        digest = _exact_contents(outputs)
        if workload.learns and request not in self._learned:
            self._learned[request] = outputs
            self.first_replies.append((request, body, dict(_Headers(reply[1]))))
        elif (workload.expected or workload.learns) and (
            digest is None or digest != self._right_outputs[request]
        ):
            expected = (
                take(workload.expected, rows) if workload.expected else self._learned[request]
            )
            comparison = compare(expected, outputs, self._client.target.tolerance)
            if not comparison.same:
                answered = self._replies * workload.batch
                if (
                    comparison.differing
                    and not comparison.mismatches
                    and self._tally.excuses(
                        comparison.differing, workload.positions[rows], answered
                    )
                ):
                    return None  # and it is not remembered, because each repeat must be counted
                row = int(np.argmax(comparison.differs))
                answer = repr(answer_at(answering(expected, outputs), row))
                if any(comparison.breaches) or comparison.differing:
                    answer = f"({comparison.how}) {answer}" if comparison.how else answer
                received = "; ".join(comparison.mismatches) or answer
                number = int(workload.positions[rows][row]) + 1
                return (
                    number,
                    sanitize(repr(answer_at(expected, row)), 200),
                    sanitize(received, 200),
                )
        if len(body) <= self._most_bytes:
            # A decoder that lists the headers may depend on any, so its replies are all decoded.
            self._right_bodies[request] = None if headers.were_listed else body
            self._right_headers[request] = tuple(headers.looked_up.items())
            self._right_outputs[request] = digest
        return None


def _exact_contents(outputs: Answers) -> list[Any] | None:
    if any(type(a) is not np.ndarray or a.dtype.hasobject for a in outputs.values()):
        return None
    return [(name, a.dtype, a.shape, a.tobytes()) for name, a in outputs.items()]
