"""A report as a short Markdown summary, for a job page or a pull request."""

import re
from collections.abc import Iterator, Sequence

from harness._util.text import sanitize
from harness.report.layouts import layouts_of
from harness.report.layouts.blocks import Cell, Facts, Layout, Shown, TableBlock
from harness.results.base import Report, Verdict

_MARKS = {Verdict.PASS: "✅", Verdict.FAIL: "❌", Verdict.ERROR: "💥", Verdict.INCONCLUSIVE: "❔"}
_MOST_NOTES = 20
_MOST_CHARACTERS = 60_000  # GitHub refuses a comment of more than 65,536
# No markup, link, mention, emoji or reference to an issue can be spelled with these.
_INERT = re.compile(
    r"(?!.*www\.)([a-z0-9 .,;'%/()+=-]|(?<=[a-z0-9])_(?=[a-z0-9])|<(?=\d)|:(?= |\d\d ))*",
    re.IGNORECASE | re.ASCII,
)


def markdown_summary(report: Report) -> str:
    layouts = layouts_of(report)
    parts = [
        f"## {_MARKS[report.verdict]} {report.verdict.upper()}: {_text(layouts[0].title)}",
        _paragraph(report.reason),
    ]
    for layout in layouts:
        if layout is not layouts[0]:
            parts.append(f"### {_text(layout.title)}")
        parts.extend(_sections(layout))
    summary = "\n\n".join(filter(None, parts))
    if len(summary) > _MOST_CHARACTERS:
        summary = summary[:_MOST_CHARACTERS].rpartition("\n")[0] + "\n\nSee report.html for more."
    return summary


def _sections(layout: Layout) -> Iterator[str]:
    yield _paragraph(layout.caption)
    if layout.tiles:
        yield _grid([tile.label for tile in layout.tiles], [[tile.value for tile in layout.tiles]])
    yield "\n".join(f"- {_paragraph(note)}" for note in layout.notes[:_MOST_NOTES])
    for block in layout.blocks:
        if Shown.SUMMARY in block.shown:
            yield f"#### {_text(block.title)}"
            yield _paragraph(block.caption)
            if isinstance(block, Facts):
                yield _grid((), list(block.pairs.items()))
            elif isinstance(block, TableBlock):
                yield _grid(block.header, block.rows[: block.most_rows])
                if rest := block.rows[block.most_rows :]:
                    yield f"And {len(rest):,} more in report.html."


def _grid(header: Sequence[Cell], rows: Sequence[Sequence[Cell]]) -> str:
    if not rows:
        return ""
    header = header or [""] * len(rows[0])
    top, *body = [[_text(cell).replace("|", "\\|") for cell in row] for row in (header, *rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (top, ["---"] * len(top), *body))


def _paragraph(text: str) -> str:
    # At the start of a line, a dash or a numeral may begin a list.
    return _text(text, quote=bool(re.match(r"\s*([-+]|\d+[.)])", text)))


def _text(cell: Cell, *, quote: bool = False) -> str:
    """Plain words as they are, and anything else in a code span, where nothing is markup."""
    text = " ".join(sanitize(cell if isinstance(cell, str) else cell.text, 300).split())
    if not text or (_INERT.fullmatch(text) and not quote):
        return text
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
