"""The table is the sum of the `SCENARIOS` in this folder's files, one file for each theme."""

import importlib
import pkgutil
from collections import Counter


def all_scenarios():
    themes = [
        importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)
    ]
    scenarios = [scenario for theme in themes for scenario in theme.SCENARIOS]
    repeated = [name for name, uses in Counter(s.name for s in scenarios).items() if uses > 1]
    assert not repeated, f"each scenario needs a name of its own: {repeated}"
    return scenarios
