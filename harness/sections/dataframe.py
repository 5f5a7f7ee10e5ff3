"""What a DataFrame JSON target offers beyond plain prediction."""

from harness.sections.base import Section


class DataFrame(Section):
    stream_path: str | None = None
    """The route that answers in JSON lines."""
