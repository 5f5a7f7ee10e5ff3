"""The other users in a locustfile. Their failures fail the run, as they would without us."""

from collections import Counter
from typing import Any

from locust.env import Environment

from harness._util.text import counted, sanitize
from harness.reasons import Reason

_FAILURE = "harness.failure"
_NAMED = 3


def forward_failures(environment: Environment) -> None:
    """Tells the leader at once. Locust's statistics may reach it only after the verdict."""
    runner: Any = environment.runner
    hooks: Any = environment.events

    def on_request(
        request_type: str, name: str, exception: object = None, is_ours: bool = False, **_: Any
    ) -> None:
        if exception and not is_ours:
            runner.send_message(_FAILURE, {"what": f"{request_type} {name}"})

    def on_error(exception: Exception, **_: Any) -> None:
        runner.send_message(_FAILURE, {"what": type(exception).__name__})

    hooks.request.add_listener(on_request)
    hooks.user_error.add_listener(on_error)


class Failures:
    """What the leader has heard of them."""

    def __init__(self, environment: Environment) -> None:
        runner: Any = environment.runner
        self._counts: Counter[str] = Counter()
        runner.register_message(_FAILURE, lambda msg, **_: self._counts.update([msg.data["what"]]))

    def take(self) -> Reason | None:
        """Describes those since the last call, if there were any."""
        counts, self._counts = self._counts, Counter()
        if not counts:
            return None
        named = ", ".join(f"{count:,} {what}" for what, count in counts.most_common(_NAMED))
        failures = counted(counts.total(), "failure")
        return Reason(
            "own-users", f"the locustfile's own code had {failures}", sanitize(named, 300)
        )
