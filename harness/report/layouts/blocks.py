"""The blocks that a report is laid out in. Layouts make them, and formats draw them."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import Flag, auto
from itertools import compress
from typing import Any, ClassVar, Literal

Tone = Literal["", "good", "bad", "warn", "known", "odd", "quiet"]
_TONES: dict[str, Tone] = {
    "pass": "good",
    "passed": "good",
    "exact": "good",
    "fail": "bad",
    "failed": "bad",
    "corrupted": "bad",
    "error": "odd",
    "inconclusive": "warn",
    "warned": "warn",
    "refused": "warn",
    "known": "known",
}


class Shown(Flag):
    """Where a block appears. The page has every block; the other formats leave out detail."""

    PAGE = 0
    TERMINAL = auto()
    SUMMARY = auto()
    EVERYWHERE = TERMINAL | SUMMARY


@dataclass(frozen=True)
class Toned:
    """One of our own words, with the colour that goes with it."""

    text: str
    tone: Tone = ""
    hint: str = ""


@dataclass(frozen=True, kw_only=True)
class Reference(Toned):
    """Words that open one result of the matrix on the page. Other formats show only the words."""

    check: str
    place: str
    case: str


Cell = str | Toned


def toned(word: str, hint: str = "") -> Toned:
    """A verdict or an outcome in its colour."""
    return Toned(str(word), _TONES.get(word, "quiet"), hint)


@dataclass(frozen=True)
class Tile:
    """A headline figure."""

    label: str
    value: str
    tone: Tone = ""


@dataclass(frozen=True)
class Entry:
    """One result in full: a heading, and labelled texts below it."""

    outcome: Toned
    title: str
    details: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Block:
    shape: ClassVar[str]
    title: str
    _: KW_ONLY
    caption: str = ""
    shown: Shown = Shown.TERMINAL
    half: bool = False
    """Whether it may stand beside another block on the page."""
    concludes: bool = False
    """Whether the terminal prints it last, where the reader looks first."""


@dataclass(frozen=True)
class TableBlock(Block):
    """Without a header, it is a list."""

    shape = "table"
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    most_rows: int = 20
    """The terminal and the summary stop after this many rows, and the page folds the rest."""
    most_characters: int | None = None
    """The terminal cuts a cell after this many characters."""
    entries: Sequence[Entry] = ()
    """The same rows in full, which the terminal prints in place of the table."""

    def trimmed(self) -> "TableBlock":
        """Without the columns that no row fills."""
        filled = [any(column) for column in zip(*self.rows, strict=True)]
        rows = [list(compress(row, filled)) for row in self.rows]
        return replace(self, header=list(compress(self.header, filled)), rows=rows)

    @property
    def is_wordy(self) -> bool:
        return any(isinstance(cell, str) and len(cell) > 40 for row in self.rows for cell in row)


@dataclass(frozen=True)
class Facts(Block):
    shape = "facts"
    pairs: dict[str, str]
    half: bool = field(default=True, kw_only=True)


@dataclass(frozen=True)
class Chart(Block):
    """A Plotly figure, which only the page can draw."""

    shape = "chart"
    figure: dict[str, Any]
    half: bool = field(default=True, kw_only=True)


@dataclass(frozen=True)
class Bar:
    label: str
    values: Sequence[float]
    """One for each series, laid end to end."""
    text: str


@dataclass(frozen=True)
class Bars(Block):
    """A bar for each name, which only the page draws. It is plain HTML, so long names wrap."""

    shape = "bars"
    series: dict[str, str]
    """The colour of each, by name."""
    bars: Sequence[Bar]
    shown: Shown = field(default=Shown.PAGE, kw_only=True)
    half: bool = field(default=True, kw_only=True)

    @property
    def longest(self) -> float:
        return max((sum(bar.values) for bar in self.bars), default=0)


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
    is_detail: bool
    """Whether the terminal leaves the row out."""


@dataclass(frozen=True)
class Matrix(Block):
    """Checks down and servers across. The summary leaves it out."""

    shape = "matrix"
    columns: dict[str, list[str]]
    """The endpoints of each target."""
    families: dict[str, list[MatrixRow]]
    outcomes: Sequence[Toned]
    """Those that occur, worst first."""


@dataclass
class Layout:
    """One report, laid out."""

    title: str
    caption: str = ""
    tiles: list[Tile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    settings: dict[str, object] = field(default_factory=dict)


def number(value: float | None) -> str:
    """Three significant digits, or all the digits before the point while those can be read."""
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"
