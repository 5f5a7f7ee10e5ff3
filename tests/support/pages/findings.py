"""The findings page, from the target files and the stored results of the reference servers."""

import json
import shlex
import tomllib
from collections import defaultdict

from harness.reference import server_names, shipped
from harness.reference.recipe import shipped_target
from harness.suite.kit.needs import both_transports
from harness.suite.runner.catalog import all_checks
from harness.target.tracing import Tracing
from tests.integration.other_servers.deviations import DEVIATIONS
from tests.support import explored
from tests.support.pages.table import table
from tests.support.results import COMMAND, stored

_OVERVIEW = """\
# Findings

| Server | Version | Protocol | Passed | Deviated | Deviations in |
|---|---|---|--:|--:|---|
"""
_INTRODUCTION = f"""
The numbers count [checks](../reference/checks.md) in a run of `harness conformance SERVER`, without
the lifecycle checks. A check deviates if any of its cases does, and one that only observes is not
counted. Protocols and servers differ in how many checks apply, so the table is no ranking.
`{COMMAND}` runs every server and writes it again.

Below are the rules that the stock servers break. Each is a
`[[known]]` deviation in the server's target file, so a run fails when one stops happening. A
`required` rule is in the specification, or costs a valid request its answer. A `recommended` one is
not, but clients depend on it.

Each command shows the deviation as `known`, with the request and the reply.
`python -m tests.support.pages` writes this page from the target files.
"""
_OTHERS = """
## TorchServe 0.12.0 and llama.cpp 9222

These two are not reference servers. `tox -e other-servers` shows each of the following.

"""
_EXPLORED = f"""
## Inputs that the file lacks

`{explored.COMMAND}` runs [`harness explore`](../guides/find-failing-inputs.md) with
`--max-time {explored.MAX_TIME}` on each server alone, and then with `{explored.OLD}` as OLD.
The counts are from a shared machine, so they do not compare speeds.

"""
_DIFFERENCES = """
## What breaks in a migration

These differences break no rule. But a caller of one [dialect](../reference/protocols.md#streams)
cannot read the other's replies, and a server that is sent another
[trace header](../guides/test-tracing.md) than its own begins a new trace without a sign.

"""


def _variants(server):
    file = shipped("servers") / server / "variants.toml"
    return tomllib.loads(file.read_text(encoding="utf-8")) if file.exists() else {}


def _rows(argument, deviations):
    """One for each check, endpoint and reason, whatever the number of cases."""
    checks, groups = {check.id: check for check in all_checks()}, defaultdict(list)
    for known in deviations:
        groups[known["check"], known.get("endpoint"), known["reason"]].append(known)
    for (id, endpoint, reason), group in groups.items():
        check = checks[id]
        words = ["harness", "conformance", argument, "--check", id]
        words += ["--endpoint", endpoint] if endpoint and both_transports not in check.needs else []
        words += [word for known in group if "case" in known for word in ("--case", known["case"])]
        words += ["--lifecycle"] * check.is_lifecycle
        reason += " (Intermittent.)" * any(known.get("intermittent", False) for known in group)
        cells = (reason, check.level, f"`{shlex.join(words)}`")
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


def _section(title, rows):
    lines = "| Deviation | Level | Reproduce |\n|---|---|---|\n" + "".join(rows)
    return f"\n## {title}\n\n" + (lines if rows else "None found.\n")


def _overview(server):
    target, summary = shipped_target(server), stored(server)
    name, version = (summary or target)["server"].rsplit(" ", 1)
    if not summary:
        yield f"| {name} | {version} | | | | Not run yet |\n"
        return
    adapted = {endpoint["protocol"] for endpoint in target["endpoints"] if "adapter" in endpoint}
    for protocol, checks in summary["protocols"].items():
        areas = dict.fromkeys(f"`{'.'.join(id.split('.')[:2])}`" for id in checks["deviated"])
        label = f"`{protocol}`, through our adapter" if protocol in adapted else f"`{protocol}`"
        counts = f"{len(checks['passed'])} | {len(checks['deviated'])}"
        yield f"| {name} | {version} | {label} | {counts} | {', '.join(areas)} |\n"


def _differences(server):
    """What its target files declare, which the stream and trace checks hold it to."""
    targets = [shipped_target(server, variant) for variant in (None, *_variants(server))]
    dialects = {target["stream"]["dialect"] for target in targets if "stream" in target}
    headers = {Tracing(**t["tracing"]).propagation for t in targets if "tracing" in t}
    if dialects or headers:
        cells = (", ".join(map("`{}`".format, sorted(found))) for found in (dialects, headers))
        yield targets[0]["server"], *(cell or "not tested" for cell in cells)


def _explorations():
    rows = [
        (f"`{' '.join(run['servers'])}`", f"{run['rows']:,}", "; ".join(run["found"]) or "Nothing")
        for run in json.loads(explored.FILE.read_text(encoding="utf-8"))
    ]
    return _EXPLORED + table(("Explored", "Rows answered", "Found"), rows)


def findings():
    overview = "".join(row for server in server_names() for row in _overview(server))
    page = _OVERVIEW + overview + _INTRODUCTION
    for server in server_names():
        target = shipped_target(server)
        common = target.get("known", [])
        rows = list(_rows(server, common))
        for variant in _variants(server):
            own = [k for k in shipped_target(server, variant).get("known", []) if k not in common]
            rows += _rows(f"{server}:{variant}", own)
        page += _section(target["server"], rows)
    page += _OTHERS + table(("Server", "Deviation"), [(d.server, d.reason) for d in DEVIATIONS])
    page += _explorations()
    differences = [row for server in server_names() for row in _differences(server)]
    return page + _DIFFERENCES + table(("Server", "Stream dialect", "Trace header"), differences)
