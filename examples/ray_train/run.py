"""Retrains the taxi model with Ray Data and Ray Train, and gates it as a team would.

The exit status is that of the first `harness` command that does not pass.
"""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path

from harness.errors import HarnessError
from harness.reference import ensure_environment, shipped
from harness.reference.builds import clean_env, ensure_trips, run_step

HERE = Path(__file__).absolute().parent
MODEL_CHECKS = ("accuracy", "consistency", "health", "isolation", "latency", "metrics", "tags")


def namespace_options(allow_open_ports: bool) -> list[str]:
    """The options for launch.py, found first so that a refusal comes before the install."""
    trial = subprocess.run([sys.executable, HERE / "namespace.py"], capture_output=True, text=True)
    if trial.returncode == 0:
        return []
    danger = (
        f"no network namespace can be made here ({trial.stderr.strip()}). Without one, "
        "TensorFlow's workers listen on every interface, and anyone who reaches them can run code"
    )
    if not allow_open_ports:
        raise HarnessError(
            f"{danger}. Run this on Linux, as root or with unprivileged user namespaces allowed, "
            "or pass --allow-open-ports on a network that you trust."
        )
    print(f"warning: {danger}.", file=sys.stderr)
    return ["--no-namespace"]


def train(model: Path, options: list[str]) -> None:
    log = model.with_name("train.log")
    try:
        model.mkdir(parents=True, exist_ok=True)
        log.write_bytes(b"")
    except OSError as error:
        raise HarnessError(f"cannot write to {model.parent}: {error.strerror}") from None
    python = ensure_environment(HERE / "requirements.txt", precompile=False)
    _, trips = ensure_trips()
    # The model's recipe and Ray's loopback settings are those of the reference servers.
    sources = [HERE, shipped("servers") / "taxi", shipped("servers") / "ray_serve"]
    env = clean_env(python) | {"PYTHONPATH": os.pathsep.join(map(str, sources))}
    print(f"Training on two workers (log: {log})", file=sys.stderr)
    command = [python, HERE / "launch.py", trips, model.absolute(), *options]
    run_step("training on Ray", list(map(str, command)), env, log, {})


def gate(model: Path) -> int:
    retrained = f"mlserver@{model}"
    checks = [f"--check={family}.*" for family in MODEL_CHECKS]
    for command in (["conformance", retrained, *checks], ["gate", "mlserver", retrained]):
        words = ["harness", *command, "--report", str(model.with_name(command[0]))]
        print(f"\n$ {shlex.join(words)}", flush=True)
        if status := subprocess.call([sys.executable, "-P", "-m", *words]):
            return status
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Where the model, the log and the reports go.")
    parser.add_argument(
        "--epochs",
        type=int,
        choices=range(1, 51),
        metavar="N",
        help="From 1 to 50. Default: as many as the default model had.",
    )
    parser.add_argument(
        "--allow-open-ports",
        action="store_true",
        help="Where no network namespace can be made, let TensorFlow listen on every interface.",
    )
    given = parser.parse_args()
    epochs = [f"--epochs={given.epochs}"] if given.epochs else []
    try:
        train(given.folder / "model", [*namespace_options(given.allow_open_ports), *epochs])
        return gate(given.folder / "model")
    except HarnessError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
