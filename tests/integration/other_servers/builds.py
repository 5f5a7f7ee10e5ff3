"""The servers' environment and their models, each made in the user's cache on first use."""

import os
import subprocess
from pathlib import Path

import uv

from harness.reference.cache import cached

HERE = Path(__file__).parent


def programs():
    """The folder with `python`, `torchserve` and `llama-server`, which share their MKL."""
    conda, pypi = HERE / "conda.txt", HERE / "requirements.txt"

    def build(folder):
        prefix = folder / "conda"
        create = ["micromamba", "create", "--yes", "--quiet", "--no-pyc", "--prefix", prefix]
        create += ["--override-channels", "--channel", "conda-forge", "--file", conda]
        subprocess.run(create, check=True)
        install = [uv.find_uv_bin(), "pip", "install", "--no-deps", "-r", pypi.name]
        subprocess.run([*install, f"--python={prefix}/bin/python"], cwd=HERE, check=True)
        return [prefix / "bin" / "torchserve", prefix / "bin" / "llama-server"]

    pins = [conda.read_text(), pypi.read_text()]
    return cached("environments", "other-servers", pins, build) / "conda" / "bin"


def gguf(model):
    """A BERT model from Hugging Face, as the file that llama.cpp reads."""
    script = HERE / "scripts" / "write_gguf.py"

    def build(folder):
        command = [programs() / "python", script, model, folder / "model.gguf"]
        subprocess.run(command, env=os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}, check=True)
        return [folder / "model.gguf"]

    return cached("models", Path(model).name, [model, script.read_text()], build) / "model.gguf"
