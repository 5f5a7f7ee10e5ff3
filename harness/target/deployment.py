"""The parts of a target file that point at one deployment, and so must not follow it to another."""

from typing import Any

from harness.target.base import Table
from harness.target.tracing import RECEIVER_KEYS

_KEYS = ("metrics", "pid")
_COMMANDS = ("start", "stop", "restart", "start_broken")


def without_deployment(table: Table) -> tuple[Table, list[str]]:
    """The table without whatever reaches the server behind its endpoints, and what was left out."""
    left_out = [f"`{key}`" for key in _KEYS if key in table]
    table = {key: value for key, value in table.items() if key not in _KEYS}
    probes = listed_tables(table.get("probes"))
    if elsewhere := [probe for probe in probes if probe.keys() & {"endpoints", "metrics"}]:
        left_out += [f"probe {probe.get('kind')}" for probe in elsewhere]
        table["probes"] = [probe for probe in probes if probe not in elsewhere]
    if isinstance(lifecycle := table.get("lifecycle"), dict) and lifecycle.keys() & _COMMANDS:
        left_out.append("the [lifecycle] commands")
        table["lifecycle"] = {k: value for k, value in lifecycle.items() if k not in _COMMANDS}
    if isinstance(tracing := table.get("tracing"), dict) and "exporter" in tracing:
        left_out.append("the [tracing] exporter")
        table["tracing"] = {k: value for k, value in tracing.items() if k not in RECEIVER_KEYS}
    return table, left_out


def is_elsewhere(table: Table, base: Table) -> bool:
    """Whether both have endpoints, and `table` has one at a host and port that `base` lacks."""
    return bool(_hosts(base) and _hosts(table) - _hosts(base))


def _hosts(table: Table) -> set[str]:
    """As they are written, since a url may still hold a `${NAME}`."""
    urls = (str(endpoint.get("url")) for endpoint in listed_tables(table.get("endpoints")))
    return {url.split("://", 1)[-1].partition("/")[0].partition("?")[0] for url in urls}


def listed_tables(value: Any) -> list[Table]:
    """A list of tables as it is, and nothing for any other value."""
    return value if isinstance(value, list) and all(isinstance(v, dict) for v in value) else []
