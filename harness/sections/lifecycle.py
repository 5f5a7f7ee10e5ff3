"""How to start and stop a target's server."""

from harness.sections.base import Section


class Lifecycle(Section):
    start: str | None = None
    stop: str | None = None
    restart: str | None = None
