"""Recognises the deviations that the reference servers' target files list."""

from collections.abc import Sequence
from itertools import product

from harness.reference import server_names
from harness.reference.recipe import shipped_target
from harness.results.conformance import Result
from harness.target import Target


def mark_listed(target: Target, results: Sequence[Result]) -> None:
    """Set `listed` on each of the target's failures that its server and version are known for."""
    own = [result for result in results if result.target == target.name]
    broken = [r for r in own if r.outcome in ("failed", "warned") and not (r.known or r.outage)]
    # What the server says of itself is believed first, since a file may predate an upgrade.
    said = (r.measured for r in own if r.measured.keys() >= {"name", "version", "extensions"})
    server = next((f"{m['name']} {m['version']}" for m in said), target.server or "")
    for table in map(shipped_target, server_names() if broken and server else ()):
        if _release(table.get("server", "")) != _release(server):
            continue
        for result, entry in product(broken, table.get("known", ())):
            if (
                entry["check"] == result.check
                and entry.get("endpoint") in (None, result.protocol)
                and entry.get("case") in (None, result.case)
            ):
                result.listed = f"{table['server']}: {entry['reason']}"


def _release(server: str) -> list[str]:
    """The first word of a name such as "Seldon Core 1.17.1", and the version."""
    words = server.casefold().split()
    return words[:1] + words[-1:]
