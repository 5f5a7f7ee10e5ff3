"""From the words on a command line to targets that are ready for requests."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness.errors import TargetError
from harness.reference.cache import progress
from harness.reference.folders import server_names
from harness.reference.server import Server

if TYPE_CHECKING:
    from harness.target import Target


@contextlib.contextmanager
def open_targets(
    names_or_files: Sequence[str], *, probes: bool = False
) -> Iterator[list["Target"]]:
    """A target for each word. Reference servers are started, and stopped on the way out."""
    known = server_names()
    names = [word for word in names_or_files if word.partition(":")[0] in known]
    targets = {word: _load(word) for word in names_or_files if word not in names}
    with running(names, probes=probes) as servers:
        targets |= {server.name: server.target for server in servers}
        yield [targets[word] for word in names_or_files]


@contextlib.contextmanager
def running(names: Sequence[str], *, probes: bool = False) -> Iterator[list[Server]]:
    """These servers, each once, started side by side and ready."""
    servers = [Server(name, probes=probes) for name in dict.fromkeys(names)]
    for server in servers:
        server.build()
    with contextlib.ExitStack() as stack:
        started = time.monotonic()
        for server in servers:
            progress(f"Starting {server.name} (log: {server.log})")
            stack.callback(server.stop)
            server.start(wait=False)
        for server in servers:
            server.wait_ready()
            progress(f"{server.name} is ready after {time.monotonic() - started:.0f} s")
        yield servers


def _load(word: str) -> "Target":
    from harness.target import load_target

    if not (os.sep in word or Path(word).suffix or Path(word).is_file()):
        raise TargetError(
            f"{word!r} is neither a reference server ({', '.join(server_names())}) "
            "nor a target file"
        )
    return load_target(word)
