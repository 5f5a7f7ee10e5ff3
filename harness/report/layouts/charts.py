"""Pieces of Plotly figures. A colour is the name of a CSS variable, so it follows the theme.

Plotly neither wraps nor moves a label. So the page draws the legend itself, from each piece's
`meta`, and of two labels that would overlap inside a plot it hides the later one.
"""

import html
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

Piece = dict[str, Any]
_SERIES_COLOURS = 6
_WIDE_SPREAD = 20
_TOOLTIP_WIDTH = 36


def label(text: str) -> str:
    """Plotly reads tags in its labels, links among them."""
    return html.escape(text, quote=False)


def tooltip(text: str) -> str:
    """In lines that fit a phone."""
    return "<br>".join(map(label, textwrap.wrap(text, _TOOLTIP_WIDTH, max_lines=8)))


def colour(index: int) -> str:
    return f"--series-{index % _SERIES_COLOURS}"


def _trace(kind: str, name: str, x: Sequence[Any], y: Sequence[Any]) -> Piece:
    return {"type": kind, "name": label(name), "meta": name, "x": list(x), "y": list(y)}


def line(name: str, x: Sequence[Any], y: Sequence[Any], color: str, **more: Any) -> Piece:
    mode = "lines" if len(x) > 40 else "lines+markers"
    style = {"mode": mode, "line": {"color": color, "width": 2}, "marker": {"size": 5}}
    return _trace("scatter", name, x, y) | style | more


def steps(name: str, values: Sequence[float | None], color: str) -> Piece:
    """A value for each second, held from its start to its end. A slope would begin too early."""
    x: list[int] = []
    y: list[float | None] = []
    for second, value in enumerate(values):
        if value is None and y and y[-1] is not None:  # the value before a gap needs an end
            x.append(second)
            y.append(y[-1])
        x.append(second)
        y.append(value)
    style = {"color": color, "width": 2, "shape": "hv"}
    return line(name, [*x, len(values)], [*y, *y[-1:]], color, mode="lines", line=style)


def level(name: str, y: float, end: float, color: str) -> Piece:
    """A dashed line across the plot, such as an objective."""
    style = {"color": color, "width": 1.5, "dash": "dash"}
    return line(name, [0, end], [y, y], color, mode="lines", line=style, hoverinfo="skip")


def bars(name: str, x: Sequence[Any], y: Sequence[Any], color: str, **more: Any) -> Piece:
    """They are outlined, so that one second of a long run is still visible."""
    marker = {"color": color, "line": {"color": color, "width": 1}}
    return _trace("bar", name, x, y) | {"marker": marker} | more


def axis(title: str, **more: Any) -> Piece:
    return {"title": {"text": label(title)}, "rangemode": "tozero"} | more


def fitted_axis(title: str, values: Iterable[float | None]) -> Piece:
    """Logarithmic if a stall or a distant objective would flatten the rest of the chart."""
    sizes = [value for value in values if value]
    spread = max(sizes) / min(sizes) if sizes else 1
    if spread <= _WIDE_SPREAD:
        return axis(title)
    return axis(title, type="log", dtick="D2" if spread < 1000 else 1, tickformat=",~r")


def upright(x: float, color: str) -> Piece:
    ends = {"x0": x, "x1": x, "y0": 0, "y1": 1, "yref": "paper"}
    return ends | {"type": "line", "line": {"color": color, "width": 1.5, "dash": "dot"}}


def band(start: float, end: float, color: str, opacity: float, name: str = "") -> Piece:
    """A shaded stretch of the x axis. The legend lists each name once."""
    ends = {"x0": start, "x1": end, "y0": 0, "y1": 1, "yref": "paper"}
    look = {"fillcolor": color, "opacity": opacity, "line": {"width": 0}, "layer": "below"}
    return {"type": "rect", "name": name} | ends | look


def heading(text: str, x: float, end: float, row: int) -> Piece:
    """A label above a plot whose x axis runs from 0 to `end`. Near an edge, it turns inwards."""
    side = "left" if x < 0.1 * end else "right" if x > 0.85 * end else "center"
    place = {"x": x, "xanchor": side, "y": 1, "yref": "paper", "yanchor": "bottom"}
    return {"text": label(text), "showarrow": False, "yshift": 17 * row} | place


def figure(traces: Sequence[Piece], x: Piece, y: Piece, **layout: Any) -> Piece:
    return {"data": list(traces), "layout": {"xaxis": x, "yaxis": y} | layout}
