"""Released import paths that now live elsewhere. Importing an old path gives the new module."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "harness.layout": "harness.codecs.layout",
    "harness.load.run": "harness.load.measurement",
    "harness.readers": "harness.data.formats",
    "harness.sections": "harness.target",
    "harness.sections.endpoint": "harness.target.endpoint",
    "harness.sections.model": "harness.target.model",
    "harness.tensors": "harness.codecs.tensors",
}


class MovedModules:
    """A finder and loader for `sys.meta_path`."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(MOVED[module.__name__])


def install() -> None:
    # It comes first, or Python would load a second copy of a module below a moved package.
    sys.meta_path.insert(0, MovedModules())
