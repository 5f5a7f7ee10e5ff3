"""Every check, in the order in which they run."""

import importlib
from functools import cache
from pathlib import Path

from harness.suite.check import Check, declared_by

FOLDER = Path(__file__).parents[1]
# Answers are judged before bad requests are sent, and servers are restarted last of all.
_FAMILIES = ["accuracy", "consistency", "tags", "metrics", "latency"]


def running_order(check: Check) -> tuple[bool, int]:
    family = check.id.partition(".")[0]
    rank = _FAMILIES.index(family) if family in _FAMILIES else len(_FAMILIES) + check.disruptive
    return check.is_lifecycle, rank


@cache
def all_checks() -> tuple[Check, ...]:
    checks = []
    for path in sorted(FOLDER.rglob("test_*.py")):
        name = ".".join(path.relative_to(FOLDER).with_suffix("").parts)
        functions = vars(importlib.import_module(f"harness.suite.{name}")).values()
        checks += [check for function in functions if (check := declared_by(function))]
    return tuple(sorted(checks, key=running_order))
