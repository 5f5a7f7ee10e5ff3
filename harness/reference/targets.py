"""From the words on a command line to targets that are ready for requests."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness.errors import TargetError
from harness.reasons import Reason
from harness.reference.cache import progress
from harness.reference.folders import is_server, server_names, shipped
from harness.reference.recipe import read_variants
from harness.reference.server import Server

if TYPE_CHECKING:
    from harness.target import Target


def expand_folders(words: Sequence[str]) -> list[str]:
    """The words, with each folder replaced by its target files, and each file named once."""
    from harness.target.toml_file import files_in

    expanded: dict[str | Path, str] = {}
    for word in words:
        if is_server(word):
            expanded[word] = word
            continue
        for file in map(str, files_in(Path(word))) if word and Path(word).is_dir() else [word]:
            expanded.setdefault(Path(file).absolute(), file)
    return list(expanded.values())


def with_variants(words: Sequence[str], checks: Sequence[str]) -> list[str]:
    """The words, with each plain reference server replaced by the variant that `checks` need."""
    # A pattern such as `v2.*/NAME` goes by the target's name, which a variant would change.
    asked = [pattern for pattern in checks if "/" not in pattern]

    def chosen(word: str) -> str:
        server, at, artifact = word.partition("@")
        for name, variant in read_variants(shipped("servers") / server).items():
            is_needed = any(pattern.startswith(tuple(variant.checks)) for pattern in asked)
            if is_needed and (varied := f"{server}:{name}{at}{artifact}") not in words:
                return varied
        return word

    plain = [w for w in words if is_server(w) and w.partition("@")[0] in server_names()]
    return [chosen(word) if word in plain else word for word in words]


@contextlib.contextmanager
def open_targets(
    names_or_files: Sequence[str],
    *,
    probes: bool = False,
    url: str | None = None,
    model: str | None = None,
    endpoints: Sequence[str | None] = (),
    checks: Sequence[str] = (),
) -> Iterator[list["Target"]]:
    """A target for each word. Reference servers are started, and stopped on the way out.

    `url`, `model` and `endpoints` are those of `load_target`. `checks` are those of `--check`.
    """
    names_or_files = with_variants(names_or_files, checks)
    names = [word for word in names_or_files if is_server(word)]
    if names and (url, model) != (None, None):
        raise _misuse(
            f"--url and --model override a target file, but {names[0]} is a reference server"
        )
    if model is not None and len(names_or_files) > 1:
        raise _misuse(f"--model fits one target, but there are {len(names_or_files)}")
    wanted = list(filter(None, endpoints))
    targets = {w: _load(w, url, model, wanted) for w in names_or_files if w not in names}
    # Each url may be one model's own route, and another model's rows must not go there.
    if len({target.overrides.replaced for target in targets.values()}) > 1:
        raise _misuse(
            "--url would send several targets to one address, but their files give different "
            "ones; run them one by one, or write ${NAME} for the host in each `url`"
        )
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

        def start(server: Server) -> None:
            progress(f"Starting {server.name} (log: {server.log})")
            stack.callback(server.stop)
            server.start(wait=False)

        def wait(server: Server) -> None:
            server.wait_ready()
            progress(f"{server.name} is ready after {time.monotonic() - started:.0f} s")

        # A slow starter keeps one core to itself, while the others take turns beside it.
        first = [server for server in servers if server.starts_slowly] or servers
        for server in first:
            start(server)
        for server in servers:
            if server not in first:
                start(server)
                wait(server)
        for server in first:
            wait(server)
        yield servers


def _load(word: str, url: str | None, model: str | None, endpoints: Sequence[str]) -> "Target":
    from harness.target import load_target

    if word and Path(word).is_dir():
        raise _misuse(f"{word} is a folder, and only one target fits here; name a file in it")
    if "://" in word:  # It is not quoted, since it may hold a secret.
        raise _misuse(
            "that is an address, and a target file is needed; "
            "write one with `harness init URL --data rows.csv`"
        )
    if not (os.sep in word or Path(word).suffix or Path(word).is_file()):
        raise _misuse(
            f"{word!r} is neither a reference server ({', '.join(server_names())}) "
            "nor a target file"
        )
    return load_target(word, url=url, model=model, endpoints=endpoints)


def _misuse(sentence: str) -> TargetError:
    return TargetError(Reason("arguments", sentence))
