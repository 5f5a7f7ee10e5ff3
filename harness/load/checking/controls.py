"""Asks again with the stock client after a load run, to learn whose fault its errors were.

These requests are experiments, so a failure is their result, and none is retried.
"""

import time
from concurrent.futures import ThreadPoolExecutor

from harness.clients import Client, status
from harness.clients.status import accepted
from harness.errors import CallError, HarnessError, Refused
from harness.load.checking.checker import Checker
from harness.load.figures.totals import Totals
from harness.load.judging.evidence import ControlResults
from harness.load.messages import CREDENTIALS_REFUSED, MALFORMED, PROTOCOL_ERROR, Outcome
from harness.load.pool.workload import Workload
from harness.load.wire.base import as_reply
from harness.reasons import Reason

_REPEATS = 100
_REPEATING_S = 3.0
_AT_ONCE = 8


class Controls:
    def __init__(self, client: Client, workload: Workload, timeout_s: float | None) -> None:
        self._client, self._workload, self._timeout_s = client, workload, timeout_s

    def run(self, totals: Totals, *, is_tuned: bool) -> ControlResults:
        # Once the tuned client has read one right answer, a malformed body is the server's fault.
        kinds = [PROTOCOL_ERROR] + ([] if totals.outcomes[Outcome.RIGHT] else [MALFORMED])
        seen, bad = totals.error_kinds, totals.errors + totals.wrong
        doubted = sum(seen[kind].count for kind in kinds if is_tuned and kind in seen)
        never_worked = is_tuned and bad > 0 and not self._workload.history.has_right_reply
        return ControlResults(
            our_errors=0 if not doubted or self._fails_too(totals.suspects) else doubted,
            refusal=self._refusal() if CREDENTIALS_REFUSED & seen.keys() else None,
            only_stock_works=never_worked and self._is_answered(bad),
            renews_tokens=self._client.address.tokens is not None,
        )

    def _refusal(self) -> Reason | None:
        try:
            accepted(self._client.send(self._workload.requests[0], self._timeout_s))
        except Refused as refusal:
            if status.has_status(refusal, status.CREDENTIALS_REFUSED):
                return refusal.reason
        except (CallError, HarnessError):
            pass
        return None

    def _is_answered(self, sent: int) -> bool:
        """Whether the run's first requests now get a right reply, and no wrong one.

        They go together, because a server may mix up only the requests that overlap.
        """
        count = min(sent, _AT_ONCE, len(self._workload.requests))
        with ThreadPoolExecutor(count) as pool:
            outcomes = set(pool.map(self._is_right, range(count)))
        return outcomes - {None} == {True}

    def _fails_too(self, suspects: list[int]) -> bool:
        """Repeats the suspect requests many times, because the fault may be intermittent."""
        client, deadline = self._client, time.monotonic() + _REPEATING_S
        for turn in range(_REPEATS):
            number = suspects[turn % len(suspects)]
            request, rows = self._workload.requests[number], self._workload.sizes[number]
            try:
                client.codec.read(client.send(request, self._timeout_s), rows)
            except CallError:
                return True
            except HarnessError:
                break
            if time.monotonic() > deadline:
                break
        return False

    def _is_right(self, number: int) -> bool | None:
        """None if the request brings no answer."""
        client, request = self._client, self._workload.requests[number]
        try:
            response = accepted(client.send(request, self._timeout_s))
            reply = as_reply(response.body, response.headers)
            return Checker(client, self._workload).mistake(number, reply) is None
        except (CallError, HarnessError):
            return None
