"""Load and capacity. Locust runs in a subprocess, so importing this patches nothing."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.load.capacity.pacing import Bounds
    from harness.load.capacity.run import find_capacity
    from harness.load.launcher import Fleet
    from harness.load.plan import Plan
    from harness.load.run import run_load

__all__ = ["Bounds", "Fleet", "Plan", "find_capacity", "run_load"]

_MODULES = {
    "Bounds": "capacity.pacing",
    "Fleet": "launcher",
    "Plan": "plan",
    "find_capacity": "capacity.run",
    "run_load": "run",
}


def __getattr__(name: str) -> Any:
    # Lazy, because inside Locust nothing that uses sockets may be imported before it patches them.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
