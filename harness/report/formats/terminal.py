"""A report in the terminal. It ends with the verdict, since the reader sees the end first."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

from rich.columns import Columns
from rich.console import Console
from rich.measure import measure_renderables
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from harness._util.text import sanitize
from harness.report.layouts import layouts_of
from harness.report.layouts.blocks import (
    Block,
    Cell,
    Chart,
    Facts,
    Matrix,
    MatrixRow,
    Shown,
    TableBlock,
    Tile,
    Tone,
    Toned,
    toned,
)
from harness.results.base import Report

_STYLES: dict[Tone, str] = {
    "": "",
    "good": "green",
    "bad": "bold red",
    "warn": "yellow",
    "known": "cyan",
    "odd": "magenta",
    "quiet": "dim",
}
_LOG_WIDTH = 160
_NUMERIC = re.compile(r"([-+\d.,e]+( ?(%|ms))?|n/a)?")
_LONGEST_WORD = 20
_TALLY_WIDTH = len("12 unsupported")
_MOST_UNFOLDED = 40
_FEWEST_FOLDED = 9


def console(*, stderr: bool = False, file: IO[str] | None = None) -> Console:
    """A console that takes every string as plain text, since much of it comes from servers."""
    is_terminal = (file or (sys.stderr if stderr else sys.stdout)).isatty()
    width = None if is_terminal else _LOG_WIDTH
    return Console(
        stderr=stderr, file=file, markup=False, emoji=False, highlight=False, width=width
    )


def print_report(report: Report, out: Console) -> None:
    for layout in layouts_of(report):
        _line(out, "\n", Text(sanitize(layout.title), "bold"))
        if layout.caption:
            _line(out, _text(layout.caption))
        if layout.tiles:
            out.print(_figures(layout.tiles))
        print_blocks(sorted(layout.blocks, key=lambda block: block.concludes), out)
        for index, note in enumerate(layout.notes):
            _line(out, "" if index else "\n", _text(note))
    _line(out, "\n", _heading(toned(report.verdict)), ": ", _text(report.reason))


def print_blocks(blocks: Iterable[Block], out: Console) -> None:
    for block in blocks:
        if Shown.TERMINAL not in block.shown or isinstance(block, Chart):
            continue
        _line(out, "\n", Text(sanitize(block.title), "bold"))
        if block.caption:
            _line(out, "  ", Text(sanitize(block.caption), "dim"))
        match block:
            case TableBlock():
                _print_table(block, out)
            case Facts():
                out.print(_indented(_figures(Tile(*pair) for pair in block.pairs.items())))
            case Matrix():
                _print_matrix(block, out)


def _line(out: Console, *parts: str | Text) -> None:
    """The line is not broken, so that a command or a message can be copied and searched for."""
    out.print(Text.assemble(*parts), soft_wrap=True)


def _text(cell: Cell, most_characters: int | None = None) -> Text:
    words, tone = (cell, None) if isinstance(cell, str) else (cell.text, cell.tone)
    text = Text(sanitize(words, None), _STYLES[tone or ""])
    if most_characters:
        text.truncate(most_characters, overflow="ellipsis")
    return text


def _heading(word: Toned) -> Text:
    return Text(word.text.upper(), f"bold {_STYLES[word.tone]}")


def _indented(drawing: Table | Columns) -> Padding:
    return Padding(drawing, (0, 0, 0, 2), expand=False)


def _figures(tiles: Iterable[Tile]) -> Columns:
    texts = [_text(f"{t.label}: ") + _text(Toned(t.value, t.tone)) for t in tiles]
    return Columns(texts, padding=(0, 3))


def _print_table(table: TableBlock, out: Console) -> None:
    rows = [[_text(c, table.most_characters) for c in row] for row in table.rows[: table.most_rows]]
    if table.entries:
        for index, entry in enumerate(table.entries[: table.most_rows]):
            _line(out, "\n" if index else "", _heading(entry.outcome), " ", _text(entry.title))
            for label, text in entry.details:
                _line(
                    out, Text(f"  {label:<10}", "dim"), _text(text.replace("\n", "\n" + " " * 12))
                )
    elif table.header:
        _print_grid(table.header, rows, out)
    else:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for *labels, last in rows:
            padded = (
                cell + " " * (n + 2 - len(cell)) for cell, n in zip(labels, widths, strict=False)
            )
            _line(out, "  ", *padded, last)
    if rest := table.rows[table.most_rows :]:
        out.print(f"  and {len(rest):,} more, which --report lists", style="dim")


def _print_grid(header: Sequence[str], rows: Sequence[Sequence[Text]], out: Console) -> None:
    """Rich would break words in a table that is too wide, so the widths are chosen here."""
    columns = list(zip(map(_text, header), *rows, strict=True))
    sizes = [measure_renderables(out, out.options, column) for column in columns]
    widths = [size.maximum for size in sizes]
    least = [min(size.minimum, _LONGEST_WORD) for size in sizes]
    gap = 2 if sum(least) + 2 * len(least) <= out.width else 1
    for _ in range(2 + sum(widths) + gap * (len(widths) - 1) - out.width):
        widest = max(range(len(widths)), key=lambda n: (widths[n] > least[n], widths[n]))
        widths[widest] -= 1
    grid = Table(box=None, padding=(0, gap, 0, 0), pad_edge=False, header_style="dim")
    for (name, *cells), width in zip(columns, widths, strict=True):
        is_numeric = all(_NUMERIC.fullmatch(cell.plain) for cell in cells)
        grid.add_column(
            name, justify="right" if is_numeric else "left", overflow="fold", width=width
        )
    for row in rows:
        grid.add_row(*row)
    out.print(_indented(grid))


def _print_matrix(matrix: Matrix, out: Console) -> None:
    """A tally for each server, in several tables if the servers do not fit side by side."""
    groups = dict(_folded(matrix))
    owners = [server for server, endpoints in matrix.columns.items() for _ in endpoints]
    room = out.width - 2 - min(max(map(len, groups), default=0), out.width // 2 - 4)
    abreast = max(1, room // (_TALLY_WIDTH + 2))

    def tally(rows: Sequence[MatrixRow], server: str, width: int) -> Text:
        cells = (c for r in rows for c, own in zip(r.cells, owners, strict=True) if own == server)
        counts = Counter(entry.outcome for cell in cells if cell for entry in cell.entries)
        parts = [
            Text(f"{counts[o]} {o.text}", _STYLES[o.tone]) for o in matrix.outcomes if counts[o]
        ]
        line = Text(", ").join(parts)
        return line if len(line) <= width else Text("\n").join(parts)

    for start in range(0, len(matrix.columns), abreast):
        servers = list(matrix.columns)[start : start + abreast]
        lines = [
            [_text(label), *(tally(rows, server, room // len(servers) - 2) for server in servers)]
            for label, rows in groups.items()
        ]
        if start:
            out.print()
        _print_grid(["check", *servers], [line for line in lines if any(line[1:])], out)


def _folded(matrix: Matrix) -> Iterator[tuple[str, list[MatrixRow]]]:
    """The rows for each line. In a long matrix, a large family's untroubled rows share one."""
    families = {
        name: [r for r in rows if not r.is_detail] for name, rows in matrix.families.items()
    }
    is_long = sum(map(len, families.values())) > _MOST_UNFOLDED
    for family, rows in families.items():
        calm = [
            r for r in rows if not any(c.worst.tone in ("bad", "odd", "warn") for c in r.cells if c)
        ]
        folded = {row.check for row in calm} if is_long and len(calm) >= _FEWEST_FOLDED else set()
        yield from ((row.check, [row]) for row in rows if row.check not in folded)
        if folded:
            yield (
                f"{family}.* ({len(calm)} {'others' if len(calm) < len(rows) else 'checks'})",
                calm,
            )
