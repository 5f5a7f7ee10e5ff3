"""Asks again with the stock client after a load run, to learn whose fault its errors were."""

import time
from concurrent.futures import ThreadPoolExecutor

from harness.clients import Client, status
from harness.clients.status import accepted
from harness.errors import CallError, HarnessError, Refused
from harness.load.checking.checker import Checker
from harness.load.checking.refusals import refuses_credentials
from harness.load.figures.totals import Totals
from harness.load.pool.workload import Workload
from harness.load.wire.base import as_reply

_REPEATS = 100
_REPEATING_S = 3.0
_AT_ONCE = 8


class Controls:
    def __init__(self, client: Client, workload: Workload, timeout_s: float | None) -> None:
        self._client, self._workload, self._timeout_s = client, workload, timeout_s

    def lost_credentials(self, totals: Totals, *, run_failed: bool) -> str | None:
        """Says so if the credentials that worked before the run are why requests were refused."""
        refusals = [k for k in totals.error_kinds.values() if refuses_credentials(k.kind)]
        if not refusals:
            return None
        # A renewal since then would hide that an OAuth token expired before its stated time.
        is_renewed = self._client.address.tokens is not None
        if is_renewed and run_failed and 2 * sum(k.count for k in refusals) > totals.errors:
            return status.credentials_stopped_working(refusals[0].example)
        try:
            accepted(self._client.send(self._workload.requests[0], self._timeout_s))
        except Refused as refusal:
            if status.has_status(refusal, status.CREDENTIALS_REFUSED):
                return status.credentials_stopped_working(refusal)
        except (CallError, HarnessError):
            pass
        return None

    def stock_client_is_answered(self, sent: int) -> bool:
        """Whether the run's first requests now get a right reply, and no wrong one.

        They go together, because a server may mix up only the requests that overlap.
        """
        count = min(sent, _AT_ONCE, len(self._workload.requests))
        with ThreadPoolExecutor(count) as pool:
            outcomes = set(pool.map(self._is_right, range(count)))
        return outcomes - {None} == {True}

    def stock_client_fails_too(self, suspects: list[int]) -> bool:
        """Repeats the suspect requests many times, because the fault may be intermittent."""
        client, deadline = self._client, time.monotonic() + _REPEATING_S
        for turn in range(_REPEATS):
            request = self._workload.requests[suspects[turn % len(suspects)]]
            try:
                client.codec.read(client.send(request, self._timeout_s), self._workload.batch)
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
