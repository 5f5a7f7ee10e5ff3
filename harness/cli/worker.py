"""`harness worker`."""

import subprocess
import time
from typing import Annotated

import typer


def command(
    master: Annotated[
        str, typer.Argument(metavar="HOST:PORT", help="The --listen address of load or capacity.")
    ],
) -> None:
    """Generate load for a `load` or `capacity` run on another machine."""
    from harness.errors import HarnessError
    from harness.load.launcher import generator_command, host_and_port

    generator = generator_command("worker", *host_and_port(master))
    typer.echo(f"Working for {master}, until its run ends", err=True)
    started = time.monotonic()
    with subprocess.Popen(generator, stdin=subprocess.PIPE, start_new_session=True) as worker:
        status = worker.wait()
    if status:
        raise HarnessError(
            f"the worker ended with status {status} after {time.monotonic() - started:.0f} s; "
            f"is a run with --workers listening on {master}?"
        )
