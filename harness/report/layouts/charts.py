"""Pieces of Plotly figures. A colour is the name of a CSS variable, so it follows the theme."""

import html
from collections.abc import Sequence
from typing import Any

Piece = dict[str, Any]
_SERIES_COLOURS = 6


def label(text: str) -> str:
    """Plotly reads tags in its labels, links among them."""
    return html.escape(text, quote=False)


def colour(index: int) -> str:
    return f"--series-{index % _SERIES_COLOURS}"


def line(name: str, x: Sequence[Any], y: Sequence[Any], color: str, **more: Any) -> Piece:
    mode = "lines" if len(x) > 40 else "lines+markers"
    style = {"mode": mode, "line": {"color": color, "width": 2}, "marker": {"size": 5}}
    return {"type": "scatter", "name": label(name), "x": list(x), "y": list(y)} | style | more


def bars(name: str, x: Sequence[Any], y: Sequence[Any], color: str, **more: Any) -> Piece:
    trace = {"type": "bar", "name": label(name), "x": list(x), "y": list(y)}
    return trace | {"marker": {"color": color}} | more


def axis(title: str, **more: Any) -> Piece:
    return {"title": {"text": label(title)}, "rangemode": "tozero"} | more


def rule(
    name: str, color: str, *, x: float | None = None, y: float | None = None, row: int = 0
) -> Piece:
    """A labelled, dashed line across the plot. A later `row` lowers the label."""
    text = " <br>" * row + label(f" {name}")
    ends = {"x0": x, "x1": x, "y0": 0, "y1": 1, "yref": "paper"}
    place = {"xanchor": "left", "yanchor": "top", "textangle": 0, "textposition": "end"}
    if x is None:
        place = {"xanchor": "left", "yanchor": "top"}
        ends = {"y0": y, "y1": y, "x0": 0, "x1": 1, "xref": "paper"}
    return ends | {
        "type": "line",
        "line": {"color": color, "width": 1.5, "dash": "dash"},
        "label": {"text": text, "textposition": "start", "font": {"color": color}} | place,
    }


def figure(traces: Sequence[Piece], x: Piece, y: Piece, **layout: Any) -> Piece:
    return {"data": list(traces), "layout": {"xaxis": x, "yaxis": y} | layout}


def band(name: str, start: float, end: float, *, named: bool) -> Piece:
    """A shaded stretch of the x axis. Of several alike, one is `named` in the legend."""
    ends = {"x0": start, "x1": end, "y0": 0, "y1": 1, "yref": "paper"}
    look = {"fillcolor": "--warn", "opacity": 0.18, "line": {"width": 0}, "layer": "below"}
    return {"type": "rect", "name": label(name), "showlegend": named} | ends | look
