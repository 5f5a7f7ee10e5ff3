"""Where the folders that ship with the harness are."""

import os
import tomllib
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent


def shipped(folder: str) -> Path:
    """`servers` or `locustfiles`: inside the installed package, or else in the checkout."""
    packaged = _PACKAGE / folder
    return packaged if packaged.is_dir() else _PACKAGE.parent / folder


def server_names() -> list[str]:
    return sorted(recipe.parent.name for recipe in shipped("servers").glob("*/server.toml"))


def is_server(word: str) -> bool:
    """Whether a word on a command line names a reference server: SERVER[:VARIANT][@FOLDER]."""
    name, at, _ = word.partition("@")
    # A file such as mlserver@staging.toml is the user's own.
    return name.partition(":")[0] in server_names() and not (at and os.path.lexists(word))


def default_server_names() -> list[str]:
    """The servers that a command uses when it is given none. The others run only when named."""
    recipes = {name: shipped("servers") / name / "server.toml" for name in server_names()}
    return [
        name
        for name, recipe in recipes.items()
        if tomllib.loads(recipe.read_text(encoding="utf-8")).get("default")
    ]
