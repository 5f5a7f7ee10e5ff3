"""A program written against the release keeps working, and its target files mean the same."""

import importlib
import inspect
import json
import tomllib

import pytest
import typer

from harness.cli import build_app
from harness.suite.runner.catalog import all_checks
from harness.target import make_target
from tests.integration.released import FOLDER

SURFACE = json.loads((FOLDER / "surface.json").read_bytes())
TARGETS = json.loads((FOLDER / "targets.json").read_bytes())


@pytest.mark.parametrize("address", SURFACE["names"])
def test_a_name_keeps_its_arguments_and_members(address):
    module, name = address.split(":")
    thing = getattr(importlib.import_module(module), name)
    released = {part: names.split() for part, names in SURFACE["names"][address].items()}
    members = {member for base in getattr(thing, "__mro__", ()) for member in vars(base)}
    assert set(released.get("members", ())) <= members
    positional, keywords = released.get("positional", []), released.get("keywords", [])
    if positional or keywords:
        signature = inspect.signature(thing)
        assert list(signature.parameters)[: len(positional)] == positional
        signature.bind(*positional, **dict.fromkeys(keywords))  # no new argument is required


def test_every_flag_remains():
    commands = typer.main.get_command(build_app()).commands
    for name, flags in SURFACE["flags"].items():
        assert set(flags.split()) <= {flag for p in commands[name].params for flag in p.opts}, name


def test_every_check_id_remains():
    assert set(SURFACE["checks"]) <= {check.id for check in all_checks()}


def _only_released_keys(now, released):
    """What is read today, without the keys that later releases added."""
    if isinstance(now, dict) and isinstance(released, dict):
        return {key: _only_released_keys(now.get(key), released[key]) for key in released}
    if isinstance(now, list) and isinstance(released, list) and len(now) == len(released):
        return list(map(_only_released_keys, now, released))
    return now


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_file_keeps_every_value(name):
    target = make_target(tomllib.loads((FOLDER / "targets" / name).read_text("utf-8")))
    assert _only_released_keys(target.model_dump(mode="json"), TARGETS[name]) == TARGETS[name]
