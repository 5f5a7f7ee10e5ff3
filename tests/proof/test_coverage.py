"""No check can go without a planted fault.

Each module here lists its faults in `FAULTS`, by name, and tests that each one is caught. A value
is a Trial, a check's id or a tuple of ids.
"""

import importlib
from pathlib import Path

from harness.suite.runner.catalog import all_checks


def _checks_with_a_fault():
    for path in Path(__file__).parent.glob("test_*.py"):
        module = importlib.import_module(f"{__package__}.{path.stem}")
        for fault in getattr(module, "FAULTS", {}).values():
            yield from [fault] if isinstance(fault, str) else getattr(fault, "checks", fault)


def test_every_required_or_recommended_check_has_a_planted_fault():
    binding = {check.id for check in all_checks() if check.level != "observed"}
    assert sorted(binding - set(_checks_with_a_fault())) == []


def test_no_two_checks_share_an_id():
    ids = [check.id for check in all_checks()]
    assert sorted(ids) == sorted(set(ids))
