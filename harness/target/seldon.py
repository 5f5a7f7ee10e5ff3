"""What a Seldon target offers beyond plain prediction."""

from typing import Literal

from harness.target.base import Section

GraphMethod = Literal["route", "aggregate", "transform-input", "transform-output"]
Layout = Literal["unnamed", "rank-1"]


class Seldon(Section):
    feedback: bool = False
    """Whether the model takes feedback."""
    metadata: bool = False
    """Whether the model describes itself, by name at least."""
    methods: tuple[GraphMethod, ...] = ()
    """The graph methods that it serves beside Predict."""
    layouts: tuple[Layout, ...] = ()
    """Other ways in which it takes its rows: without `names`, or one row as a flat list."""
    metrics_in_replies: bool | None = None
    """Whether replies carry the model's metrics in `meta.metrics`. Not checked, if left out."""
