"""The report of `harness explore`."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from harness._util.text import counted, numbered
from harness.reasons import Reason
from harness.results.base import Finding, Record, Report, Verdict
from harness.results.diff import DifferingRow, Side

RowKind = Literal[
    "from the file", "recombined", "missing values", "ends of ranges", "rare categories",
    "equal columns", "unusual text", "unusual tensors", "unusual values together", "new values",
    "boundaries", "near misses",
]  # fmt: skip
Trouble = Literal["difference", "refusal", "server error", "malformed reply", "null", "silence"]


class RowsTried(Record):
    kind: RowKind
    rows: int
    answered: int
    """By every side. The others were refused, or could not be encoded."""


class ExploreFinding(Record):
    """One cause, shown by the row with the fewest changes from one of the user's."""

    trouble: Trouble
    what: Reason
    found_among: RowKind
    example: DifferingRow
    """`row` is the user's row, and `inputs` include the changes."""
    sides: list[str] = Field(default_factory=list)
    """Who gave the example's `old` and `new` answers."""
    changed: list[str] = Field(default_factory=list)
    changes: dict[str, str] = Field(default_factory=dict)
    """The new value of each input in `changed`."""
    batch: int = 1
    """The rows in the request that shows it. After a silence, any of them may be the cause."""
    beside: list[str] = Field(default_factory=list)
    """The first few of the request's other rows."""
    depends_on: list[str] = Field(default_factory=list)
    """The inputs in which another value ended the trouble."""
    rows: int = 1
    """How many of the rows tried were put down to this cause."""
    recombined: int = 0
    """How many of those were plain recombinations of the user's values."""

    @staticmethod
    def row_text(row: str, changes: Mapping[str, str]) -> str:
        pairs = [f"{name} = {value}" for name, value in changes.items()]
        changed = " and ".join([*pairs[:4], f"{len(pairs) - 4:,} more"] if pairs[5:] else pairs)
        return f"{row}, with {changed}" if changed else row

    @property
    def text(self) -> str:
        """Such as "row 17, with amount = 237.45"."""
        changes = {name: self.changes.get(name, "...") for name in self.changed}
        row = self.row_text(f"row {numbered(self.example.row, self.example.name)}", changes)
        others = self.beside[0] if len(self.beside) == 1 else counted(self.batch - 1, "other row")
        link = "or else" if self.trouble == "silence" else "in a batch with"
        return f"{row}, {link} {others}" if self.batch > 1 else row


class ExploreReport(Report):
    kind: Literal["explore"] = "explore"
    sides: list[Side]
    """The target, or OLD and NEW."""
    views: list[str] = Field(default_factory=list)
    """The endpoints and encodings that were asked."""
    data: str
    rule: str
    seed: int
    seconds: float
    tried: list[RowsTried]
    found: list[ExploreFinding] = Field(default_factory=list)
    suspect_recombined: int = 0
    """The plain recombinations that looked wrong, whether or not a finding explains them."""
    notes: list[Reason] = Field(default_factory=list)

    @property
    def recombined(self) -> int:
        return sum(each.rows for each in self.tried if each.kind == "recombined")

    def details(self, finding: ExploreFinding) -> list[tuple[str, str]]:
        *answers, inputs = finding.example.texts
        seen = f"in {finding.recombined:,} of {counted(self.recombined, 'plain recombination')}"
        seen += f", and {counted(finding.rows, 'row')} in all"
        beside = finding.beside if finding.batch > 2 else []
        details = [("row", finding.text), *(("beside", row) for row in beside)]
        details += [
            ("answer", f"{s}: {a}") for s, a in zip(finding.sides, answers, strict=False) if a
        ]
        details += [("inputs", inputs), ("depends", ", ".join(finding.depends_on))]
        details += [("seen", seen)] * (finding.trouble != "silence")
        return [(label, text) for label, text in details if text]

    def findings(self) -> list[Finding]:
        group = ".".join(["explore", *(side.name for side in self.sides)])
        lines = [
            line
            for each in self.found
            for line in (each.what, *(f"  {label:<9}{text}" for label, text in self.details(each)))
        ]
        message = "" if self.verdict is Verdict.PASS else self.reason
        detail = "\n".join([*lines, *self.notes])
        return [Finding(group, self.data, self.verdict, message, detail, self.seconds)]
