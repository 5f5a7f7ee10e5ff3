"""Watches a target's Prometheus pages, on which a change may take a while to show."""

import time
from collections.abc import Callable, Mapping

from harness._util.polling import wait_until
from harness.clients import Client
from harness.clients.prometheus import Scraper, series
from harness.suite.kit import needs
from harness.suite.kit.context import Context
from harness.suite.kit.endings import Violation
from harness.target.base import suggestion

Counts = dict[str, float]

_POLL_S = 0.05
_ROUNDS = 3
_ROUNDING = 1e-6


class MetricsPage:
    def __init__(self, ctx: Context[Client]) -> None:
        ctx.require(needs.key("metrics"))
        assert ctx.target.metrics
        self.declared = ctx.target.metrics
        self.scraper = Scraper(ctx.target, self.declared, ctx.quote)

    def values(self, name: str, **labels: str) -> list[float]:
        """Each series of this metric that has the target's labels and these."""
        names = (name, f"{name}_total")
        return series(self.scraper.samples(name), names, self.declared.labels | labels)

    def counts(self) -> Counts:
        """The declared `counter`, and the count of the declared `timer`."""
        return {kind: count or 0.0 for kind, count in self.scraper.counts().items()}

    def wait_for(self, condition: Callable[[], object]) -> bool:
        return wait_until(condition, self.declared.wait, _POLL_S)

    def shows(self, name: str, value: float) -> bool:
        """Whether a series of this gauge comes to hold the value. Each worker may have its own."""
        return self.wait_for(lambda: value in self.values(name))

    def settled(self, read: Callable[[], Counts]) -> Counts:
        """Counts that have stood still for a while. Under other callers' load they never do."""
        counts = read()

        def stands_still() -> bool:
            nonlocal counts
            time.sleep(self.declared.settle)
            earlier, counts = counts, read()
            return counts == earlier or not self.declared.exclusive

        wait_until(stands_still, self.declared.wait, 0)
        return counts

    def rises(
        self, read: Callable[[], Counts], send: Callable[[], tuple[float, float]], *, settle: bool
    ) -> tuple[Counts, float, float]:
        """By how much `send` raised each count, and the least and most that it said it should.

        Earlier calls that are exported late inflate one round, so a high rise is measured again.
        With `settle`, counts must stand still, so that one that overshoots late is seen.
        """
        counts = self.settled(read) if settle else read()
        for _ in range(_ROUNDS):
            before, (least, most) = counts, send()
            self._wait_for_rise(read, before, least)
            counts = self.settled(read) if settle and self.declared.exclusive else read()
            rises = {kind: counts[kind] - before[kind] for kind in counts}
            if not self.declared.exclusive or max(rises.values()) <= most + _ROUNDING:
                break
            counts = counts if settle else self.settled(read)
        return rises, least, most

    def _wait_for_rise(
        self, read: Callable[[], Counts], before: Mapping[str, float], least: float
    ) -> None:
        self.wait_for(lambda: all(n - before[k] >= least - _ROUNDING for k, n in read().items()))

    def require_rise(self, name: str, rise: float, least: float, most: float, cause: str) -> None:
        """Where others may be calling too, a count may rise by more than `most`."""
        exact = self.declared.exclusive
        if rise < least - _ROUNDING or (exact and rise > most + _ROUNDING):
            raise Violation(
                f"{name} did not follow {cause}",
                expected=f"a rise of {'exactly' if exact else 'at least'} {least:g}",
                received=f"a rise of {rise:g}",
            )

    def not_exported(self, name: str) -> Violation:
        names = sorted({sample.name for sample in self.scraper.samples()})
        labels = f" with labels {self.declared.labels}" if self.declared.labels else ""
        advice = suggestion(name, names) if names else "the page is empty"
        return Violation(f"no series {name!r}{labels} is exported; {advice}")
