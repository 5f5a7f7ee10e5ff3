"""The commands as one application, and how an error ends it."""

import importlib
import os
import sys
import traceback
from collections import Counter
from itertools import chain
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from harness import __version__
from harness._util.interrupts import Interrupts
from harness.errors import CallError, HarnessError, ServerFailed
from harness.load.worker_key import withdraw_key
from harness.reasons import Reason

_QUESTIONS = {
    "Where do I start?": ("init",),
    "Does it follow its protocol, and answer rightly?": ("conformance", "explore", "checks"),
    "Can the new one replace the old?": ("diff", "gate", "record"),
    "How much load does it hold?": ("load", "capacity", "worker"),
    "What else is there?": ("report", "serve"),
}
_COMMON = {
    "init": "--curl --data --model --expected --label --bearer-env --out",
    "conformance": "--check --disruptive --accept --report",
    "explore": "--data --max-time --out --report",
    "diff": "--data --rtol --atol --max-differing --report",
    "gate": "--data --slice --max-drop --max-slower --report",
    "record": "--out --data --force",
    "load": "--rate --concurrency --replay --duration --slo --data --report",
    "capacity": "--slo --max-rate --replay --data --report",
}
"""The options that a command's help puts first."""
_OLD_NAMES = {"--text-encoding": "--encoding", "--step": "--duration"}
"""The help plays these down, since they mean something else in other commands."""
_FAIL, _ERROR = 1, 2


class _Commands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for question, names in _QUESTIONS.items():
            formatter.write_paragraph()
            formatter.write_text(question)
            with formatter.indentation():
                formatter.write_dl(
                    [(n.ljust(width), self.commands[n].get_short_help_str(100)) for n in names]
                )


def help_row(parameter: Any, ctx: Any) -> tuple[str, str]:
    """What a user types and what it means, without Python's types and ranges."""
    if parameter.param_type_name == "argument":
        return parameter.metavar, parameter.help or ""  # An old typer loses it on a new click.
    usage = (parameter.get_help_record(ctx) or ("",))[0]
    meaning = f"{parameter.help}{' Required.' * parameter.required}"
    if not parameter.is_flag and parameter.default is not None:
        meaning += f" Default: {str(parameter.default).removesuffix('.0')}."
    if old := _OLD_NAMES.get(parameter.opts[0]):
        return usage.replace(f", {old}", ""), f"{meaning} Its old name, {old}, still works."
    return usage, meaning


class _Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [each for each in self.params if each.param_type_name == "argument"]
        return ["[OPTIONS]", *(str(each.metavar) for each in arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        rows = {each.opts[0]: help_row(each, ctx) for each in self.get_params(ctx)}
        common = [rows.pop(name) for name in _COMMON.get(self.name or "", "").split()]
        sections = {
            "Arguments": [rows.pop(name) for name in list(rows) if not name.startswith("-")],
            "Common options": common,
            "Other options" if common else "Options": list(rows.values()),
        }
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Warns when an option that takes one value is repeated, since only the last counts."""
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

    Begin with `harness init`. It writes a target file, which tells the other commands where the
    server is and which rows to send. A reference server, such as `mlserver`, is an example that
    the harness starts itself, and may stand in for a target file.

    Exit codes: 0 pass, 1 fail, 2 error, 3 inconclusive.
    """


def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=_Commands,
        callback=_top,
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in chain(*_QUESTIONS.values()):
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
