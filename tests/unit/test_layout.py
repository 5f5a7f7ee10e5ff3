"""The package keeps the shape that the architecture page describes."""

import ast
from collections import Counter, defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import harness

PACKAGE = Path(harness.__file__).parent


@pytest.fixture(scope="module")
def trees():
    paths = (path for path in PACKAGE.rglob("*.py") if path.name != "__init__.py")
    return {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): ast.parse(
            path.read_bytes()
        )
        for path in paths
    }


def test_no_folder_is_crowded(trees):
    counts = Counter(name.rpartition(".")[0] for name in trees)
    assert {folder: count for folder, count in counts.items() if count > 16} == {}


def test_no_two_classes_share_a_name(trees):
    homes = defaultdict(list)
    for name, tree in trees.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(name)
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}


def test_no_modules_import_each_other(trees):
    """Imports inside functions and for type checking count too."""
    imports = {
        name: trees.keys()
        & {
            module
            for node in ast.walk(tree)
            if isinstance(node, ast.ImportFrom)
            for module in (node.module, *(f"{node.module}.{each.name}" for each in node.names))
        }
        for name, tree in trees.items()
    }
    assert len(list(TopologicalSorter(imports).static_order())) == len(trees)
