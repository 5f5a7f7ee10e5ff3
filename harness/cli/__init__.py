"""The `harness` command. Each module here imports what it needs only when it runs.

This one imports almost nothing, since a Ctrl-C before `main` would print a traceback.
"""

import gc
import sys

TYPE_CHECKING = False  # Importing it from `typing` takes milliseconds.
if TYPE_CHECKING:
    import typer

_INTERRUPTED = 130


def build_app() -> "typer.Typer":
    from harness.cli import app

    return app.build_app()


def _run() -> int:
    gc.set_threshold(20_000)  # The default would sweep what the imports make many times over.
    from harness._util.report_folder import set_aside_earlier_report

    set_aside_earlier_report(sys.argv[1:])  # before the slow imports, which Ctrl-C may cut short

    from harness.cli import app

    return app.run()


def main() -> None:
    try:
        from harness._util.interrupts import Interrupts

        status = Interrupts().run(_run)
    except KeyboardInterrupt:
        status = None
    if status in (None, _INTERRUPTED):
        print("interrupted", file=sys.stderr)
        status = _INTERRUPTED
    sys.exit(status)
