"""The messages between the command, Locust's master and its workers. They travel as msgpack."""

from dataclasses import asdict, dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any, TypeAlias, cast

import numpy as np

from harness.clients import Request, status
from harness.data import packing
from harness.load.plan import Plan
from harness.load.pool.repeats import History
from harness.load.pool.workload import Workload
from harness.load.replay import SEND
from harness.rows import Array, from_values, is_ragged
from harness.target import Endpoint, Target
from harness.target.tracing import RECEIVER_KEYS

# Workers get the whole target but for these. Commands and other addresses may hold secrets, and
# the rows and the one endpoint under load travel separately.
_NOT_SENT = {"lifecycle", "probes", "metrics", "data", "endpoints"}
PROTOCOL_ERROR, MALFORMED = "protocol error", "malformed reply"
MOST_EXAMPLES = 5
Source: TypeAlias = tuple[str, int]
"""A worker, and the number of a request in the pool."""


def refusal_kind(code: status.Status) -> str:
    """The kind of error under which refusals with this status are counted."""
    return f"{'HTTP' if isinstance(code, int) else 'gRPC'} {code}"


CREDENTIALS_REFUSED = frozenset(map(refusal_kind, status.CREDENTIALS_REFUSED))


@dataclass(frozen=True)
class Job:
    """All that a worker needs but the secrets, which it takes from its own environment."""

    target: Target
    plan: Plan
    workload: Workload
    feedback: bool = False
    sends: Array | None = None
    """For a replay, the SEND of every worker's requests."""

    @staticmethod
    def pack(
        target: Target,
        endpoint: Endpoint,
        plan: Plan,
        workload: Workload,
        feedback: bool = False,
        sends: Array | None = None,
    ) -> dict[str, Any]:
        ca = endpoint.tls and endpoint.tls.ca
        # Unless it is in use, [stream] may name data that does not travel.
        not_sent = _NOT_SENT if target.streams else _NOT_SENT | {"stream"}
        # Workers receive no spans, and [tracing] refuses those keys if it has no exporter.
        exclude: dict[str, Any] = dict.fromkeys(not_sent, True) | {"tracing": set(RECEIVER_KEYS)}
        return {
            "target": target.model_dump(mode="json", exclude=exclude),
            "endpoint": endpoint.model_dump(mode="json"),
            "ca": ca.read_bytes() if ca else None,
            "plan": asdict(plan) | {"commands": [(second, "") for second, _ in plan.commands]},
            "requests": pack_requests(workload.requests),
            "sizes": workload.sizes,
            "sends": None if sends is None else sends.tobytes(),
            "learns": workload.learns,
            "held_back": workload.held_back,
            "sent": sorted(workload.history.sent),
            "resume_at": workload.history.resume_at,
            "expected": {name: _pack(a) for name, a in (workload.expected or {}).items()},
            "labels": _pack(workload.labels) if feedback and workload.labels is not None else None,
            "positions": workload.positions.tolist(),
            "feedback": feedback,
        }

    @staticmethod
    def unpack(packed: dict[str, Any], scratch: Path) -> "Job":
        endpoint = packed["endpoint"]
        if packed["ca"]:
            (scratch / "ca.pem").write_bytes(packed["ca"])
            endpoint = endpoint | {"tls": endpoint["tls"] | {"ca": str(scratch / "ca.pem")}}
        plan = Plan(**packed["plan"])
        workload = Workload(
            [Request(*request) for request in packed["requests"]],
            packed["sizes"],
            {name: _unpack(array) for name, array in packed["expected"].items()} or None,
            packed["labels"] and _unpack(packed["labels"]),
            np.array(packed["positions"]),
            packed["learns"],
            packed["held_back"],
            History(set(packed["sent"]), packed["resume_at"]),
        )
        target = Target.model_validate(packed["target"] | {"endpoints": [endpoint]})
        sends = None if packed["sends"] is None else np.frombuffer(packed["sends"], SEND)
        return Job(target, plan, workload, packed["feedback"], sends)


def pack_requests(requests: list[Request]) -> list[tuple[str, bytes, dict[str, str]]]:
    return [(request.path, request.body, dict(request.headers)) for request in requests]


def _pack(column: Array) -> list[dict[str, Any]] | dict[str, Any]:
    """Numbers travel as raw bytes, since Python's own take many times the memory."""
    return list(map(packing.pack, column)) if is_ragged(column) else packing.pack(column)


def _unpack(packed: list[dict[str, Any]] | dict[str, Any]) -> Array:
    if isinstance(packed, list):
        return from_values([packing.unpack(value, None) for value in packed])
    return cast(Array, packing.unpack(packed, None))


KeptReply: TypeAlias = tuple[int, bool, bytes, dict[str, str]]
"""The request, whether `max_differing` excused the reply, and its body and headers."""


class Outcome(IntEnum):
    RIGHT = 0
    WRONG = 1
    ERROR_REPLY = 2
    """The server replied with an error status, or with a body that cannot be decoded."""
    UNANSWERED = 3
    UNFINISHED = 4


_FIELDS = ("due", "sent", "done", "lag_allowance", "outcome", "request", "connection")
SAMPLE = np.dtype([(name, "<f8") for name in _FIELDS])
"""One request. Times are seconds from the end of the warm-up. `lag_allowance` is the part of its
latency that a stall of the generator could explain. `request` is its number in the pool, and
`connection` that of its worker's connection, or 0 if it never had one."""

_WAIT_TIMES = ("due", "arrived", "seconds", "lag_allowance", "earlier_lag")
WAIT = np.dtype([*((name, "<f8") for name in _WAIT_TIMES), ("is_first", "?")])
"""The wait for one event of a stream that was `due` then. `arrived` is NaN if the deadline came
first. `lag_allowance` is how late the generator may have read this event, and `earlier_lag` the one
before it."""


@dataclass
class WorkerReport:
    """One worker's report to the master. Samples and errors are those since its last report."""

    worker: str
    samples: bytes = b""
    errors: dict[str, tuple[int, str]] = field(default_factory=dict)
    """A count and an example for each kind."""
    wrong: list[tuple[int, str, str]] = field(default_factory=list)
    """Row, expected and received."""
    suspects: list[int] = field(default_factory=list)
    """Requests that met a protocol error or a malformed reply."""
    kept_replies: list[KeptReply] = field(default_factory=list)
    """Those that the master judges after the run. See kept.py."""
    wrong_replies: list[tuple[int, bytes, dict[str, str]]] = field(default_factory=list)
    """Request, body and headers of the first wrong ones, for the master to say what differs."""
    excused: list[int] = field(default_factory=list)
    """The request of each reply that differed, but within `max_differing`."""
    connections: list[tuple[int, str]] = field(default_factory=list)
    """The number and address of each that got its first request."""
    waits: bytes = b""
    """For streams, an array of WAIT."""
    traces: list[tuple[int, str]] = field(default_factory=list)
    """The place in `samples` and the trace id of each request that was traced."""
    waited: int = 0
    """Requests that had to wait because no further connection was allowed."""
    clock_s: float = 0.0
    # These five are counted since the start of the run.
    measured_s: float = 0.0
    busy_s: float = 0.0
    wall_s: float = 0.0
    unsent: int = 0
    resent: int = 0
    memory_mb: float = 0.0
    feedback: dict[str, Any] | None = None
    silent_s: float = 0.0
    """Set if it gave up on a server that had not answered for this long."""
    fault: str = ""
    """Why it could not go on, when the server is not to blame."""
    final: bool = False

    def pack(self) -> dict[str, Any]:
        return vars(self)
