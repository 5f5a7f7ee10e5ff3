"""The reports of `harness diff` and `harness record`."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from harness._util.text import counted, numbered, sanitize
from harness.reasons import Reason
from harness.results.base import Finding, Record, Report, Verdict

Problem = Literal["value", "label", "form", "refused by old", "refused by new"]
_MOST_CHARACTERS = 400
_ROWS_IN_A_FINDING = 10


class Side(Record):
    """Where one side's answers came from."""

    name: str
    protocol: str
    server: str | None = None
    recording: str | None = None
    """The file that held the answers, if the server itself was not asked."""
    connections: int | None = None
    """How many connections the answers were spread over."""
    streamed: bool = False
    """Whether the answers came on streams."""
    declared: dict[str, str] = Field(default_factory=dict)
    """By table of the target file, what callers depend on, such as the dialect of `stream`."""

    @property
    def title(self) -> str:
        how = (self.protocol, self.streamed and "streamed", self.recording and "recorded")
        return f"{self.name} ({', '.join(word for word in how if word)})"


class Spread(Record):
    """How far apart two sets of answers are, in one output."""

    rows: int = 0
    differing: int = 0
    max_abs_error: float = 0.0
    mean_abs_error: float = 0.0
    rms_error: float = 0.0
    changed: int | None = None
    """Rows that differ in more than the size of a number: in an id, a text, a null or a shape."""


class DifferingElement(Record):
    position: int
    """Its place in the row's flattened vector, counted from 0."""
    row: int
    old: float
    new: float
    error: float


class CosineBin(Record):
    """The rows whose `1 - cosine` is under `below`, and that are in no earlier bin."""

    below: float
    rows: int


class Similarity(Record):
    """How alike the vectors of a wide output are. Rows where OLD is all zero are left out."""

    rows: int
    lowest_cosine: float
    mean_cosine: float
    same_top_1: int
    """Rows whose highest position is the same."""
    same_top_5: int
    """Rows whose five highest positions are the same set."""
    max_relative_error: float
    """The length of a row's difference, as a share of the length of OLD's vector."""
    histogram: list[CosineBin] = Field(default_factory=list)
    worst_elements: list[DifferingElement] = Field(default_factory=list)


class Ranking(Record):
    """How alike the lists of an output are, where each is sorted by score."""

    k: int
    mean_overlap: float
    """The share of OLD's first k ids that are among NEW's first k."""
    lowest_overlap: float
    rank_correlation: float | None = None
    """The mean of Spearman's, over the ids that both sides list. None if they share too few."""

    @property
    def text(self) -> str:
        overlap = f"overlap at {self.k} is {self.mean_overlap:.3g}"
        if self.rank_correlation is None:
            return overlap
        return f"{overlap}, rank correlation {self.rank_correlation:.3g}"


class OutputDiff(Spread):
    name: str
    p50_error: float | None = None
    """The median of the rows' largest errors. Each percentile is right within 5%."""
    p90_error: float | None = None
    p99_error: float | None = None
    ranking: Ranking | None = None
    flipped: int | None = None
    """Rows whose label changed, each counted in one output only. None for an output that has
    neither labels nor class scores."""
    noise: Spread | None = None
    """The same figures for OLD against itself."""
    within_noise: bool = False
    """Its rows differ, but not clearly more than OLD differs from itself."""
    rule: str = ""
    """The bounds that were applied, in words."""
    breaches: list[str] = Field(default_factory=list)
    """The rules that rows broke, other than `rtol` and `atol`."""
    similarity: Similarity | None = None
    """For vectors of six numbers or more."""


class ErrorBin(Record):
    """The rows whose largest error is in `low <= error < high`. Both are 0 for equal answers."""

    low: float
    high: float
    rows: int
    differing: int
    """Those of them that are outside the tolerance."""


class DifferingRow(Record):
    """A row with two answers. For a check, `old` is the expected one and `new` the received."""

    row: int
    """Its place among the file's rows, counted from 1."""
    name: str | None = None
    """What the file calls it, such as the name of a picture."""
    problem: Problem
    error: float | None = None
    """None where the difference is not a number."""
    inputs: dict[str, Any] = Field(default_factory=dict)
    old: dict[str, Any] = Field(default_factory=dict)
    """The answer by output, or `refused` and the server's words. Long values are cut short, and
    the part of one that differs most is added under a name such as `embedding[700]`."""
    new: dict[str, Any] = Field(default_factory=dict)
    differences: list[str] = Field(default_factory=list)
    """For an answer with structure, the worst places, such as `entities[2].start: 14, was 13`."""

    @property
    def texts(self) -> tuple[str, str, str]:
        """`old`, `new` and `inputs`, each as one short line."""
        old, new, inputs = _answer(self.old), _answer(self.new), _pairs(self.inputs)
        return _short(old), _short(new), _short(inputs)


