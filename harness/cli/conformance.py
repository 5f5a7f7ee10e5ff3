"""`harness conformance`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from harness.asking.window import CONCURRENCY
from harness.cli.shared.next_step import conclude
from harness.cli.shared.options import (
    Baseline,
    CheckFiles,
    InFlight,
    Margin,
    Model,
    ReportFolder,
    Url,
    WithoutRows,
    bad_arguments,
)

CONTEXT = {"ignore_unknown_options": True}
_PYTEST_OPTIONS_WITH_VALUES = ("-k", "-m", "-p", "-o", "-W", "--deselect")


def command(
    ctx: typer.Context,
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TARGET]...",
            help="Target files, folders of them, or reference servers as "
            "SERVER[:VARIANT][@FOLDER]. Without one: ray_serve, seldon and mlserver. "
            "Unknown options go to pytest.",
        ),
    ] = None,
    strict: Annotated[
        bool,
        typer.Option("--strict", help="Fail, rather than warn, when a recommended rule is broken."),
    ] = False,
    disruptive: Annotated[
        bool,
        typer.Option(
            "--disruptive",
            help="Also send bad requests and feedback, which may disturb a production server.",
        ),
    ] = False,
    lifecycle: Annotated[
        bool, typer.Option("--lifecycle", help="Also overload, stop and restart the server.")
    ] = False,
    check: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID", help="Run only the checks whose id matches, such as 'v2.*'. Repeatable."
        ),
    ] = None,
    endpoint: Annotated[
        list[str] | None,
        typer.Option(
            "--endpoint",
            "--protocol",
            metavar="NAME",
            help="Test only the endpoint with this name or protocol. Repeatable.",
        ),
    ] = None,
    url: Url = None,
    model: Model = None,
    case: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Run only this case of each check, such as one datatype. Repeatable.",
        ),
    ] = None,
    files: CheckFiles = None,
    seed: Annotated[
        int,
        typer.Option(min=0, metavar="N", help="The random seed that picks which rows are sampled."),
    ] = 0,
    concurrency: InFlight = CONCURRENCY,
    accept: Annotated[
        bool,
        typer.Option(
            "--accept",
            help="Write this run's failures into the target file as [[known]] deviations, so that "
            "later runs pass with them.",
        ),
    ] = False,
    report_folder: ReportFolder = None,
    baseline: Baseline = None,
    margin: Margin = None,
    without_rows: WithoutRows = False,
) -> None:
    """Check that a server follows its protocol and gives the right answers."""
    from harness.reference import (
        default_server_names,
        expand_folders,
        is_server,
        open_targets,
        server_names,
    )
    from harness.report import Delivery
    from harness.results.conformance import Settings
    from harness.suite.runner.api import selection
    from harness.suite.runner.launcher import run_suite

    names, for_pytest = split_arguments(arguments or [], server_names())
    for_pytest += selection(check or (), endpoint or (), case or ())
    settings = Settings(
        seed=seed,
        strict=strict,
        disruptive=disruptive,
        lifecycle=lifecycle,
        concurrency=concurrency,
    )
    delivery = Delivery(report_folder, baseline, margin, without_rows, kind="conformance")
    names = expand_folders(names) or default_server_names()
    if accept and any(map(is_server, names)):
        raise bad_arguments("--accept edits your own target files; give no reference server")
    if accept and files:
        raise bad_arguments(
            "with --accept, list your checks under `check_files` in the target file"
        )
    with open_targets(
        names, probes=True, url=url, model=model, endpoints=endpoint or (), checks=check or ()
    ) as targets:
        run = partial(
            run_suite, settings=settings, pytest_arguments=for_pytest, extra_files=files or ()
        )
        if accept:
            from harness.suite.runner.accept import run_accepting

            report = run_accepting(targets, run, quoting=not without_rows)
        else:
            report = run(targets)
    conclude(ctx, delivery, report, *names)


def split_arguments(words: Sequence[str], servers: Sequence[str]) -> tuple[list[str], list[str]]:
    """Targets, and what is left for pytest."""
    targets: list[str] = []
    rest: list[str] = []
    for before, word in zip(["", *words], words, strict=False):
        looks_like_target = re.split("[:@]", word)[0] in servers or word.lower().endswith(".toml")
        looks_like_target = looks_like_target or _holds_targets(word)
        is_value = before in _PYTEST_OPTIONS_WITH_VALUES or (bool(rest) and not looks_like_target)
        (rest if word.startswith("-") or is_value else targets).append(word)
    return list(dict.fromkeys(targets)), rest


def _holds_targets(word: str) -> bool:
    with suppress(OSError):  # A long expression for pytest is no legal file name.
        return bool(word) and any(Path(word).glob("*.toml"))
    return False
