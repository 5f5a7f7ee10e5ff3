"""Every check, the user's own included, in the order in which they run."""

import importlib
import runpy
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import get_args

from harness.errors import HarnessError
from harness.results.conformance import Level
from harness.suite.check import FOLDER, Check, declared_by
from harness.target import Target
from harness.target.base import suggestion
from harness.target.endpoint import PROTOCOLS

# Answers are judged before bad requests are sent, and servers are restarted last of all.
_FAMILIES = ["accuracy", "consistency", "tags", "metrics", "latency"]


def running_order(check: Check) -> tuple[bool, int]:
    family = check.id.partition(".")[0]
    if family == "health":  # it judges what became of the server during all the others
        return True, sys.maxsize
    rank = _FAMILIES.index(family) if family in _FAMILIES else len(_FAMILIES) + check.disruptive
    return check.is_lifecycle, rank


def check_files(targets: Sequence[Target]) -> list[Path]:
    return list(dict.fromkeys(file.resolve() for target in targets for file in target.check_files))


def all_checks(files: Iterable[Path] = ()) -> list[Check]:
    """The harness's checks, and those in these files of the user's."""
    checks = {check.id: check for check in _built_in()}
    for file in files:
        for check in _read(file):
            if checks.setdefault(check.id, check) is not check:
                raise HarnessError(f"{file}: the id {check.id!r} is taken; choose another")
    return sorted(checks.values(), key=running_order)


@cache
def _built_in() -> list[Check]:
    checks: list[Check] = []
    for path in sorted(FOLDER.rglob("test_*.py")):
        name = ".".join(path.relative_to(FOLDER).with_suffix("").parts)
        checks += filter(
            None, map(declared_by, vars(importlib.import_module(f"harness.suite.{name}")).values())
        )
    return checks


def _read(file: Path) -> list[Check]:
    if not (file.is_file() and file.suffix == ".py"):
        raise HarnessError(f"{file} is not a Python file; check `check_files` and --check-file")
    sys.path.insert(0, str(file.parent))  # pytest lets a file import its neighbours too
    try:
        names = runpy.run_path(str(file))
    except Exception as error:
        raise HarnessError(f"cannot load the checks in {file}: {error!r}") from None
    finally:
        sys.path.remove(str(file.parent))
    for name, thing in names.items():
        if name.startswith("test") and callable(thing) and not declared_by(thing):
            raise HarnessError(f"{file}: {name} has no @check, so it could give no result")
    checks = [check for check in map(declared_by, names.values()) if check]
    if not checks:
        raise HarnessError(f"{file} has no function with @check")
    for check in checks:
        for word, choices in [(check.level, get_args(Level)), *((p, PROTOCOLS) for p in check.on)]:
            if word not in choices:
                raise HarnessError(f"{file}: {check.id} says {word!r}; {suggestion(word, choices)}")
    return checks
