"""The commands as one application, and how an error ends it."""

import importlib
import os
import sys
import traceback
from collections import Counter
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from harness import __version__
from harness._util.interrupts import Interrupts
from harness.errors import CallError, HarnessError, ServerFailed
from harness.load.worker_key import withdraw_key
from harness.reasons import Reason

_COMMANDS = [
    "conformance",
    "serve",
    "load",
    "capacity",
    "worker",
    "diff",
    "explore",
    "gate",
    "record",
    "init",
    "checks",
    "report",
]
_FAIL, _ERROR = 1, 2


class _Command(TyperCommand):
    """Warns when an option that takes one value is repeated, since only the last one counts."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            takes_one = isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
            if takes_one and count > 1:
                names = " or ".join(option.opts)
                warning = f"{names} takes one value but was given {count} times; the last is used"
                typer.echo(f"warning: {warning}", err=True)
        return super().parse_args(ctx, args)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"serving-harness {__version__}")
        raise typer.Exit


def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Check that a model server speaks its protocol, answers rightly and holds its load.

    Exit codes: 0 pass, 1 fail, 2 error, 3 inconclusive.
    """


def build_app() -> typer.Typer:
    app = typer.Typer(
        callback=_top,
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in _COMMANDS:
        module = importlib.import_module(f"harness.cli.{name}")
        settings = getattr(module, "CONTEXT", None)
        app.command(name, cls=_Command, context_settings=settings)(module.command)
    return app


def run() -> int:
    """Run the command line, and return the exit code."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its log only repeats our messages
    withdraw_key()  # or the commands that a run starts for the user would inherit it
    try:
        build_app()(prog_name="harness")
    except SystemExit as ending:
        return int(ending.code or 0)
    except ServerFailed as error:
        print(f"FAIL: {_message(error)}", file=sys.stderr)
        return _FAIL
    except Exception as error:
        if Interrupts.happened and not isinstance(error, HarnessError):
            raise  # An interrupted import can fail with any exception.
        # Left to Python this would exit with 1, which says that the server failed.
        if os.environ.get("HARNESS_DEBUG"):
            traceback.print_exc()
        print(f"error: {_message(error)}", file=sys.stderr)
    return _ERROR


def _message(error: Exception) -> str:
    from harness._util.text import own_fault, sanitize

    if isinstance(error, OSError) and error.strerror:
        reason = Reason("system", error.strerror, error.filename or "")
    elif isinstance(error, HarnessError | CallError | OSError):
        reason = Reason.of(error)
    else:
        reason = own_fault(error)
    if "--without-rows" in sys.argv and (bare := reason.without_rows()) != reason:
        start = bare if reason.has_parts else reason.within(type(error).__name__).without_rows()
        return f"{sanitize(start, None)} (--without-rows hides what may quote a row)"
    return sanitize(reason, None)
