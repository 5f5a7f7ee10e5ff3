"""The results of checks, and the verdict that follows from them."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from harness._util.text import counted
from harness.reasons import NO_REASON, Reason
from harness.results.base import Finding, Judgement, Record, Report, Verdict
from harness.results.diff import DifferingRow, rows_text

Level = Literal["required", "recommended", "observed"]
Outcome = Literal["passed", "failed", "warned", "known", "unsupported", "inconclusive", "error"]
Measure = bool | int | float | str
SIDES = ("expected", "received")
"""What a check calls the `old` and the `new` answer of a row."""

DEAD_MODEL = "dead-model"
"""The code of a reason which shows that the model is of no use."""

_TALLY_ORDER = (
    *("failed", "error", "inconclusive", "passed"),
    *("warned", "known", "observed", "not run", "unsupported"),
)
_VERDICTS: dict[str, Verdict] = {
    "passed": Verdict.PASS,
    "failed": Verdict.FAIL,
    "error": Verdict.ERROR,
    "inconclusive": Verdict.INCONCLUSIVE,
}


class CheckInfo(Record):
    level: Level
    rule: str
    source: str


class Result(Record):
    """One check, on one endpoint of one target, in one case."""

    check: str
    target: str
    protocol: str
    endpoint: str
    case: str
    level: Level
    outcome: Outcome
    message: Reason = NO_REASON
    """What went wrong, why the check did not run, or what was observed."""
    measured: dict[str, Measure] = Field(default_factory=dict)
    retried: dict[str, int] = Field(default_factory=dict)
    """For each kind of failure, how many requests met it and were answered when sent again."""
    uncompared: list[str] = Field(default_factory=list)
    """The fields of the endpoint's replies that no judged output holds."""
    expected: str = ""
    received: str = ""
    differing: int = 0
    """How many different rows got a wrong answer."""
    worst: list[DifferingRow] = Field(default_factory=list)
    """The worst of those rows, worst first."""
    request: str = ""
    """What was sent, trimmed."""
    reply: str = ""
    known: str = ""
    """The reason that the target file gives for this deviation."""
    intermittent: bool = False
    """Whether the target file says that this deviation comes and goes."""
    adapter: str = ""
    """Set where the protocol comes from an adapter rather than from the server."""
    listed: str = ""
    """Set where the harness lists this deviation for the same server and version."""
    outage: Reason = NO_REASON
    """Set where the endpoint as a whole did not work. One result reports each such cause."""
    not_run: bool = False
    """Whether an outage that another result reports kept this check from judging anything."""
    rerun: str = ""
    command: str = ""
    """A `curl` or `grpcurl` line that sends the request again. Its secrets are shell variables."""
    files: list[str] = Field(default_factory=list)
    """The files that `command` reads, which are beside the report."""
    contents: SkipJsonSchema[dict[str, str]] = Field(default_factory=dict, exclude=True, repr=False)
    """Each of `files` in Base64, on its way to the report's folder."""
    seconds: float = 0.0

    @property
    def place(self) -> str:
        return " ".join(filter(None, (self.target, self.endpoint, self.case)))

    @property
    def resending(self) -> list[tuple[str, str]]:
        """How to send the request without the harness, as labelled lines."""
        if not self.command:
            hint = "add --report DIR to get this line, since a long or binary request needs a file"
            needs_grpcurl = any(name.endswith(".protoset") for name in self.files)
            return [("grpcurl" if needs_grpcurl else "curl", hint)] if self.files else []
        note = f"run that line in the report's folder, which has {' and '.join(self.files)}"
        if not all(name in self.command for name in self.files):
            note = (
                "if the server has no gRPC reflection, add --report DIR for a line that needs none"
            )
        line = (self.command.partition(" ")[0], self.command)
        return [line, ("note", note)] if self.files else [line]

    @property
    def verified(self) -> bool:
        return self.outcome == "passed" and self.level != "observed"

    @property
    def is_beyond_excuse(self) -> bool:
        """Whether it shows an outage or a dead model, which no `[[known]]` may cover."""
        return bool(self.outage) or any(s.code == DEAD_MODEL for s in self.message.statements)

    @property
    def standing(self) -> str:
        """The outcome, except for what was only observed and what did not run."""
        if self.not_run:
            return "not run"
        return "observed" if self.outcome == "passed" and not self.verified else self.outcome


