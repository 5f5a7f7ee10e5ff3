"""The pages of docs/ that are generated. Write them again with: python -m tests.support.pages"""

import shlex
import tomllib
from collections import defaultdict

from harness.reference import server_names, shipped
from harness.reference.recipe import shipped_target
from harness.suite.kit.needs import both_transports
from harness.suite.runner.catalog import all_checks
from harness.suite.runner.listing import as_markdown
from tests.support import ROOT

_KSERVE = "tests/integration/kserve/target.toml"
_INTRODUCTION = """\
# Findings

These are the rules that stock servers break, as found by the [checks](checks.md). Each is a
`[[known]]` deviation in the server's target file, so a run fails when one stops happening. A
`required` rule is in the specification, or costs a valid request its answer. A `recommended` one is
not, but clients depend on it.

Each command shows the deviation as `known`, with the request and the reply.
`python -m tests.support.pages` writes this page from the target files.
"""
_KSERVE_NOTE = """\
KServe is not a reference server. Start it from a checkout with
`python -m tests.integration.kserve.serving`.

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
        words += ["--disruptive"] * (check.disruptive and argument == _KSERVE)
        words += ["--lifecycle"] * check.is_lifecycle
        reason += " (Intermittent.)" * any(known.get("intermittent", False) for known in group)
        cells = (reason, check.level, f"`{shlex.join(words)}`")
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


def _section(title, rows, note=""):
    table = "| Deviation | Level | Reproduce |\n|---|---|---|\n" + "".join(rows)
    return f"\n## {title}\n\n{note}" + (table if rows else "None found.\n")


def findings():
    page = _INTRODUCTION
    for server in server_names():
        target = shipped_target(server)
        common = target.get("known", [])
        rows = list(_rows(server, common))
        for variant in _variants(server):
            own = [k for k in shipped_target(server, variant).get("known", []) if k not in common]
            rows += _rows(f"{server}:{variant}", own)
        page += _section(target["server"], rows)
    target = tomllib.loads((ROOT / _KSERVE).read_text(encoding="utf-8"))
    return page + _section(target["server"], list(_rows(_KSERVE, target["known"])), _KSERVE_NOTE)


PAGES = {"docs/checks.md": lambda: as_markdown(all_checks()), "docs/findings.md": findings}
