"""harness serve"""

import signal
import time
from typing import Annotated

import typer


def command(
    servers: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SERVER]...",
            help="A reference server, or a variant as SERVER:VARIANT. Add @FOLDER to host "
            "the retrained taxi model in that folder; every command takes these forms. "
            "Without one: ray_serve, seldon and mlserver.",
            show_default=False,
        ),
    ] = None,
    probes: Annotated[
        bool,
        typer.Option("--probes", help="Also host the probe models, which the protocol checks use."),
    ] = False,
) -> None:
    """Run reference servers until Ctrl-C, and print their addresses and target files."""
    from harness.reference import default_server_names, running

    with running(servers or default_server_names(), probes=probes) as started:
        try:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            for server in started:
                target = server.target
                lines = [
                    (e.name, e.url + (f" ({e.adapter})" if e.adapter else ""))
                    for e in target.endpoints
                ]
                lines += [
                    ("metrics", url) for url in (target.metrics.urls if target.metrics else ())
                ]
                lines += [("target file", str(server.target_file)), ("log", str(server.log))]
                typer.echo(f"\n{server.name}: {target.server}")
                for label, value in lines:
                    typer.echo(f"  {label:<12} {value}")
            typer.echo("\nServing. Press Ctrl-C to stop.")
            while True:
                time.sleep(0.5)
                for server in started:
                    server.check_alive()
        except KeyboardInterrupt:
            typer.echo("Stopping.", err=True)
