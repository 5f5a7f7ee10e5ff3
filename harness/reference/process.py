"""A command that cannot outlive the harness."""

import contextlib
import ipaddress
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from harness._util.text import sanitize
from harness.errors import HarnessError
from harness.reasons import Reason

_TAIL_BYTES = 16_384
_TAIL_LINES = 25


class Supervised:
    """Runs in a session and a scratch folder of its own, and appends its output to `log`.

    The scratch folder is its working directory, its TMPDIR and, unless `env` has one, its HOME.
    """

    def __init__(self, command: Sequence[str | Path], env: Mapping[str, str], log: Path) -> None:
        self.log = log
        self._owner = os.getpid()
        self._stopped = False
        with log.open("ab") as output:
            self._supervisor = subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("supervisor.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                start_new_session=True,  # out of reach of a Ctrl-C or a kill of our group
            )
        assert self._supervisor.stdin and self._supervisor.stdout
        orders = {"command": list(map(str, command)), "env": dict(env), "harness": self._owner}
        try:
            with contextlib.suppress(BrokenPipeError), self._supervisor.stdin as pipe:
                pipe.write(json.dumps(orders).encode())
            with self._supervisor.stdout as pipe:
                answer = pipe.readline()
            if not answer:
                reason = Reason("cannot-run", f"cannot run {command[0]}")
                raise HarnessError(with_log(reason, log))
        except BaseException:
            self._supervisor.terminate()
            self._supervisor.wait()
            raise
        pid, scratch = json.loads(answer)
        self.pid: int = pid
        """Also the id of its process group and its session."""
        self.scratch = Path(scratch)

    def poll(self) -> int | None:
        """The exit status, once the command and all that it started are gone."""
        return self._supervisor.poll()

    def begin_to_stop(self) -> None:
        """Returns at once, so that several commands can end together."""
        self._supervisor.terminate()

    def stop(self) -> None:
        if self._stopped or os.getpid() != self._owner:  # a forked worker does not own it
            return
        self.begin_to_stop()
        if self._supervisor.wait() < 0:  # the supervisor itself was killed
            from harness.reference.supervisor import sweep

            sweep(self.pid)
            shutil.rmtree(self.scratch, ignore_errors=True)
        self._stopped = True

    def listeners(self) -> set[tuple[str, int]]:
        """Every TCP or UDP address at which it, or anything that it started, takes traffic."""
        import psutil

        from harness.reference.supervisor import session_members

        addresses: set[tuple[str, int]] = set()
        for member in session_members(self.pid):
            with contextlib.suppress(psutil.NoSuchProcess):
                for link in member.net_connections():
                    if link.laddr and link.status in ("LISTEN", "NONE") and not link.raddr:
                        addresses.add((link.laddr.ip, link.laddr.port))
        return addresses

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()


def is_loopback(host: str) -> bool:
    address = ipaddress.ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def log_end(log: Path) -> str:
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
            return file.read().decode(errors="replace")
    except OSError as error:
        return f"(cannot be read: {error.strerror})"


def log_tail(log: Path) -> Reason:
    """The end of a log, for a message."""
    lines = log_end(log).strip().splitlines()[-_TAIL_LINES:] or ["(empty)"]
    return Reason("log", f"The end of {log}", "".join(f"\n  {sanitize(x, 300)}" for x in lines))


def with_log(reason: Reason, log: Path, *advice: str) -> Reason:
    """The reason, and below it any advice and the end of the log."""
    (tail,) = log_tail(log).statements
    below = Reason(tail.code, "\n".join(["", *advice, tail.sentence]), tail.quote)
    return Reason.joined([reason, below])
