"""The report of `harness gate`."""

from typing import Literal

from pydantic import Field

from harness.reasons import Reason
from harness.results.base import Finding, Record, Report, Verdict
from harness.results.diff import Side

Unit = Literal["points", "relative", "deviations"]
Standing = Literal["within", "unclear", "worse"]
_VERDICTS = {"within": Verdict.PASS, "unclear": None, "worse": Verdict.FAIL}


class Slice(Record):
    column: str
    condition: str
    """Such as `= Nice`, `< 12.5` or `is missing`."""
    rows: int


class Contrast(Record):
    """One figure, for OLD and for NEW."""

    name: str
    of_class: str = ""
    """The class, if the figure is its rate."""
    slice: Slice | None = None
    old: float
    new: float
    unit: Unit
    """Of the change, its bounds and its margin, which are all fractions: a difference of shares,
    a share of OLD's figure, or a share of the standard deviation of OLD's answers."""
    change: float
    low: float | None
    high: float | None
    """The bounds of the change. Null where the evidence sets none."""
    margin: float
    """The change at which NEW is worse. It is negative if that is a fall."""
    standing: Standing
    """Whether the bounds are both within the margin, both beyond it, or neither."""
    is_required: bool = True
    """Whether a pass needs it to be `within`. Any figure that is `worse` fails."""
    more: float | None = None
    """If it is unclear, about how many times as much evidence would decide."""
    fixed: int | None = None
    broke: int | None = None
    """Rows that only NEW, or only OLD, gets right. For a regression, that it comes nearer to."""

    def amount(self, value: float | None) -> str:
        if value is None:
            return "any"
        return f"{100 * value:+,.{1 if abs(value) >= 0.1 else 2}f}" + "%" * (self.unit != "points")

    @property
    def in_words(self) -> str:
        unit = {"points": " points", "relative": "", "deviations": " of a standard deviation"}
        bounds = f"{self.amount(self.low)} to {self.amount(self.high)}"
        change = f"{self.amount(self.change)}{unit[self.unit]}"
        return f"changed by {change} ({bounds}), against a margin of {self.amount(self.margin)}"


class Quality(Record):
    """What the answers show."""

    rows: int = 0
    """Rows that both sides answered."""
    labelled: int = 0
    """Those of them on which quality was measured. With 0, only the answers were compared."""
    overall: list[Contrast] = Field(default_factory=list)
    slices_judged: int = 0
    slices_worse: int = 0
    by_slice: list[Contrast] = Field(default_factory=list)
    """The worst figure of each slice, for up to 200 slices, worst first."""
    slices_too_small: int = 0
    too_small: list[Slice] = Field(default_factory=list)
    """Up to 200 of them, largest first."""
    doubts: list[Reason] = Field(default_factory=list)
    """Why the figures cannot support a pass."""
    notes: list[Reason] = Field(default_factory=list)


class Speed(Record):
    """What the same load on both servers shows. Latencies are in milliseconds."""

    requests: int = 0
    """To each server."""
    seconds: float = 0.0
    overall: list[Contrast] = Field(default_factory=list)
    doubts: list[Reason] = Field(default_factory=list)


class GateReport(Report):
    kind: Literal["gate"] = "gate"
    old: Side
    new: Side
    data: str
    seconds: float
    breaches: list[Reason] = Field(default_factory=list)
    """How NEW breaks OLD's contract: its outputs, types and shapes, and the rows it answers."""
    quality: Quality
    speed: Speed | None = None
    """Null if a side was not a server, or if the answers had already failed."""
    notes: list[Reason] = Field(default_factory=list)

    def findings(self) -> list[Finding]:
        group = f"gate.{self.old.name}.{self.new.name}"
        message = "" if self.verdict is Verdict.PASS else self.reason
        detail = "\n".join([*self.breaches, *self.quality.notes, *self.notes])
        return [Finding(group, self.data, self.verdict, message, detail, self.seconds)] + [
            Finding(group, f"{c.name} {c.of_class}".strip(), _VERDICTS[c.standing], c.in_words)
            for c in [*self.quality.overall, *(self.speed.overall if self.speed else ())]
        ]
