"""Known deviations that match nothing, and those that the reference servers' files list."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from harness.reasons import Reason
from harness.reference import server_names, shipped
from harness.reference.recipe import read_variants, shipped_target
from harness.results.conformance import Result
from harness.suite.check import NEEDS_DISRUPTIVE
from harness.suite.runner.catalog import all_checks, check_files
from harness.target import Known, Target
from harness.target.base import suggestion


def stale_known(target: Target, results: Sequence[Result]) -> Iterator[Result]:
    """A failure for each known deviation that names nothing which can run."""
    checks = {check.id: check for check in all_checks(check_files([target]))}
    idle = {
        (r.check, r.endpoint, r.case)
        for r in results
        if r.target == target.name
        and r.outcome == "unsupported"
        and r.message.code != NEEDS_DISRUPTIVE.code
    }
    for known in target.known:
        if known.check not in checks:
            yield _stale(
                target, known, f"there is no such check; {suggestion(known.check, checks)}"
            )
            continue
        if target.overrides.left_out:  # The entry may be about what was left out.
            continue
        subjects = [s for s in checks[known.check].subjects(target) if s.is_named_by(known)]
        if not subjects and not known.intermittent:
            yield _stale(target, known, "the check has no such endpoint or case")
        elif not known.intermittent and all(
            (known.check, s.endpoint.name, s.case) in idle for s in subjects
        ):
            yield _stale(target, known, "the check is unsupported there")


def _stale(target: Target, known: Known, why: str) -> Result:
    return Result(
        check=known.check,
        target=target.name,
        protocol=next((e.protocol for e in target.endpoints if e.name == known.endpoint), ""),
        endpoint=known.endpoint or "",
        case=known.case or "",
        level="required",
        outcome="failed",
        message=Reason("known-unmatched", f"this [[known]] matches nothing: {why}"),
        known=known.reason,
    )


def mark_listed(target: Target, results: Sequence[Result]) -> None:
    """Set `listed` on each of the target's failures that its server and version are known for."""
    own = [result for result in results if result.target == target.name]
    broken = [
        r for r in own if r.outcome in ("failed", "warned") and not (r.known or r.is_beyond_excuse)
    ]
    # What the server says of itself is believed first, since a file may predate an upgrade.
    said = (r.measured for r in own if r.measured.keys() >= {"name", "version", "extensions"})
    server = next((f"{m['name']} {m['version']}" for m in said), target.server or "")
    for table in _shipped_targets() if broken and server else ():
        if _release(table.get("server", "")) != _release(server):
            continue
        for result, entry in product(broken, table.get("known", ())):
            if (
                entry["check"] == result.check
                and entry.get("endpoint") in (None, result.protocol)
                and entry.get("case") in (None, result.case)
            ):
                result.listed = f"{table['server']}: {entry['reason']}"


def _shipped_targets() -> Iterator[dict[str, Any]]:
    """Each server's own, and those of its variants that only make more checks possible."""
    for server in server_names():
        yield shipped_target(server)
        for name, variant in read_variants(shipped("servers") / server).items():
            if variant.checks:
                yield shipped_target(server, name)


def _release(server: str) -> list[str]:
    """The first word of a name such as "Seldon Core 1.17.1", and the version."""
    words = server.casefold().split()
    return words[:1] + words[-1:]
