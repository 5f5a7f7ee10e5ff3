"""Conformance results, ranked and grouped alike for the terminal and for the page."""

from collections import defaultdict
from collections.abc import Sequence

from harness.results.conformance import Result

STANDINGS = (
    *("failed", "error", "inconclusive", "warned"),
    *("known", "passed", "observed", "unsupported"),
)
"""Worst first."""
TROUBLE = STANDINGS[:4]


def worst_first(results: Sequence[Result]) -> list[Result]:
    return sorted(results, key=lambda result: STANDINGS.index(result.standing))


def problems(results: Sequence[Result], outcomes: Sequence[str] = TROUBLE) -> list[list[Result]]:
    """Grouped, so that one cause, such as a dead server, shows once however much it spoils."""
    alike: dict[tuple[str, ...], list[Result]] = defaultdict(list)
    for result in worst_first(results):
        if result.outcome in outcomes:
            alike[result.outcome, result.target, result.message or result.check].append(result)
    return list(alike.values())


def headline_figures(results: Sequence[Result]) -> dict[tuple[str, str], dict[str, float]]:
    """The worst accuracy, AUC, p50 and p99 of each target and endpoint."""
    figures: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for result in results:
        for key, keep in (("accuracy", min), ("auc", min), ("p50_ms", max), ("p99_ms", max)):
            value = result.measured.get(key)
            if isinstance(value, int | float) and not result.check.startswith("lifecycle."):
                own = figures[result.target, result.endpoint]
                own[key] = keep(value, own.get(key, value))
    return figures
