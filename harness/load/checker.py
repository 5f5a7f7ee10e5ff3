"""Compares every reply with the expected answer for its rows."""

from typing import Any

import numpy as np

from harness._util.text import sanitize
from harness.clients import Client, Response
from harness.compare import answer_at, answering, compare
from harness.load.workload import Workload
from harness.rows import Answers, take

_REMEMBERED_BYTES = 16 * 2**20


class Checker:
    def __init__(self, client: Client, workload: Workload) -> None:
        self._client, self._workload = client, workload
        self._status: int | str = "OK" if client.endpoint.is_grpc else 200
        count = len(workload.requests)
        self._most_bytes = _REMEMBERED_BYTES // count
        self.right_replies: list[bytes | None] = [None] * count
        """For each request, a reply found right. The same bytes again need no decoding."""
        self._right_outputs: list[Any] = [None] * count

    def outputs(self, body: bytes) -> Answers:
        return self._client.read(Response(self._status, {}, body), self._workload.batch).outputs

    def mistake(self, request: int, body: bytes) -> tuple[int, str, str] | None:
        """The first wrong row with what was expected and received. Raises if there is no answer."""
        outputs, workload = self.outputs(body), self._workload
        # Replies that carry an id or a timing never repeat, but their outputs do.
        digest = _exact_contents(outputs)
        if workload.expected and (digest is None or digest != self._right_outputs[request]):
            rows = workload.rows_of(request)
            expected = take(workload.expected, rows)
            comparison = compare(expected, outputs, self._client.target.tolerance)
            if not comparison.same:
                row = int(np.argmax(comparison.differs))
                answer = repr(answer_at(answering(expected, outputs), row))
                received = "; ".join(comparison.mismatches) or answer
                number = int(workload.positions[rows][row]) + 1
                return (
                    number,
                    sanitize(repr(answer_at(expected, row)), 200),
                    sanitize(received, 200),
                )
        if len(body) <= self._most_bytes:
            self.right_replies[request], self._right_outputs[request] = body, digest
        return None


def _exact_contents(outputs: Answers) -> list[Any] | None:
    if any(type(a) is not np.ndarray or a.dtype.hasobject for a in outputs.values()):
        return None
    return [(name, a.dtype, a.shape, a.tobytes()) for name, a in outputs.items()]