class TargetInfo(Record):
    name: str
    server: str | None = None
    endpoints: dict[str, str]
    """The url of each, by name."""
    notes: list[Reason] = Field(default_factory=list)
    """What limits the meaning of its results."""


class Settings(Record):
    seed: int = 0
    strict: bool = False
    disruptive: bool = False
    lifecycle: bool = False
    concurrency: int = Field(default=8, ge=1)
    """The most requests in flight while every row of a file is asked."""


class ConformanceReport(Report):
    kind: Literal["conformance"] = "conformance"
    partial: bool = False
    """Whether some checks were unsupported."""
    trouble: Reason = NO_REASON
    """Why the run is incomplete, if it is."""
    settings: Settings = Settings()
    targets: list[TargetInfo] = Field(default_factory=list)
    checks: dict[str, CheckInfo] = Field(default_factory=dict)
    results: list[Result] = Field(default_factory=list)

    def details(self, result: Result, most_rows: int | None = None) -> list[tuple[str, str]]:
        """All that a reader needs to understand a result and to repeat it."""
        rows = result.worst[:most_rows]
        check = self.checks.get(result.check)
        lines = [
            ("rule", f"{check.rule} ({result.level}; {check.source})" if check else ""),
            ("known", result.known),
            ("listed", result.listed),
            ("adapter", result.adapter),
            ("retried", ", ".join(f"{n:,} after {kind}" for kind, n in result.retried.items())),
            ("expected", "" if rows else result.expected),
            ("received", "" if rows else result.received),
            ("rows", rows_text(rows, result.differing, SIDES) if rows else ""),
            ("sent", result.request),
            ("reply", result.reply),
            ("repeat", result.rerun),
            *result.resending,
        ]
        return [(label, text) for label, text in lines if text]

    def findings(self) -> list[Finding]:
        findings = [
            Finding(
                f"{result.target}.{result.endpoint}".rstrip("."),
                f"{result.check}[{result.case}]" if result.case else result.check,
                _VERDICTS.get(result.standing),
                f"{result.standing}: {result.message}" if result.message else "",
                "\n".join(f"{label}: {text}" for label, text in self.details(result)),
                result.seconds,
                (("check", result.check), ("level", result.level), ("outcome", result.standing)),
            )
            for result in self.results
        ]
        shows_verdict = any(finding.verdict == self.verdict for finding in findings)
        return findings if shows_verdict else findings + super().findings()


def judge(
    results: Sequence[Result], targets: Sequence[str], trouble: Reason = NO_REASON
) -> Judgement:
    """The verdict of a run. `trouble` says why the run itself is incomplete, if it is."""
    counts = Counter(result.standing for result in results)
    tally = ", ".join(f"{counts[word]:,} {word}" for word in _TALLY_ORDER if counts[word])
    if counts["failed"]:
        return Judgement(Verdict.FAIL, _failures(results, tally))
    if trouble:
        return Judgement(Verdict.ERROR, Reason.of(trouble))
    for standing in ("error", "inconclusive", "not run"):
        if first := next((result for result in results if result.standing == standing), None):
            why = (first.message or Reason(standing, first.check)).within(first.place)
            verdict = _VERDICTS.get(standing, Verdict.INCONCLUSIVE)
            return Judgement(verdict, Reason.joined([why, Reason("tally", tally)]))
    # A known deviation that happens as listed is verified too: it would fail the run otherwise.
    judged = {result.target for result in results if result.verified or result.outcome == "known"}
    if (idle := [name for name in targets if name not in judged]) or not targets:
        where = ", ".join(idle) or "any target"
        sentence = f"nothing was verified on {where} ({tally or 'no check ran'})"
        return Judgement(Verdict.ERROR, Reason("nothing-verified", sentence))
    return Judgement(Verdict.PASS, Reason("tally", tally))


def _failures(results: Sequence[Result], tally: str) -> Reason:
    first, *others = failures = [result for result in results if result.standing == "failed"]
    why = f", since {first.outage}" if first.outage else ""  # An outage's summary quotes nothing.
    more = f", and {counted(len(others), 'other result')}" if others else ""
    listed = sum(bool(result.listed) for result in failures)
    share = "every failure" if listed == len(failures) else f"{listed:,} of the failures"
    advice = f"the harness lists {share} for this server and version, so consider --accept"
    sentence = f"{first.check} failed on {first.place}{why}{more} ({tally})"
    return Reason("failed", sentence, advice=advice if listed else "")
