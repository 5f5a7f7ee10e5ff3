"""server.toml: the processes that make up a reference server, and its variants."""

import tomllib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from string import Template
from typing import Any, Literal

from harness._util.platforms import UNIX
from harness.errors import HarnessError
from harness.reasons import Reason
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
    shared_env: dict[str, str] = field(default_factory=dict)
    """As `env`, but for the processes of the probe models too."""
    harness_ports: dict[str, Literal["tcp", "udp"]] = field(default_factory=dict)
    """Names for free ports at which the harness listens for the server."""
    checks: list[str] = field(default_factory=list)
    """How the ids begin of the checks that need it. A run that asks for those gets this variant."""


@dataclass(frozen=True)
class Recipe:
    processes: dict[str, Process]
    target: str
    """The template of the target file."""
    key_env: str | None
    """The user's variable which, when set, holds a key that the server demands."""
    platforms: Sequence[str] = UNIX
    """Where its pins can be installed."""
    harness_ports: dict[str, Literal["tcp", "udp"]] = field(default_factory=dict)
    slow_start: bool = False
    """It starts process after process, for longer than the other servers need together."""


def _no_server(folder: Path, error: Exception) -> HarnessError:
    return HarnessError(Reason("bad-recipe", f"{folder} does not describe a server: {error!r}"))


def read_variants(folder: Path) -> dict[str, Variant]:
    file = folder / "variants.toml"
    try:
        listed = file.read_text(encoding="utf-8") if file.exists() else ""
        return {name: Variant(**keys) for name, keys in tomllib.loads(listed).items()}
    except (OSError, ValueError, TypeError) as error:
        raise _no_server(folder, error) from None


def read_recipe(folder: Path, variant_name: str | None, *, probes: bool) -> Recipe:
    file, probes_file = folder / "server.toml", folder / "probes.toml"
    variants = read_variants(folder)
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8"))
        processes = {name: Process(**keys) for name, keys in table["processes"].items()}
        main = processes[MAIN]
        optional = [folder / "lifecycle.toml", *[probes_file] * probes]
        files = [folder / "target.toml", *filter(Path.exists, optional)]
        templates = [template.read_text(encoding="utf-8") for template in files]
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise _no_server(folder, error) from None
    if variant_name is not None and variant_name not in variants:
        choices = ", ".join([folder.name, *(f"{folder.name}:{name}" for name in variants)])
        sentence = f"{folder.name} has no variant {variant_name!r}; choose from {choices}"
        raise HarnessError(Reason("arguments", sentence))
    variant = Variant() if variant_name is None else variants[variant_name]
    processes[MAIN] = replace(main, args=main.args + variant.args, env=main.env | variant.env)
    return Recipe(
        {
            name: replace(process, env=process.env | variant.shared_env)
            for name, process in processes.items()
            if probes or not process.probe
        },
        "\n".join([*templates, variant.target]),
        table.get("key_env"),
        table.get("platforms", UNIX),
        variant.harness_ports,
        table.get("slow_start", False),
    )


def shipped_target(name: str, variant: str | None = None) -> dict[str, Any]:
    """The keys of a reference server's target file, without what only a running server fills in."""
    recipe = read_recipe(shipped("servers") / name, variant, probes=True)
    template, numbers = recipe.target, dict.fromkeys(["pid", *recipe.harness_ports], "1")
    return tomllib.loads(Template(template).substitute(defaultdict(str, numbers)))
