"""What a load run measured."""

import re
from typing import Any, Literal

from pydantic import Field, model_validator

from harness._util.text import numbered
from harness.reasons import Reason
from harness.results.base import Finding, Record, Report, Verdict

USUAL_PERCENTILES = {50: "p50", 90: "p90", 95: "p95", 99: "p99", 99.9: "p999", 100: "max"}
"""Those that have a field of their own in `Percentiles`."""
WARM_SHARE = 0.05
"""A cache that was filled before a run may answer this share of its requests."""


def percentile_name(percentile: float) -> str:
    return "max" if percentile == 100 else f"p{percentile:.12g}"


class Percentiles(Record):
    """Milliseconds, to three digits."""

    p50: float = 0.0
    p90: float = 0.0
    p95: float = 0.0
    p99: float = 0.0
    p999: float = 0.0
    max: float = 0.0
    others: dict[str, float] = Field(default_factory=dict)
    """Any further ones that an objective names, such as `p99.99`."""

    def at(self, percentile: float) -> float | None:
        """None if it was not recorded."""
        if percentile in USUAL_PERCENTILES:
            return float(getattr(self, USUAL_PERCENTILES[percentile]))
        return self.others.get(percentile_name(percentile))


class Usage(Record):
    """Of the server's processes, where the target names its `pid`."""

    cpu_cores: float
    memory_mb: float


class MemoryTrend(Record):
    """The server's memory after the first and the last second in which it was read."""

    first_mb: float
    last_mb: float
    growth_kb: float | None = None
    """What each request added, if it grew with the requests throughout the run."""


class Timing(Record):
    """One kind of wait within streams."""

    count: int = 0
    """How many were measured. With none, the percentiles mean nothing."""
    ms: Percentiles = Field(default_factory=Percentiles)
    histogram: str = ""
    """In microseconds, in HdrHistogram's compressed form."""
    curve: list[tuple[float, float]] = Field(default_factory=list)
    """Pairs of percentile and milliseconds. A single second has none."""


class StreamFigures(Record):
    """Of the streams that were due in a run, a stage or a second.

    Each stream counts as one request, whose latency is the time to its end.
    """

    events: int
    events_per_s: float
    """Of the events that arrived in that time, whenever their streams were due."""
    first_event: Timing
    """From the scheduled send. A stream that timed out without an event counts with its wait."""
    gap: Timing
    """From one event of a stream to the next."""


class Second(Record):
    """The requests that were due in one second of the run."""

    second: int
    """Counted from the end of the warm-up."""
    requests: int
    errors: int
    wrong: int
    answered: int
    """Answers that arrived in this second, whenever they were due. Errors are not among them."""
    latency_ms: Percentiles
    histogram: str = ""
    """Latency in microseconds, in HdrHistogram's compressed form."""
    ready: bool | None = None
    """Whether the server said so each time. Asked only around commands."""
    unready_s: float | None = None
    """When in this second it first did not, counted from the end of the warm-up."""
    server_usage: Usage | None = None
    """Here, memory is resident size, in which a page counts for each process that shares it."""
    reported_memory_mb: float | None = None
    """What the target's `[metrics]` gave at the end of this second."""
    streams: StreamFigures | None = None

    @property
    def memory_mb(self) -> float | None:
        return self.server_usage.memory_mb if self.server_usage else self.reported_memory_mb


class FaultSecond(Record):
    """The errors and wrong answers that came in one second, whenever their requests were due."""

    first_s: float
    """When the first of them came, counted from the end of the warm-up."""
    errors: int = 0
    wrong: int = 0


class Queue(Record):
    """How the service time changed over an open-loop run."""

    state: Literal["growing", "rising", "steady", "draining", "unclear"]
    """It is `rising` where it seems to grow, but too little or too briefly to be sure."""
    growth: float
    """Seconds gained each second. A server offered 5% more than it can serve shows 0.05."""
    margin: float
    """With 95% confidence, the true growth is no more than this far above, and likewise below."""
    rise_s: float = 0.0
    """The seconds gained in all."""
    lag_s: float = 0.0
    """How much of that the generator's lag could explain."""

    @property
    def least_growth(self) -> float:
        return self.growth - self.margin


class ObjectiveResult(Record):
    objective: str
    kind: Literal["latency", "errors", "first_event", "gap", "events"]
    percentile: float
    bound: float
    """A fraction of the requests for errors, a number a second for events, and otherwise
    milliseconds. So is `measured`."""
    measured: float
    verdict: Verdict
    reason: Reason
    limit: Literal["samples", "generator"] | None = None
    """What made it inconclusive."""


class StageResult(Record):
    """The requests that were due in one stage."""

    start_s: float
    duration_s: float
    rate: float
    end_rate: float
    requests: int
    errors: int
    wrong: int
    """Without those found only by asking again after the run."""
    latency_ms: Percentiles
    queue: Queue | None = None
    objectives: list[ObjectiveResult] = Field(default_factory=list)
    streams: StreamFigures | None = None

    @property
    def rates(self) -> str:
        ramp = f" to {self.end_rate:,.6g}" if self.end_rate != self.rate else ""
        return f"{self.rate:,.6g}{ramp}"


