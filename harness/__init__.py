"""Conformance, migration and load tests for model servers.

Each name is imported on first use, so `import harness` is quick.
"""

import importlib

__version__ = "0.1.0"

TYPE_CHECKING = False  # Importing `typing` would delay the command's handling of Ctrl-C.
if TYPE_CHECKING:
    from harness import payloads
    from harness.answers.compare import compare as compare_answers
    from harness.answers.comparison import Comparison
    from harness.clients import Client, connect
    from harness.codecs.outputs import Prediction
    from harness.data import Dataset, load_data
    from harness.diff import record, run_diff
    from harness.errors import CallError, HarnessError, Refused
    from harness.explore import run_explore
    from harness.gate import run_gate
    from harness.load import Bounds, Plan, find_capacity, run_load
    from harness.reference import open_targets
    from harness.results.base import Verdict
    from harness.results.capacity import CapacityReport
    from harness.results.conformance import ConformanceReport
    from harness.results.diff import DiffReport
    from harness.results.explore import ExploreReport
    from harness.results.gate import GateReport
    from harness.results.load import LoadReport
    from harness.rows import Rows
    from harness.suite.runner.api import run_conformance
    from harness.target import Endpoint, Target, load_target, make_target
    from harness.target.model import Tolerance

_HOMES = {
    "clients": ("Client", "connect"),
    "answers.compare": ("compare_answers",),
    "answers.comparison": ("Comparison",),
    "data": ("Dataset", "load_data"),
    "diff": ("record", "run_diff"),
    "errors": ("CallError", "HarnessError", "Refused"),
    "explore": ("run_explore",),
    "gate": ("run_gate",),
    "load": ("Bounds", "Plan", "find_capacity", "run_load"),
    "reference": ("open_targets",),
    "codecs.outputs": ("Prediction",),
    "results.base": ("Verdict",),
    "results.capacity": ("CapacityReport",),
    "results.conformance": ("ConformanceReport",),
    "results.diff": ("DiffReport",),
    "results.explore": ("ExploreReport",),
    "results.gate": ("GateReport",),
    "results.load": ("LoadReport",),
    "rows": ("Rows",),
    "suite.runner.api": ("run_conformance",),
    "target.model": ("Tolerance",),
    "target": ("Endpoint", "Target", "load_target", "make_target"),
}
_RENAMED = {"compare_answers": "compare"}

__all__ = [
    "Bounds",
    "CallError",
    "CapacityReport",
    "Client",
    "Comparison",
    "ConformanceReport",
    "Dataset",
    "DiffReport",
    "Endpoint",
    "ExploreReport",
    "GateReport",
    "HarnessError",
    "LoadReport",
    "Plan",
    "Prediction",
    "Refused",
    "Rows",
    "Target",
    "Tolerance",
    "Verdict",
    "compare_answers",
    "connect",
    "find_capacity",
    "load_data",
    "load_target",
    "make_target",
    "open_targets",
    "payloads",
    "record",
    "run_conformance",
    "run_diff",
    "run_explore",
    "run_gate",
    "run_load",
]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:  # or a type checker would accept any name at all

    def __getattr__(name: str) -> object:
        if name == "payloads":
            return importlib.import_module("harness.payloads")
        for home, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"harness.{home}"), _RENAMED.get(name, name))
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
