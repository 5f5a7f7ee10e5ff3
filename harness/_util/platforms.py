"""Refuses, in one line, what cannot work on this platform."""

import platform
from collections.abc import Sequence

from harness.errors import HarnessError
from harness.reasons import Reason

UNIX = ("Linux", "Darwin")


def require_platform(what: str, platforms: Sequence[str] = UNIX) -> None:
    """Each of `platforms` is a system as `uname` names it, alone or with its processor."""
    system = platform.system()
    here = f"{system} {platform.machine()}"
    if system not in platforms and here not in platforms:
        message = f"{what} needs {' or '.join(platforms)}, and this is {here}"
        advice = "use WSL" if system == "Windows" else ""
        raise HarnessError(Reason("platform", message.replace("Darwin", "macOS"), advice=advice))
