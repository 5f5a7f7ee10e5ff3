"""Repeats a few of a run's requests on new connections, to meet the replicas that the run missed.

This follows the run, since new connections during it would add their handshakes to its latency.
"""

import copy
import itertools
import random
import time
from contextlib import suppress

from harness._util.text import counted
from harness.clients import Client
from harness.clients.status import accepted
from harness.errors import CallError, HarnessError
from harness.load.checking.kept import KeptPair, KeptReplies
from harness.load.pool.workload import Workload
from harness.reasons import Reason
from harness.results.base import Judgement, Verdict
from harness.rows import take

SHORTEST_RUN_S = 10
"""A shorter run goes without, since these requests would be much of the load that was asked for."""


def wrong_on_other_replicas(
    client: Client, workload: Workload, kept: KeptReplies, connections: int, budget_s: float
) -> Judgement | None:
    """Sends one request on each of so many connections. Only a wrong answer is held against the
    server here, since the run has judged its errors."""
    firsts = {source[1]: source for source in kept.sources}
    known = sorted(firsts if workload.learns else workload.history.answered)
    random.Random(0).shuffle(known)
    client, pairs = copy.copy(client), []
    spread, deadline = client.spread(connections), time.monotonic() + budget_s
    for number in itertools.islice(itertools.cycle(known), connections):
        if (left_s := deadline - time.monotonic()) <= 0:
            break
        with suppress(CallError, HarnessError):
            response = accepted(client.send(workload.requests[number], left_s))
            received = client.codec.read(response, workload.sizes[number]).outputs
            expected = workload.expected and take(workload.expected, workload.rows_of(number))
            pairs.append(KeptPair(number, expected or kept.first(firsts[number]), received))
        spread.close()  # An idle connection can hold up a server that has one worker.
    tally = kept.tally(pairs, is_sample=True)
    if not pairs or not (fault := tally.fault("got a wrong answer", advises=False)):
        return None
    where = f"this was after the run, on {counted(len(pairs), 'new connection')}"
    reason = Reason("replicas", f"{where}, so the replicas may disagree")
    is_failure = fault.verdict == Verdict.FAIL
    return Judgement(Verdict.FAIL, Reason.joined([fault.reason, reason])) if is_failure else None