class WrongAnswer(Record):
    row: int
    """In the data file, counted from 1."""
    expected: str
    received: str
    name: str | None = None
    """What the file calls the row, such as the name of a picture."""
    inputs: str = ""
    """The row's inputs, as one short line."""


class ErrorKind(Record):
    kind: str
    count: int
    example: str
    """May quote a reply."""


class Generator(Record):
    """The health of our own side."""

    lag_ms: Percentiles
    """How late requests were sent."""
    workers: int
    lost_workers: list[str] = Field(default_factory=list)
    busiest_cpu: float
    """The share of one core that the busiest worker used."""
    cpu_us_per_request: float
    memory_mb: float
    """Of the largest worker."""
    unsent: int = 0
    """Requests that were due but that the generator never got to."""
    resent: int = 0
    """Requests sent again because the server closed a connection without taking them."""
    cpu_us_per_event: float | None = None
    """For streams, the same CPU time divided among their events."""


class CacheTest(Record):
    """The service times of first sends beside those of repeats, as medians."""

    first_ms: float
    repeat_ms: float
    found: bool
    """Whether repeats were so much faster that a cache must have answered them."""


class Pool(Record):
    """The different requests that a run could send."""

    requests: int
    is_full: bool
    """Whether `--pool-mb`, and not the data, set that number."""
    distinct: int
    """How many different requests were sent, the warm-up included."""
    repeated: int
    """How many of the measured requests had been sent before."""
    cache: CacheTest | None = None
    """Absent if there were too few first sends or repeats to compare."""
    warm: int = 0
    """How many of the others were answered by a cache that was filled before the run."""
    asked_again: int | None = None
    """Without `expected`, how many different requests were verified after the run."""


class ConnectionUse(Record):
    """The measured requests of one connection."""

    address: str
    requests: int
    wrong: int
    errors: int
    slow: int
    """Answers that took over twice as long as the quickest quarter at the time."""


class Connections(Record):
    used: int
    addresses: list[str]
    waited: int
    """Requests that had to wait because the generator was allowed no further connection."""
    wrong_cluster: int
    """How many connections had far more than their share of the wrong answers."""
    error_cluster: int
    slow_cluster: int
    listed: list[ConnectionUse]
    """At most 32: those in a cluster, and then the busiest."""


class CommandRun(Record):
    """A user's command, run during the load."""

    command: str
    """Its program alone, or nothing if it does not begin with one."""
    at_s: float
    ended_s: float | None = None
    exit_code: int | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_secrets(cls, keys: Any) -> Any:
        """Arguments and output may hold secrets. Reports of earlier releases have both."""
        if not (isinstance(keys, dict) and isinstance(command := keys.get("command"), str)):
            return keys
        program = re.match(r"[\w./~-]+(?=[\s;&|<>]|$)", command)
        others = {key: value for key, value in keys.items() if key != "output"}
        return others | {"command": program[0] if program else ""}


class FeedbackCounts(Record):
    """Feedback calls, sent by the locustfiles after each answer."""

    accepted: int = 0
    rewarded: int = 0
    failed: int = 0
    skipped: int = 0
    """Left out because too many were still in flight."""
    example: str = ""


class TracedRequest(Record):
    trace_id: str
    at_s: float
    """When it was due, counted from the end of the warm-up."""
    service_ms: float
    """From the actual send, since the generator's lag is in no span."""
    row: int
    """Its first row in the data file, counted from 1."""


class Traces(Record):
    """The requests that carried a trace header. The lists are bounded, and the counts are not."""

    share: float
    """The fraction of the requests that were to be traced."""
    propagation: str
    """The name of the header."""
    traced: int
    traced_wrong: int
    """This includes the warm-up, where a wrong answer also fails the run."""
    traced_failed: int
    slowest: list[TracedRequest]
    """Of those that did not fail."""
    wrong: list[TracedRequest]
    failed: list[TracedRequest]


class LoggedSecond(Record):
    """What the log says of the calls that one second of a replay sent."""

    rate: float
    """Production's requests a second, at its own speed."""
    p50_ms: float | None = None
    p99_ms: float | None = None


class Replay(Record):
    """The part of a log that a run sent."""

    began: float
    """Its logged start, in seconds since 1970."""
    length_s: float
    """In the log's own seconds, as is `log_s`."""
    requests: int = 0
    """Before a sampled log was scaled, as are `rows`."""
    rows: int = 0
    laps: int = 1
    """How often the log was played. A search repeats one that is shorter than a step."""
    log_s: float
    log_calls: int
    sampling_rate: float | None = None
    """The share of production's calls that the log holds, if it is a sample."""
    split_calls: int = 0
    """Calls that went as several requests, since the endpoint cannot take their rows together."""
    seconds: list[LoggedSecond] = Field(default_factory=list)


