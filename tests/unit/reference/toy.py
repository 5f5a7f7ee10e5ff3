"""Puts a toy server in place of the reference servers. Run as a module, it is then `harness`."""

import sys
from pathlib import Path

import pytest

from harness.cli import main
from harness.reference import Server, folders
from harness.reference.cache import cache_folder


def _build(server):
    model = cache_folder() / "toy"
    model.mkdir(parents=True, exist_ok=True)
    (model / "model.tflite").touch()
    return Path(sys.executable), model


def use_toy(patch):
    patch.setattr(folders, "_PACKAGE", Path(__file__).parent)
    patch.setattr(Server, "build", _build)


if __name__ == "__main__":
    use_toy(pytest.MonkeyPatch())
    main()