def _short(text: str) -> str:
    return sanitize(text, _MOST_CHARACTERS).replace("\n", "\\n")


def _answer(outputs: dict[str, Any]) -> str:
    return value_text(*outputs.values()) if len(outputs) == 1 else _pairs(outputs)


def _pairs(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {value_text(value)}" for name, value in values.items())


def value_text(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(value_text, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {value_text(inner)}' for key, inner in value.items())}}}"
    return f"{value:.9g}" if isinstance(value, float) else "null" if value is None else repr(value)


def share_shown(shown: int, differing: int) -> str:
    """Says whether a list of the worst rows is whole."""
    whole = counted(differing, "differing row")
    return f"the {shown:,} worst of {whole}" if shown < differing else f"{whole}, worst first"


def rows_text(rows: Sequence[DifferingRow], differing: int, sides: tuple[str, str]) -> str:
    """The worst rows as plain lines, for where no table fits."""
    lines = [share_shown(len(rows), differing)] if differing > 1 else []
    for row in rows:
        error = "" if row.error is None else f", error {row.error:.3g}"
        lines.append(f"row {numbered(row.row, row.name)}{error}")
        labelled = list(zip((*sides, "inputs"), row.texts, strict=True))
        if row.differences:
            labelled[:2] = [("differs", _short(text)) for text in row.differences]
        lines += [f"  {label:<9}{text}" for label, text in labelled if text]
    return "\n".join(lines)


class Flip(Record):
    output: str
    old: str
    new: str
    rows: int


class Pattern(Record):
    """Something that is true of many differing rows and of few others."""

    column: str
    condition: str
    """Such as `is missing` or `>= 12.5`."""
    share_of_differing: float
    share_of_others: float


class DiffReport(Report):
    kind: Literal["diff"] = "diff"
    old: Side
    new: Side
    data: str
    rows: int
    """Rows that were compared: answered by one side at least, and skipped by neither."""
    differing: int
    """Includes the rows that only one side refused."""
    max_abs_error: float
    """The largest of the differences that are numbers."""
    total_rows: int = 0
    """Rows that the run set out to compare."""
    flipped: int = 0
    refused_by_old: int = 0
    refused_by_new: int = 0
    refused_by_both: int = 0
    skipped: int = 0
    """Rows that one side's encoding cannot carry."""
    rtol: float = 0.0
    atol: float = 0.0
    rule: str = ""
    """The general bounds in words, with `max_differing`."""
    seconds: float = 0.0
    stopped: Reason | None = None
    """Why the run ended before its last row."""
    outputs: list[OutputDiff] = Field(default_factory=list)
    changes: list[Reason] = Field(default_factory=list)
    """Outputs that are missing, or of another type or shape."""
    causes: list[Reason] = Field(default_factory=list)
    """Known mistakes that would explain the differences, each with its fix."""
    notes: list[Reason] = Field(default_factory=list)
    histogram: list[ErrorBin] = Field(default_factory=list)
    """Equal answers, then a bin per power of ten. Only rows whose difference is a number."""
    worst: list[DifferingRow] = Field(default_factory=list)
    flips: list[Flip] = Field(default_factory=list)
    patterns: list[Pattern] = Field(default_factory=list)
    examples: list[Reason] = Field(default_factory=list)
    """The words of the first refusals and skips, which may quote a row."""

    def findings(self) -> list[Finding]:
        group = f"diff.{self.old.name}.{self.new.name}"
        worst = self.worst[:_ROWS_IN_A_FINDING]
        rows = [rows_text(worst, self.differing, ("OLD", "NEW"))] if worst else []
        detail = "\n".join([*self.changes, *self.causes, *self.notes, *rows])
        figures = {"rows": self.rows, "differing": self.differing}
        properties = tuple((name, str(value)) for name, value in figures.items())
        message = "" if self.verdict is Verdict.PASS else self.reason
        return [Finding(group, self.data, self.verdict, message, detail, self.seconds, properties)]


class RecordReport(Report):
    kind: Literal["record"] = "record"
    source: Side
    file: str
    rows: int
    answered: int
    notes: list[Reason] = Field(default_factory=list)
