"""Recognises the deviations that the reference servers' target files list."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from harness.reference import server_names, shipped
from harness.reference.recipe import read_variants, shipped_target
from harness.results.conformance import Result
from harness.target import Target


def mark_listed(target: Target, results: Sequence[Result]) -> None:
    """Set `listed` on each of the target's failures that its server and version are known for."""
    own = [result for result in results if result.target == target.name]
    broken = [r for r in own if r.outcome in ("failed", "warned") and not (r.known or r.outage)]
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
