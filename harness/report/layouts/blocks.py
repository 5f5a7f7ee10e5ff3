"""What a report is laid out in. The page and the Markdown summary both draw these."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, ClassVar, Literal

Tone = Literal["", "good", "bad", "warn", "known", "odd", "quiet"]


@dataclass(frozen=True)
class Toned:
    """One of our own words, with the colour that goes with it."""

    text: str
    tone: Tone = ""
    hint: str = ""


Cell = str | Toned


@dataclass(frozen=True)
class Tile:
    """A headline figure."""

    label: str
    value: str
    tone: Tone = ""


@dataclass(frozen=True)
class Table:
    shape: ClassVar[str] = "table"
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    in_summary: bool = False
    half: bool = False
    """Whether it may stand beside another block."""

    def trimmed(self) -> "Table":
        """Without the columns that no row fills."""
        filled = [any(column) for column in zip(*self.rows, strict=True)]
        rows = [list(compress(row, filled)) for row in self.rows]
        return replace(self, header=list(compress(self.header, filled)), rows=rows)

    @property
    def is_wordy(self) -> bool:
        return any(isinstance(cell, str) and len(cell) > 40 for row in self.rows for cell in row)


@dataclass(frozen=True)
class Facts:
    shape: ClassVar[str] = "facts"
    half: ClassVar[bool] = True
    title: str
    pairs: dict[str, str]
    caption: str = ""


@dataclass(frozen=True)
class Chart:
    shape: ClassVar[str] = "chart"
    title: str
    figure: dict[str, Any]
    caption: str = ""
    half: bool = True


@dataclass(frozen=True)
class Entry:
    """One result, as the panel behind a cell shows it."""

    case: str
    outcome: Toned
    details: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class MatrixCell:
    place: str
    worst: Toned
    count: str
    entries: Sequence[Entry]


@dataclass(frozen=True)
class MatrixRow:
    check: str
    level: str
    rule: str
    source: str
    cells: Sequence[MatrixCell | None]


@dataclass(frozen=True)
class Matrix:
    shape: ClassVar[str] = "matrix"
    half: ClassVar[bool] = False
    title: str
    caption: str
    columns: dict[str, list[str]]
    """The endpoints of each target."""
    families: dict[str, list[MatrixRow]]
    outcomes: Sequence[Toned]


Block = Table | Facts | Chart | Matrix


@dataclass
class View:
    """One report, laid out."""

    title: str
    tiles: list[Tile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    settings: dict[str, object] = field(default_factory=dict)


def number(value: float | None) -> str:
    """Three significant digits, or all the digits before the point."""
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
