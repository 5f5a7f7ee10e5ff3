"""What a Seldon target offers beyond plain prediction."""

from harness.sections.base import Section


class Seldon(Section):
    feedback: bool = False
    """Whether the model takes feedback."""
