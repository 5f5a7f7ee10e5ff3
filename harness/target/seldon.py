"""What a Seldon target offers beyond plain prediction, and its gateway's routing."""

from typing import Literal
from urllib.parse import quote

from pydantic import Field

from harness.target.base import Section

GraphMethod = Literal["route", "aggregate", "transform-input", "transform-output"]
Layout = Literal["unnamed", "rank-1"]


class Seldon(Section):
    feedback: bool = False
    """Whether the model takes feedback. The check sends real rewards, so it trains a router that
    learns."""
    metadata: bool = False
    """Whether the model describes itself, by name at least."""
    methods: tuple[GraphMethod, ...] = ()
    """The graph methods that it serves beside Predict. The route and the input transform get a row,
    and the others get the model's reply to it."""
    layouts: tuple[Layout, ...] = ()
    """Other ways in which it takes its rows: without `names`, or one row as a flat list."""
    metrics_in_replies: bool | None = None
    """Whether replies carry the model's metrics in `meta.metrics`. Not checked, if left out."""


class Gateway(Section):
    """Seldon's gateway routing."""

    deployment: str = Field(min_length=1)
    """The SeldonDeployment's name."""
    namespace: str | None = None
    """Its namespace."""

    @property
    def route(self) -> str:
        """The prefix of every HTTP path."""
        parts = filter(None, ("seldon", self.namespace, self.deployment))
        return "".join(f"/{quote(part, safe='')}" for part in parts)

    @property
    def metadata(self) -> dict[str, str]:
        """What every gRPC call carries."""
        return {"seldon": self.deployment} | (
            {"namespace": self.namespace} if self.namespace else {}
        )
