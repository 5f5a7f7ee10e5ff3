"""Reaches each replica behind an address, where a balancer picks one for each connection."""

import math
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from harness._util.text import counted
from harness.answers.evidence import telling_rows
from harness.asking.alike import few_rows
from harness.clients.batching import groups
from harness.data import Dataset
from harness.outcomes import RowOutcomes
from harness.reasons import Reason

if TYPE_CHECKING:
    from harness.asking.asker import Asker

_REPLICAS, _MISSED = 20, 0.05
CONNECTIONS = math.ceil(math.log(_MISSED) / math.log(1 - 1 / _REPLICAS))
"""So many meet any one of 20 replicas with 95% confidence, if each goes to a random one."""
BUDGET_S = 30.0
"""For the further requests of one kind, so that a slow model gets fewer of them."""


def on_unused_connections(
    asker: "Asker", data: Dataset, first: RowOutcomes
) -> Iterator[RowOutcomes]:
    """Asks a few of the answered rows again, until each connection of the client's spread has
    answered. Rows with unusual answers are among them."""
    if not first.parts:
        return
    places, answers = max(first.parts, key=lambda part: len(part[0]))
    telling = places[telling_rows(answers, asker.client.target.tolerance)]
    # Otherwise the rows that a wrong replica gets would share what the file is sorted by.
    telling, places = map(np.random.default_rng(0).permutation, (telling, places))
    count = few_rows(data, asker.batch)
    deadline = time.monotonic() + BUDGET_S
    for turn in range(CONNECTIONS):
        if len(asker.connections) >= CONNECTIONS or time.monotonic() > deadline:
            return
        pools = ((telling, -(-count // 2)), (places, count))
        turns = [np.roll(pool, -turn * most)[:most] for pool, most in pools]
        chosen = np.array(list(dict.fromkeys(np.concatenate(turns).tolist()))[:count])
        asker.client.close()  # An idle connection can hold up a server that has one worker.
        again = asker.ask(data, np.sort(chosen[groups(data.take(chosen))[0]]))
        if asker.stopped:
            return
        yield again


def coverage(connections: int) -> Reason:
    """Says how rare a wrong replica could be and still have been met."""
    replicas = int(1 / (1 - _MISSED ** (1 / max(connections, 1))))
    return Reason(
        "replicas",
        f"answers came on {counted(connections, 'connection')}, enough to meet a wrong replica "
        f"among up to {replicas} with 95% confidence",
    )
