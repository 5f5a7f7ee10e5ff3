"""The `harness` command. Each module here imports what it needs only when it runs."""

import importlib
import os
import signal
import sys
from typing import Annotated

import typer

from harness import __version__
from harness._util.text import own_fault, sanitize
from harness.errors import CallError, HarnessError

_COMMANDS = [
    "conformance",
    "serve",
    "load",
    "capacity",
    "worker",
    "diff",
    "record",
    "init",
    "checks",
    "report",
]
_ERROR = 2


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
        app.command(name, context_settings=getattr(module, "CONTEXT", None))(module.command)
    return app


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cancelled CI job cleans up too
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its log only repeats our messages
    try:
        build_app()(prog_name="harness")
    except Exception as error:
        # Left to Python this would exit with 1, which says that the server failed.
        if os.environ.get("HARNESS_DEBUG"):
            sys.excepthook(*sys.exc_info())
        is_explained = isinstance(error, HarnessError | CallError | OSError)
        print(
            f"error: {sanitize(str(error) if is_explained else own_fault(error), None)}",
            file=sys.stderr,
        )
        sys.exit(_ERROR)
