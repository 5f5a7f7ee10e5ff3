"""What load to offer, and what to demand of the server under it."""

import math
import secrets
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from harness._util.units import parse_duration
from harness.errors import HarnessError
from harness.objectives import Objective, parse_objective

LOWEST_RATE, MOST_RATE = 0.001, 1_000_000
MOST_CALLERS = 10_000
SLOWEST_REPLAY, FASTEST_REPLAY = 0.001, 1_000_000
LONGEST_S = 86_400
POOL_MB = 64.0
_MOST_POOL_MB = 2048
_MOST_STAGES = 50


def bad_option(sentence: str) -> HarnessError:
    """For a load that cannot be made as asked. The sentence may name options, but no row."""
    return HarnessError.because(sentence, code="bad-option")


def new_seed() -> int:
    return secrets.randbelow(10**9)


class Stage(NamedTuple):
    """A stretch of an open loop, whose rate goes evenly from `rate` to `end_rate`."""

    duration_s: float
    rate: float
    end_rate: float

    @property
    def requests(self) -> float:
        return self.duration_s * (self.rate + self.end_rate) / 2


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Give `rate`, `stages` or `replay` for an open loop, or `concurrency` for a closed one."""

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
    seed: int = field(default_factory=new_seed)
    """Each plan has a new one, since the rows of an earlier run may be in the server's cache."""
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
    stages: tuple[Stage, ...] = ()
    """Each is (seconds, first rate, last rate). They set `duration_s`, and `rate` to their mean."""
    trace_share: float = 0.0
    """The fraction of the requests that carry a trace header, each with a new trace id."""
    stream: bool = False
    """Whether to use the stream that the target's `[stream]` declares. A model that only streams
    needs no such word."""
    replay: float | None = None
    """The speed at which a log's calls are sent, each at its own time: 2 is twice as fast.
    `duration_s` is then the length of the busiest window, in the log's own seconds. With None, a
    log is replayed whole if that takes up to two minutes, and else for its busiest minute."""

    def __post_init__(self) -> None:
        if self.replay is not None:
            require_within("--replay", self.replay, SLOWEST_REPLAY, FASTEST_REPLAY)
            is_paced = self.rate is not None or self.concurrency is not None or self.stages
            if is_paced or self.batch != 1 or self.arrivals != "even":
                raise bad_option(
                    "--replay takes its times and sizes from the log; leave out --rate, "
                    "--concurrency, --stage, --batch and --arrivals"
                )
        if self.stages:
            self._follow_stages()
        if self.rate is not None and self.concurrency is not None:
            raise bad_option("give --rate (open loop) or --concurrency (closed loop), not both")
        require_within("--rate", self.rate, LOWEST_RATE, MOST_RATE)
        require_within("--concurrency", self.concurrency, 1, MOST_CALLERS)
        require_within("--connections", self.connections, 1, MOST_CALLERS)
        require_within("--pool-mb", self.pool_mb, 0.001, _MOST_POOL_MB)
        require_within("--duration", self.duration_s, 0.001, LONGEST_S, " s")
        require_within("--warmup", self.warmup_s, 0, LONGEST_S, " s")
        require_within("--timeout", self.timeout_s, 0.001, LONGEST_S, " s")
        require_within("--batch", self.batch, 1, 1_000_000)
        require_within("--seed", self.seed, 0, 2**53)
        require_within("--trace", self.trace_share * 100, 0, 100, "%")
        end_s = (self.duration_s or LONGEST_S) / (self.replay or 1)
        for second, _ in self.commands:
            require_within("--run-at", second, 0, end_s, " s")
        if self.arrivals not in ("even", "poisson") or self.client not in ("tuned", "stock"):
            raise bad_option("--arrivals is even or poisson, and --client is tuned or stock")
        if self.arrivals == "poisson" and self.rate is None:
            raise bad_option("--arrivals poisson needs --rate; a closed loop has no schedule")
        self.parsed_objectives()

    def _follow_stages(self) -> None:
        stages = tuple(Stage(*stage) for stage in self.stages)
        require_within("the number of stages", len(stages), 1, _MOST_STAGES)
        for stage in stages:
            require_within("the time of a --stage", stage.duration_s, 0.001, LONGEST_S, " s")
            for rate in (stage.rate, stage.end_rate):
                require_within("the rate of a --stage", rate, 0, MOST_RATE)
            if not stage.requests:
                raise bad_option("a --stage may begin or end at a rate of 0, but not stay there")
        duration_s = sum(stage.duration_s for stage in stages)
        require_within("the time of all stages", duration_s, 0, LONGEST_S, " s")
        mean = sum(stage.requests for stage in stages) / duration_s
        if self.concurrency is not None or self.rate not in (None, mean):
            raise bad_option("--stage sets the rate itself; leave out --rate and --concurrency")
        for name, value in {"stages": stages, "rate": mean, "duration_s": duration_s}.items():
            object.__setattr__(self, name, value)

    def rate_at(self, second: float) -> float | None:
        """Counted from the end of the warm-up, which has the first stage's first rate."""
        if self.rate is not None and second >= (self.duration_s or math.inf):
            return 0.0
        for duration_s, rate, end_rate in self.stages:
            if second < duration_s:
                return rate + (end_rate - rate) * max(second, 0) / duration_s
            second -= duration_s
        return self.rate

    def scaled(self, share: float) -> "Plan":
        """This open loop, with every rate multiplied by `share`."""
        stages = tuple(Stage(s.duration_s, s.rate * share, s.end_rate * share) for s in self.stages)
        return replace(self, rate=None if stages else (self.rate or 0) * share, stages=stages)

    def require_loop(self) -> None:
        """Only under a locustfile, where Locust's users are the callers, may both be left out."""
        if self.rate is None and self.concurrency is None and self.replay is None:
            raise bad_option(
                "give --rate N (open loop) or --concurrency N (closed loop), or --replay SPEED"
            )

    def parsed_objectives(self) -> list[Objective]:
        try:
            return [parse_objective(text) for text in self.objectives]
        except ValueError as error:
            raise bad_option(str(error)) from None

    @property
    def pool_bytes(self) -> int:
        return int(self.pool_mb * 2**20)

    @property
    def expected_requests(self) -> float:
        if self.rate is None or self.duration_s is None:
            return math.inf
        return (self.rate_at(0) or 0) * self.warmup_s + self.rate * self.duration_s


def option_seconds(name: str, text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise bad_option(f"{name}: {error}") from None


def option_share(name: str, text: str) -> float:
    """The sign is required, because a bare 1 could mean one in a hundred, or all."""
    with suppress(ValueError):
        if text.endswith("%"):
            return float(text[:-1]) / 100
    raise bad_option(f"{name} takes a percentage like 1% or 100%, not {text!r}")


def parse_stage(text: str) -> Stage:
    """`30s:100` holds a rate, and `1m:100-500` ramps from one to another."""
    time, _, rates = text.partition(":")
    first, is_ramp, last = rates.partition("-")
    try:
        return Stage(parse_duration(time), float(first), float(last if is_ramp else first))
    except ValueError:
        raise bad_option(
            f"--stage takes a time and a rate like 30s:100, or a ramp like 1m:100-500, not {text!r}"
        ) from None


def require_within(name: str, value: float | None, low: float, high: float, unit: str = "") -> None:
    if value is not None and not low <= value <= high:
        raise bad_option(f"{name} must be from {low:,} to {high:,.0f}{unit}, not {value:g}")
