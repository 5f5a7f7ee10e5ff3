"""Runs the suite in a pytest process of its own, and makes a report of what it found.

It imports neither pytest nor the checks before that process has started, since they take a second.
"""

import os
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from harness._util.interrupts import hold_interrupts
from harness.errors import TargetError
from harness.reasons import Reason
from harness.results.conformance import ConformanceReport, Result, Settings
from harness.target import Target

_INTERRUPT_S = 5.0
_INTERRUPTED = 2  # pytest's exit code
_FOLDER = Path(__file__).resolve().parents[1]


def run_suite(
    targets: Sequence[Target],
    settings: Settings,
    pytest_arguments: Sequence[str] = (),
    extra_files: Sequence[str | Path] = (),
) -> ConformanceReport:
    """The targets' servers must be up."""
    for name, count in Counter(target.name for target in targets).items():
        if count > 1:
            raise TargetError(
                Reason(
                    "same-name",
                    f"two targets are called {name!r}",
                    advice="give each its own `name`",
                )
            )
    extra = tuple(map(Path, extra_files))
    targets = [t.model_copy(update={"check_files": t.check_files + extra}) for t in targets]
    # A mistake in a user's file is named before anything is sent.
    files = _load_checks(targets) if any(target.check_files for target in targets) else []
    with tempfile.TemporaryDirectory(prefix="harness-") as scratch:
        path = Path(scratch, "results.jsonl")
        path.touch()
        dumped = ",".join(target.model_dump_json(exclude_unset=True) for target in targets)
        (listed := Path(scratch, "targets.json")).write_text(f"[{dumped}]", "utf-8")
        status = _run_pytest(
            [
                *map(str, files),
                f"--harness-targets={listed}",
                *(f"--harness-{key}" for key, value in settings if value is True),
                f"--harness-seed={settings.seed}",
                f"--harness-concurrency={settings.concurrency}",
                f"--harness-results={path}",
                *pytest_arguments,
            ],
            # A server that was stopped has to be started again first.
            max((t.lifecycle.timeout for t in targets if t.lifecycle), default=0)
            * settings.lifecycle,
        )
        lines = path.read_bytes().split(b"\n")[:-1]  # without a last line that was cut short
    results = [Result.model_validate_json(line) for line in lines]
    from harness.suite.runner.reporting import report_of_run

    return report_of_run(targets, settings, results, status, pytest_arguments)


def _load_checks(targets: Sequence[Target] = ()) -> list[Path]:
    """Returns the files of the user's own checks. A mistake in one is raised."""
    from harness.suite.runner.catalog import all_checks, check_files

    all_checks(files := check_files(targets))
    return files


def _run_pytest(arguments: Sequence[str], cleanup_s: float) -> int:
    # Nothing of the caller's project may take part: no conftest, ini, plugin or module.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    environment |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-P", "-m", "harness.suite.runner", str(_FOLDER)]
    command += ["-c", str(_FOLDER / "pytest.ini"), f"--rootdir={_FOLDER}", "--noconftest"]
    command += ["-q", "--tb=no", "-rN", *arguments]
    with ExitStack() as stack:
        stack.callback(release := hold_interrupts())
        process = stack.enter_context(subprocess.Popen(command, env=environment))
        try:
            release()
            _load_checks()  # The report needs them, and they load while pytest starts.
            return process.wait()
        except KeyboardInterrupt:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(_INTERRUPT_S + cleanup_s)
            except (subprocess.TimeoutExpired, KeyboardInterrupt):
                process.kill()
            return _INTERRUPTED
