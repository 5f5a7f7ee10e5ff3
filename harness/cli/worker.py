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
    """Generate load for a `load` or `capacity` run on another machine.

    The run and its workers need the same secret in HARNESS_WORKER_KEY.
    """
    from harness.errors import HarnessError
    from harness.load.launcher import generator_command, host_and_port
    from harness.load.worker_key import WRONG_KEY, WRONG_KEY_STATUS, environment_with, given_key
    from harness.reasons import Reason

    generator = generator_command("worker", *host_and_port(master))
    environment = environment_with(given_key())
    typer.echo(f"Working for {master}, until its run ends", err=True)
    started = time.monotonic()
    with subprocess.Popen(
        generator, stdin=subprocess.PIPE, env=environment, start_new_session=True
    ) as worker:
        status = worker.wait()
    if status == WRONG_KEY_STATUS:
        raise HarnessError(WRONG_KEY.within(f"cannot join {master}"))
    if status:
        ended = f"the worker ended with status {status} after {time.monotonic() - started:.0f} s"
        advice = f"is a run with --workers listening on {master}?"
        raise HarnessError(Reason("worker-ended", ended, advice=advice))