class LoadSettings(Record):
    loop: Literal["open", "closed"]
    rate: float | None
    concurrency: int | None
    arrivals: Literal["even", "poisson"]
    duration_s: float | None
    warmup_s: float
    timeout_s: float
    batch: int
    client: Literal["tuned", "stock"]
    encoding: str
    data: str
    rows: int
    """How many different rows the pool held."""
    skipped_rows: int
    seed: int
    connections: int | None = None
    pool_mb: float | None = None
    allow_cache: bool = False
    stream: bool = False
    """Whether each request was a stream, so that its latency is the time to the stream's end."""
    replay: float | None = None
    """The speed at which a log was replayed. `rate` is then the mean, and sizes are the log's."""

    @property
    def pace(self) -> float:
        """What a capacity search varies."""
        return self.replay or self.rate or 0


class LoadFigures(Record):
    """All that a run measured, before it is judged."""

    target: str
    server: str | None = None
    protocol: str
    endpoint: str
    adapter: str | None = None
    data_notes: list[Reason] = Field(default_factory=list)
    """What was chosen and left out in reading the rows."""
    uncompared: Reason | None = None
    """Names the fields of the reply that were not compared."""
    settings: LoadSettings
    checked_against: Literal["expected", "self", "form"]
    """The data's answers; each row's own answer when sent alone; or only the reply's form."""
    telling_rows: int | None = None
    """How many answered rows have another answer than the commonest, as a mix-up needs to show."""
    requests: int
    errors: int
    verified: int
    """Replies that were checked and right."""
    wrong: int
    rows_may_differ: bool = False
    """Whether the target has a `max_differing`. Replies within it are not counted as wrong."""
    wrong_in_warmup: int = 0
    errors_in_warmup: int = 0
    """They are not in `errors`, and do not change the verdict."""
    unfinished: int = 0
    """Still in flight when the run was stopped. They are in `requests` and the percentiles."""
    measured_s: float
    achieved_rps: float
    """Answers a second. Requests that were shed or failed do not count."""
    queue: Queue | None = None
    """Absent for a closed loop, stages, a replay with bursts, and under ten requests."""
    latency_ms: Percentiles
    """From the scheduled send."""
    service_ms: Percentiles
    """From the actual send, so without the generator's lag."""
    first_request_ms: float | None = None
    """Of the request that went alone before the warm-up, with the time to connect."""
    curve: list[tuple[float, float]] = Field(default_factory=list)
    """Pairs of percentile and latency, denser towards the tail."""
    histogram: str = ""
    """Latency in microseconds, in HdrHistogram's compressed form."""
    seconds: list[Second] = Field(default_factory=list)
    fault_seconds: list[FaultSecond] = Field(default_factory=list)
    """Only the seconds that had any. A timeout may come after the last of `seconds`."""
    stages: list[StageResult] = Field(default_factory=list)
    """With stages, `objectives` has each one's worst result, and `settings.rate` is the mean."""
    mix: dict[str, float] | None = None
    """The rate of each other target that the same run loaded. Null if that was not recorded."""
    in_progress: bool = False
    """Whether this was saved while the run was still going."""
    wrong_examples: list[WrongAnswer] = Field(default_factory=list)
    error_kinds: list[ErrorKind] = Field(default_factory=list)
    generator: Generator
    pool: Pool | None = None
    connections: Connections | None = None
    server_usage: Usage | None = None
    server_memory: MemoryTrend | None = None
    """From the target's `pid`, or else its `[metrics]`."""
    commands: list[CommandRun] = Field(default_factory=list)
    feedback: FeedbackCounts | None = None
    streams: StreamFigures | None = None
    """Absent for unary requests."""
    traces: Traces | None = None
    replay: Replay | None = None
    interrupted: bool = False

    @property
    def measures_a_cache(self) -> bool:
        """Whether a cache answered requests that the model should have had to answer."""
        if not (self.pool and self.pool.cache and self.pool.cache.found):
            return False
        is_flattered = self.pool.repeated > 0 or self.pool.warm > WARM_SHARE * self.requests
        return is_flattered and not self.settings.allow_cache


class LoadReport(LoadFigures, Report):
    kind: Literal["load"] = "load"
    objectives: list[ObjectiveResult] = Field(default_factory=list)
    limit: Literal["samples", "generator"] | None = None
    """What made the verdict inconclusive."""

    def findings(self) -> list[Finding]:
        group = f"load.{self.target}.{self.endpoint}"
        each = [Finding(group, o.objective, o.verdict, o.reason) for o in self.objectives]
        each += [
            Finding(group, f"{o.objective} in stage {number}", o.verdict, o.reason)
            for number, stage in enumerate(self.stages, 1)
            for o in stage.objectives
        ]
        faults = [
            f"row {numbered(w.row, w.name)}: expected {w.expected}, received {w.received}"
            + f", for {w.inputs}" * bool(w.inputs)
            for w in self.wrong_examples
        ]
        faults += [f"{error.count:,} {error.kind}: {error.example}" for error in self.error_kinds]
        run = Finding(group, "run", self.verdict, self.reason, "\n".join(faults), self.measured_s)
        return [run, *each]
