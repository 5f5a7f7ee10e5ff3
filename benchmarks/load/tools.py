"""Runs a load generator as a process, and looks at it from outside."""

import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from harness.results.base import Verdict
from harness.results.load import LoadReport

from .null_server import SCRIPTS, NullServer

PROGRAMS = {"nginx": "-v", "k6": "version", "perf_analyzer": "--version", "h2load": "--version"}
_LONGEST_S = 120
_UNDER_WAY = 50  # requests, which is more than any tool's preparations make
_POLL_S = 0.02


class Failed(Exception):
    """The run gives no figure that could be trusted."""


def version_of(program: str) -> str:
    if not shutil.which(program):
        return "**not installed**"
    said = subprocess.run([program, PROGRAMS[program]], capture_output=True, text=True)
    found = re.search(r"\d+\.\d+\.\d+( \(commit \w+\))?", said.stdout + said.stderr)
    return found[0] if found else "of unknown version"


def harness(protocol: str, *options: object) -> list[object]:
    command = [sys.executable, "-m", "harness", "load", "target.toml", "--report", "report"]
    return [*command, "--protocol", protocol, *options]


def locust(script: str, host: str, users: int, seconds: int) -> list[object]:
    command = [sys.executable, "-m", "locust", "-f", SCRIPTS / script, "--host", host]
    return [*command, "--headless", "--only-summary", "-u", users, "-r", users, "-t", seconds]


@dataclass(frozen=True)
class Run:
    server: NullServer
    process: psutil.Popen
    log: Path
    requests_before: int

    def tree(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            return [self.process, *self.process.children(recursive=True)]
        return []

    def await_load(self) -> None:
        for _ in range(round(_LONGEST_S / _POLL_S)):
            if self.server.requests() > self.requests_before + _UNDER_WAY:
                return
            if self.process.poll() is not None:
                break
            time.sleep(_POLL_S)
        raise Failed(f"it sent no load: {self._last_words()}")

    def finish(self, *exit_codes: int) -> str:
        """Its output. It must exit with one of these codes, or with 0 if none is given."""
        try:
            code = self.process.wait(_LONGEST_S)
        except psutil.TimeoutExpired:
            raise Failed(f"it did not end within {_LONGEST_S} s") from None
        if code not in (exit_codes or [0]):
            raise Failed(f"it exited with {code}: {self._last_words()}")
        return self.log.read_text()

    def report(self, *, fails: bool = False) -> LoadReport:
        """Of `harness load`. Unless it `fails`, every reply must have been checked and found right.

        nginx gives all rows one answer, which cannot show a mix-up, so the run is inconclusive.
        """
        verdicts = [Verdict.FAIL] if fails else [Verdict.PASS, Verdict.INCONCLUSIVE]
        self.finish(*(verdict.exit_code for verdict in verdicts))
        text = (self.server.folder / "report" / "report.json").read_text()
        report = LoadReport.model_validate_json(text)
        all_verified = report.checked_against == "expected" and report.verified == report.requests
        if not fails and not all_verified:
            raise Failed(f"only {report.verified} of {report.requests} replies were verified")
        if report.generator.unsent or report.generator.lost_workers:
            raise Failed("some of its requests were never sent")
        return report

    def _last_words(self) -> str:
        return " ".join(self.log.read_text().split())[-300:]


@contextmanager
def start(server: NullServer, command: Sequence[object]) -> Iterator[Run]:
    log, before = server.folder / "output.log", server.requests()
    with log.open("w") as output:
        process = psutil.Popen(
            list(map(str, command)),
            cwd=server.folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    run = Run(server, process, log, before)
    try:
        yield run
    finally:
        for member in run.tree():
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()
