"""server.toml: the processes that make up a reference server, and its variants."""

import tomllib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from string import Template
from typing import Any

from harness._util.platforms import UNIX
from harness.errors import HarnessError
from harness.reference.folders import shipped

MAIN = "main"


@dataclass(frozen=True)
class Process:
    """One run of the folder's launch.py. `args` and `env` are templates."""

    ports: list[str] = field(default_factory=list)
    """Names for the free ports that it is given, unique within the server."""
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    probe: bool = False
    """Started only when probe models are asked for."""


@dataclass(frozen=True)
class Variant:
    """Changes to the main process."""

    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    target: str = ""
    """Tables to append to the target file."""


@dataclass(frozen=True)
class Recipe:
    processes: dict[str, Process]
    target: str
    """The template of the target file."""
    key_env: str | None
    """The user's variable which, when set, holds a key that the server demands."""
    platforms: Sequence[str] = UNIX
    """Where its pins can be installed."""


def read_recipe(folder: Path, variant_name: str | None, *, probes: bool) -> Recipe:
    file, probes_file = folder / "server.toml", folder / "probes.toml"
    variants_file = folder / "variants.toml"
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8"))
        processes = {name: Process(**keys) for name, keys in table["processes"].items()}
        listed = variants_file.read_text(encoding="utf-8") if variants_file.exists() else ""
        variants = {name: Variant(**keys) for name, keys in tomllib.loads(listed).items()}
        main = processes[MAIN]
        optional = [folder / "lifecycle.toml", *[probes_file] * probes]
        files = [folder / "target.toml", *filter(Path.exists, optional)]
        templates = [template.read_text(encoding="utf-8") for template in files]
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise HarnessError(f"{folder} does not describe a server: {error!r}") from None
    if variant_name is not None and variant_name not in variants:
        choices = ", ".join([folder.name, *(f"{folder.name}:{name}" for name in variants)])
        raise HarnessError(f"{folder.name} has no variant {variant_name!r}; choose from {choices}")
    variant = Variant() if variant_name is None else variants[variant_name]
    processes[MAIN] = replace(main, args=main.args + variant.args, env=main.env | variant.env)
    return Recipe(
        {name: process for name, process in processes.items() if probes or not process.probe},
        "\n".join([*templates, variant.target]),
        table.get("key_env"),
        table.get("platforms", UNIX),
    )


def shipped_target(name: str, variant: str | None = None) -> dict[str, Any]:
    """The keys of a reference server's target file, without what only a running server fills in."""
    template = read_recipe(shipped("servers") / name, variant, probes=True).target
    return tomllib.loads(Template(template).substitute(defaultdict(str, pid="1")))
