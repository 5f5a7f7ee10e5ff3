"""The rows for a run. Parquet is read in a subprocess, as DuckDB's 40 MB cannot be freed."""

import pickle
import subprocess
import sys

from harness._util.text import sanitize
from harness.data import Dataset, load_sample
from harness.data.formats import is_parquet
from harness.errors import HarnessError
from harness.target.data import Data


def sample_rows(spec: Data, count: int, seed: int, rare: int = 0) -> Dataset:
    if "duckdb" in sys.modules or not is_parquet(spec.file):
        return load_sample(spec, count, seed, rare)
    reader = subprocess.run(
        [sys.executable, "-P", "-c", f"import {__name__} as reader; reader.answer()"],
        input=pickle.dumps((spec, count, seed, rare)),
        capture_output=True,
    )
    if reader.returncode:
        last_line = sanitize(reader.stderr.strip().rpartition(b"\n")[2], 300)
        raise HarnessError(
            f"the process reading {spec.file} ended with status {reader.returncode}"
            + (f": {last_line}" if last_line else "")
        )
    result: Dataset | HarnessError = pickle.loads(reader.stdout)
    if isinstance(result, HarnessError):
        raise result
    return result


def answer() -> None:
    result: Dataset | HarnessError
    try:
        result = load_sample(*pickle.load(sys.stdin.buffer))
    except HarnessError as error:
        result = error
    pickle.dump(result, sys.stdout.buffer)
