"""Starting and stopping a target's server: by its own commands, or as a reference server."""

from harness.suite.check import Need
from harness.suite.checks.lifecycle.control.base import Control, settings_of
from harness.suite.checks.lifecycle.control.commands import ShellControl
from harness.suite.checks.lifecycle.control.second_copy import SecondCopy
from harness.suite.kit.run import Run
from harness.target import Target

__all__ = ["CONTROL", "Control", "commands_of", "control_of", "settings_of"]


def commands_of(run: Run, target: Target) -> ShellControl | None:
    settings = settings_of(target)
    if not (settings.stop or settings.restart):
        return None
    return run.once((ShellControl, target.name), lambda: ShellControl(run, target))


def control_of(run: Run, target: Target) -> Control:
    if commands := commands_of(run, target):
        return commands
    return run.once((SecondCopy, target.name), lambda: SecondCopy(run, target))


CONTROL = Need(
    "`lifecycle` commands",
    lambda ctx: ctx.target.reference or commands_of(ctx.run, ctx.target),
    "[lifecycle] has no `start` and `stop`, or `restart`, commands",
)
