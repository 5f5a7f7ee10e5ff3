"""`harness serve` in a process of its own, and what it leaves behind."""

import contextlib
import os
import re
import subprocess
from dataclasses import dataclass

import psutil

from harness._util.polling import wait_until
from harness.reference.supervisor import session_members
from harness.target import load_target
from tests.support import ROOT
from tests.support.command import start_harness


@dataclass
class Serving:
    process: subprocess.Popen
    output: str
    targets: dict

    def started(self):
        """Its descendants, and the orphans among its servers' processes."""
        members = {member for t in self.targets.values() for member in session_members(t.pid)}
        return members | set(psutil.Process(self.process.pid).children(recursive=True))


@contextlib.contextmanager
def serving(*arguments, module="harness", **variables):
    with start_harness(
        "serve",
        *arguments,
        module=module,
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": str(ROOT)} | variables,
        process_group=0,  # as a shell would, so that Ctrl-C can go to the whole group
    ) as process:
        try:
            output = ""
            while "Press Ctrl-C" not in output:
                line = process.stdout.readline()
                assert line, output
                output += line
            targets = map(load_target, re.findall("target file +(.+)", output))
            yield Serving(process, output, {target.name: target for target in targets})
        finally:
            process.terminate()


def survivors(processes, patience_s=30):
    """Those that have not ended. An orphan stays a zombie where no init collects it."""

    def is_alive(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    wait_until(lambda: not any(map(is_alive, processes)), patience_s, 0.05)
    return list(filter(is_alive, processes))
