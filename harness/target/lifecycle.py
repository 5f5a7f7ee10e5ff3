"""How to start and stop a target's server, and how hard `--lifecycle` may press it."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from harness.target.base import Seconds, Section

Command = Annotated[str, Field(min_length=1)]


class Lifecycle(Section):
    start: Command | None = None
    """Starts the server. It may return at once or stay in the foreground."""
    stop: Command | None = None
    """Sends SIGTERM, or the like, and returns once the server has ended."""
    restart: Command | None = None
    """Replaces the server, as a rollout does, and returns when that is done. It is used where
    `start` or `stop` is absent. A yes may then come from the old server, so `lifecycle.ready` fails
    only after three in a row are each followed by a failed prediction."""
    start_broken: Command | None = None
    """As `start`, but with a model file that cannot be loaded. `stop` must end this server too."""
    timeout: Seconds = 180.0
    """How long a start, stop or restart may take."""
    linger: Seconds = 10.0
    """How long to wait after `stop` for the ports to close. Those of a proxy never do, so set it
    low behind one."""
    recover: Seconds = 60.0
    """How long the server may take to answer again after it was disturbed. It also caps the
    deadline of calls made meanwhile."""
    drains: bool = False
    """Promises that no request is lost in a stop or restart. Otherwise losses are only recorded."""
    burst: int = Field(default=64, ge=2, le=512)
    """The number of callers in a burst of overload."""
    max_request_mb: float | None = Field(default=None, ge=0.01, le=256)
    """Promises that requests up to this many MiB are answered. Without it, the limit tried is
    gRPC's default of 4 MiB, and a refusal on either side of it is accepted."""

    @model_validator(mode="after")
    def _can_come_back(self) -> Self:
        if self.stop and not (self.start or self.restart):
            raise ValueError(
                "`stop` needs `start`, or the server would be left stopped; "
                "if it comes back by itself, call the command `restart`"
            )
        if self.start and not (self.stop or self.restart):
            raise ValueError("`start` needs `stop`")
        if self.start_broken and not self.stop:
            raise ValueError("`start_broken` needs `stop`")
        return self
