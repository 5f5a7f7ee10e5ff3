"""What load to offer, and what to demand of the server under it."""

import math
from dataclasses import dataclass
from typing import Literal

from harness._util.units import parse_duration
from harness.errors import HarnessError
from harness.objectives import Objective, parse_objective

MOST_RATE = 1_000_000
MOST_CALLERS = 10_000
LONGEST_S = 86_400
POOL_MB = 64.0
_MOST_POOL_MB = 2048


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Give `rate` for an open loop or `concurrency` for a closed one."""

    rate: float | None = None
    """Requests a second, sent on schedule whatever the server does."""
    concurrency: int | None = None
    """Callers, each of which waits for its reply before it sends again."""
    duration_s: float | None = 30.0
    """The measured time, which follows the warm-up. None runs until stopped."""
    warmup_s: float = 1.0
    objectives: tuple[str, ...] = ()
    """Such as `p99<50ms` and `errors<0.1%`."""
    protocol: str | None = None
    """An endpoint's name or protocol. The target's first, if left out."""
    encoding: str | None = None
    data: str | None = None
    batch: int = 1
    arrivals: Literal["even", "poisson"] = "even"
    seed: int = 0
    client: Literal["tuned", "stock"] = "tuned"
    connections: int | None = None
    """The most for each worker. If left out, it uses 8, and more rather than wait for one."""
    pool_mb: float = POOL_MB
    """The memory for different requests. They repeat once all have been sent."""
    allow_cache: bool = False
    """Whether a run may pass although a cache answers the repeats."""
    timeout_s: float | None = None
    """The deadline of one request. The target's, if left out."""
    commands: tuple[tuple[float, str], ...] = ()
    """Shell commands, each with the measured second at which it starts."""

    def __post_init__(self) -> None:
        if self.rate is not None and self.concurrency is not None:
            raise HarnessError("give --rate (open loop) or --concurrency (closed loop), not both")
        require_within("--rate", self.rate, 0.001, MOST_RATE)
        require_within("--concurrency", self.concurrency, 1, MOST_CALLERS)
        require_within("--connections", self.connections, 1, MOST_CALLERS)
        require_within("--pool-mb", self.pool_mb, 0.001, _MOST_POOL_MB)
        require_within("--duration", self.duration_s, 0.001, LONGEST_S, " s")
        require_within("--warmup", self.warmup_s, 0, LONGEST_S, " s")
        require_within("--timeout", self.timeout_s, 0.001, LONGEST_S, " s")
        require_within("--batch", self.batch, 1, 1_000_000)
        require_within("--seed", self.seed, 0, 2**53)
        for second, _ in self.commands:
            require_within("--run-at", second, 0, self.duration_s or LONGEST_S, " s")
        if self.arrivals not in ("even", "poisson") or self.client not in ("tuned", "stock"):
            raise HarnessError("--arrivals is even or poisson, and --client is tuned or stock")
        if self.arrivals == "poisson" and self.rate is None:
            raise HarnessError("--arrivals poisson needs --rate; a closed loop has no schedule")
        self.parsed_objectives()

    def require_loop(self) -> None:
        """Only under a locustfile, where Locust's users are the callers, may both be left out."""
        if self.rate is None and self.concurrency is None:
            raise HarnessError("give --rate N (open loop) or --concurrency N (closed loop)")

    def parsed_objectives(self) -> list[Objective]:
        try:
            return [parse_objective(text) for text in self.objectives]
        except ValueError as error:
            raise HarnessError(str(error)) from None

    @property
    def pool_bytes(self) -> int:
        return int(self.pool_mb * 2**20)

    @property
    def expected_requests(self) -> float:
        if self.rate is None or self.duration_s is None:
            return math.inf
        return self.rate * (self.warmup_s + self.duration_s)


def option_seconds(name: str, text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise HarnessError(f"{name}: {error}") from None


def require_within(name: str, value: float | None, low: float, high: float, unit: str = "") -> None:
    if value is not None and not low <= value <= high:
        raise HarnessError(f"{name} must be from {low:,} to {high:,.0f}{unit}, not {value:g}")
