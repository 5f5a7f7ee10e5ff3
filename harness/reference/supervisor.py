"""Runs one command and clears up after it, however the harness ends.

A program of its own, because a harness that gets SIGKILL can run no code. It reads its orders as
JSON on stdin and prints the command's pid and scratch folder. The command's output goes to stderr.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time

import psutil

_POLL_S = 0.05
_SWEEP_S = 10
_LONGEST_TMPDIR = 16  # servers make Unix sockets deep below it, and their paths end at 107 bytes


def session_members(leader: int) -> list[psutil.Process]:
    """The processes of a session, which include a server's orphans and other process groups."""
    members = []
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            if os.getsid(pid) == leader:
                member = psutil.Process(pid)
                if member.status() != psutil.STATUS_ZOMBIE:
                    members.append(member)
    return members


def sweep(leader: int) -> None:
    """Kill a session. Nothing that runs in one has state worth a graceful end."""
    deadline = time.monotonic() + _SWEEP_S
    while (members := session_members(leader)) and time.monotonic() < deadline:
        for member in members:
            with contextlib.suppress(psutil.Error):
                member.kill()
        time.sleep(_POLL_S)


def main() -> int:
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _: signals.append(received))
    orders = json.load(sys.stdin)
    parent = None if len(tempfile.gettempdir()) <= _LONGEST_TMPDIR else "/tmp"
    with tempfile.TemporaryDirectory(prefix="harness-", dir=parent) as scratch:
        child = subprocess.Popen(
            orders["command"],
            env={"HOME": scratch} | orders["env"] | {"TMPDIR": scratch},
            cwd=scratch,
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            start_new_session=True,
        )
        try:
            print(json.dumps([child.pid, scratch]), flush=True)
            while not signals and os.getppid() == orders["harness"] and child.poll() is None:
                time.sleep(_POLL_S)
        finally:
            sweep(child.pid)
        status = child.wait()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())
