"""What a run covers: every check in its running order, and the endpoints that were asked for."""

import importlib
import runpy
import sys
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import get_args
from urllib.parse import urlsplit

from harness.errors import HarnessError
from harness.results.conformance import Level
from harness.suite.check import FOLDER, Check, declared_by
from harness.target import Endpoint, Target
from harness.target.base import suggestion
from harness.target.endpoint import PROTOCOLS
from harness.target.model import Metrics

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


def narrowed(target: Target, wanted: Collection[str]) -> Target:
    """With only the endpoints of these names or protocols, or with all if none is given.

    What a check cannot see, it cannot touch.
    """
    if not wanted:
        return target

    def chosen(endpoints: Sequence[Endpoint]) -> tuple[Endpoint, ...]:
        return tuple(e for e in endpoints if e.name in wanted or e.protocol in wanted)

    endpoints = chosen(target.endpoints)
    probes = []
    for probe in target.probes:
        own = probe.endpoints or target.endpoints
        if chosen(own):
            metrics = _own_pages(probe.metrics, chosen(own), own)
            update = {"endpoints": chosen(probe.endpoints), "metrics": metrics}
            probes.append(probe.model_copy(update=update))
    metrics = _own_pages(target.metrics, endpoints, target.endpoints)
    return target.model_copy(
        update={"endpoints": endpoints, "probes": tuple(probes), "metrics": metrics}
    )


def _own_pages(
    metrics: Metrics | None, kept: Sequence[Endpoint], every: Sequence[Endpoint]
) -> Metrics | None:
    """Without the pages that are on the host, or at the port, of a left-out endpoint alone."""

    def places(*urls: str) -> set[str | None]:
        return {place for url in map(urlsplit, urls) for place in (url.hostname, url.netloc)}

    foreign = places(*(e.url for e in every)) - places(*(e.url for e in kept))
    urls = tuple(url for url in metrics.urls if not places(url) & foreign) if metrics else ()
    return metrics.model_copy(update={"urls": urls}) if metrics and urls else None
