"""Where the folders that ship with the harness are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent


def shipped(folder: str) -> Path:
    """`servers` or `locustfiles`: inside the installed package, or else in the checkout."""
    packaged = _PACKAGE / folder
    return packaged if packaged.is_dir() else _PACKAGE.parent / folder


def server_names() -> list[str]:
    return sorted(recipe.parent.name for recipe in shipped("servers").glob("*/server.toml"))
