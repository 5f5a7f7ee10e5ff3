"""The ways in which a check can end other than by passing."""

import time

from harness.answers.worst import WrongRows
from harness.errors import Explained
from harness.exchange import Exchange
from harness.results.conformance import Level


class Violation(Explained):
    """The server broke the check's rule.

    The result quotes `exchange`, or else the check's last call before this was made. `level`
    overrides the check's own, as when an error comes with a success status.
    """

    def __init__(
        self,
        message: str,
        *,
        expected: object = "",
        received: object = "",
        exchange: Exchange | None = None,
        level: Level | None = None,
        rows: WrongRows | None = None,
    ) -> None:
        super().__init__(message)
        self.expected, self.received, self.rows = expected, received, rows
        self.exchange, self.level, self.made_at = exchange, level, time.monotonic()


class NothingToJudge(Explained):
    """The server did something legal to which the rule does not apply. It is only observed."""


class Inconclusive(Explained):
    """The rule applies, but the evidence supports no verdict. The message says what to change."""


class Unsupported(Explained):
    """The target does not offer what the check needs. Prefer to declare that with `needs`."""
