"""Peak memory of each command with large rows, as their number grows tenfold.

    python -m benchmarks.large_rows [--rows 1000] [--only images] [--commands record diff]

The rows are 3x224x224 floats, texts of 50 KB, or one number that is answered with 10,000. The peak
is the largest sum of resident memory over the command and its child processes. Linux only.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from numpy.lib import format as npy

MOST_MB = 500
MOST_GROWTH = 1.2
# The server is no full implementation of V2, so conformance runs the checks that use the rows.
COMMANDS = {
    "init": "init grpc://{address} --model {model} --data {file} --out found.toml --force",
    "conformance": "conformance target.toml --check accuracy.* --check consistency.*",
    "diff": "diff target.toml target.toml",
    "record": "record target.toml --out answers.parquet",
    "replay": "diff answers.parquet target.toml",
    "recordings": "diff answers.parquet answers.parquet",
    "load": "load target.toml --rate 20 --duration 2s",
    "capacity": "capacity target.toml --slo p99<5s --start-rate 10 --max-rate 20 --step 2s",
}
JUDGED = (0, 3)
"""Exit codes of a command that ran to its end. A busy machine may make a load run inconclusive."""


def write_images(folder: Path, rows: int) -> str:
    """All pixels but the first are alike, so that the file is small on disk."""
    image = np.full((3, 224, 224), 0.5, "<f4")
    with zipfile.ZipFile(folder / "rows.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as npz:
        with npz.open("x.npy", "w", force_zip64=True) as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (rows, *image.shape)}
            npy.write_array_header_1_0(file, header)
            for number in range(rows):
                image[0, 0, 0] = number
                file.write(image.tobytes())
        with npz.open("expected.npy", "w") as file:
            npy.write_array(file, np.arange(rows, dtype="f4"))
    return "rows.npz"


def write_texts(folder: Path, rows: int) -> str:
    with (folder / "rows.jsonl").open("w", encoding="ascii") as file:
        for number in range(rows):
            print(
                json.dumps({"x": f"{number:08}" + "word " * 10_000, "expected": number}), file=file
            )
    return "rows.jsonl"


def write_outputs(folder: Path, rows: int) -> str:
    """With no expected answers, nothing in the file tells how large the answers are."""
    np.savez(folder / "rows.npz", x=np.arange(rows, dtype="f4"))
    return "rows.npz"


MODELS = {"images": write_images, "texts": write_texts, "outputs": write_outputs}


def peak_mb(folder: Path, arguments: list[str]) -> float:
    command, peak = [sys.executable, "-m", "harness", *arguments], 0
    with (folder / "output.txt").open("w") as output:
        process = psutil.Popen(command, cwd=folder, stdout=output, stderr=output)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.25)
    _, status, usage = ended
    if (code := os.waitstatus_to_exitcode(status)) not in JUDGED:
        said = (folder / "output.txt").read_text()[-2000:]
        sys.exit(f"harness {' '.join(arguments)} ended with {code}:\n{said}")
    # The kernel's figure for the largest process catches a peak between two samples.
    return max(peak, usage.ru_maxrss * 1024) / 2**20


def measure(address: str, model: str, rows: int, commands: list[str]) -> dict[str, float]:
    peaks = {}
    with tempfile.TemporaryDirectory() as name:
        file = MODELS[model](folder := Path(name), rows)
        expected = "" if model == "outputs" else 'expected = "expected"'
        (folder / "target.toml").write_text(
            f'name = "{model}"\nmodel = "{model}"\n[[data]]\nfile = "{file}"\n{expected}\n'
            f'[[endpoints]]\nprotocol = "v2-grpc"\nencodings = ["raw"]\nurl = "grpc://{address}"\n'
        )
        for command in commands:
            words = COMMANDS[command].format(address=address, model=model, file=file).split()
            peaks[command] = peak_mb(folder, words)
            print(f"{model}, {rows:,} rows, {command}: {peaks[command]:.0f} MB", file=sys.stderr)
    return peaks


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000, help="the smaller number of rows")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    options = parser.parse_args()
    counts, missed = (options.rows, 10 * options.rows), False
    serve = [sys.executable, "-m", "benchmarks.large_rows_server"]
    print(
        f"| Rows | Command | {counts[0]:,} rows | {counts[1]:,} rows | Growth |\n"
        + "|---" * 5
        + "|"
    )
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            address = f"127.0.0.1:{int(server.stdout.readline())}"
            for model in options.only:
                few, many = (measure(address, model, rows, options.commands) for rows in counts)
                for command in options.commands:
                    small, large = few[command], many[command]
                    missed |= max(small, large) >= MOST_MB or large > small * MOST_GROWTH
                    figures = f"{small:.0f} MB | {large:.0f} MB | {large / small - 1:+.0%}"
                    print(f"| {model} | {command} | {figures} |", flush=True)
        finally:
            server.terminate()
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
