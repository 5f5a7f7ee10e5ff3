"""Starting and stopping a target's server: by its own commands, or as a reference server."""

from harness.suite.check import Unsupported
from harness.suite.kit.session import Bench
from harness.suite.lifecycle.control.base import Control, settings_of
from harness.suite.lifecycle.control.commands import Commands
from harness.suite.lifecycle.control.second_copy import SecondCopy
from harness.target import Target

__all__ = ["Control", "commands_of", "control_of", "settings_of"]


def commands_of(bench: Bench, target: Target) -> Commands | None:
    settings = settings_of(target)
    if not (settings.stop or settings.restart):
        return None
    return bench.kept((Commands, target.name), lambda: Commands(bench, target))


def control_of(bench: Bench, target: Target) -> Control:
    if commands := commands_of(bench, target):
        return commands
    if target.reference is None:
        raise Unsupported("[lifecycle] has no `start` and `stop`, or `restart`, commands")
    return bench.kept((SecondCopy, target.name), lambda: SecondCopy(bench, target))
