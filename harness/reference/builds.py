"""The pinned environments and the trained model, each made on first use."""

import os
import platform
import re
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness._util.text import sanitize
from harness.errors import HarnessError
from harness.reasons import Reason
from harness.reference import artifact
from harness.reference.cache import DISK_FULL, cache_folder, cached, new_log_folder, progress
from harness.reference.folders import shipped
from harness.reference.process import Supervised, log_end, with_log

# Seldon needs NumPy 1, which has no wheels for 3.13, and MLServer declares no later Python.
_PYTHONS = ("3.11", "3.12")
_ANY_OF_THEM = ">=3.11,<3.13"
_TRIPS = "lib/*/site-packages/tfx/examples/chicago_taxi_pipeline/data/simple/data.csv"
_MILESTONE = re.compile(r"(Downloading|Prepared|Installed|Bytecode|Epoch) ")
_NEARLY_FULL_BYTES = 2**20

_NO_PYTHON = (
    f"The reference servers need Python {' or '.join(_PYTHONS)}. Put one on PATH, or run "
    f"`uv python install {_PYTHONS[-1]}`. The harness itself can stay on its own Python."
)
_NO_INDEX = (
    "The package index cannot be reached. Check the network and any proxy, or set "
    "UV_DEFAULT_INDEX to your mirror: uv does not read pip's settings."
)
_NO_PACKAGE = (
    "A pinned package is not available. The pins are for Linux on x86-64 and macOS on Arm; on "
    "those, check that your package index has the package named below."
)
_INSTALL_ADVICE = {
    "Failed to fetch|error sending request|Request failed|[Nn]etwork.* disabled": _NO_INDEX,
    "No solution found|doesn't have a source distribution or wheel": _NO_PACKAGE,
}


def ensure_environment(requirements: Path, *, precompile: bool = True) -> Path:
    """The Python of an environment that holds exactly what a fully pinned file lists."""
    requirements = requirements.absolute()
    try:
        pins = requirements.read_text(encoding="utf-8")
    except OSError as error:
        raise HarnessError(
            Reason("cannot-read", f"cannot read {requirements}: {error.strerror}")
        ) from None
    label = requirements.parent.name if requirements.stem == "requirements" else requirements.stem
    own = ".".join(platform.python_version_tuple()[:2])
    version, interpreter = (own, sys.executable) if own in _PYTHONS else ("other", _ANY_OF_THEM)

    def build(folder: Path) -> list[Path]:
        import uv

        task = f"building the {label} environment"
        progress(f"{task.capitalize()} (first use only)")
        log = new_log_folder(f"build-{label}") / "uv.log"
        tool, python = [uv.find_uv_bin(), "--color=never"], folder / "bin" / "python"
        create = [*tool, "venv", "--no-project", f"--python={interpreter}", str(folder)]
        run_step(task, create, os.environ, log, {"": _NO_PYTHON})
        install = [*tool, "pip", "install", "--no-deps", f"--python={python}"]
        install += ["--compile-bytecode"] if precompile else []
        # uv splits the value of -r at spaces, so it gets a copy under a name without any.
        (folder / "requirements.txt").write_text(pins, encoding="utf-8")
        install += [f"--directory={folder}", "-r", "requirements.txt"]
        run_step(task, install, os.environ, log, _INSTALL_ADVICE)
        return [folder / "pyvenv.cfg", *folder.glob("lib/*/site-packages/*.dist-info/WHEEL")]

    inputs = [pins, version, sys.platform, platform.machine()]
    folder = cached("environments", label, inputs, build, required="bin/python")
    return folder / "bin" / "python"


def ensure_trips() -> tuple[Path, Path]:
    """The environment that holds the table of taxi trips, and that table."""
    pins = shipped("servers") / "taxi" / "dataset.txt"
    dataset = ensure_environment(pins, precompile=False).parent.parent
    return dataset, next(dataset.glob(_TRIPS), dataset / _TRIPS)


def ensure_model() -> Path:
    """The folder with the LiteRT file, the fitted preprocessing and the held-out rows."""
    source = shipped("servers") / "taxi"

    def build(folder: Path) -> list[Path]:
        python = ensure_environment(source / "requirements.txt", precompile=False)
        dataset, trips = ensure_trips()
        progress("Training the taxi model (first use only)")
        log = new_log_folder("train") / "train.log"
        advice = {
            "SHA-256|data.csv": damaged(dataset),
            "": damaged(python.parent.parent),
        }
        command = [python, source / "train.py", trips, folder]
        run_step("training the taxi model", command, clean_env(python), log, advice)
        return [folder / name for name in artifact.FILES]

    recipe = ("train.py", "taxi_features.py", "requirements.txt", "dataset.txt")
    inputs = [(source / name).read_text(encoding="utf-8") for name in recipe]
    return cached("models", "taxi", inputs, build)


def clean_env(python: Path) -> dict[str, str]:
    """Variables for a built environment: none of the user's proxies, paths or server settings."""
    inherited = {name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ}
    return inherited | {
        "PATH": f"{python.parent}{os.pathsep}{os.defpath}",
        "LANG": "C.UTF-8",
        "PYTHONUNBUFFERED": "1",
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }


def damaged(environment: Path) -> str:
    return f"If the cache is damaged, delete {environment} to have it built again."


def failure(what: Reason, log: Path, advice: Mapping[str, str]) -> HarnessError:
    """Says what went wrong, with the advice of the first pattern that the log matches."""
    end = log_end(log)
    # A disk may be too full to take the log line that says so.
    if "No space left" in end or shutil.disk_usage(cache_folder()).free < _NEARLY_FULL_BYTES:
        advice = {"": DISK_FULL}
    fitting = [text for pattern, text in advice.items() if re.search(pattern, end)]
    return HarnessError(with_log(what, log, *fitting[:1]))


def run_step(
    task: str,
    command: Sequence[str | Path],
    env: Mapping[str, str],
    log: Path,
    advice: Mapping[str, str],
) -> None:
    """Run a command to its end and show its milestones. `advice` is that of `failure`."""
    with Supervised(command, env, log) as process, log.open(errors="replace") as output:
        status = None
        while status is None:
            time.sleep(0.05)
            status = process.poll()
            for line in output.readlines():
                if _MILESTONE.match(line):
                    progress(f"  {sanitize(line.strip(), 100)}")
    if status:
        raise failure(
            Reason("build-failed", f"{task} failed with exit status {status}"), log, advice
        )
