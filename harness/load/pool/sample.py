"""The rows for a run. Parquet is read in a subprocess, as DuckDB's 40 MB cannot be freed."""

import pickle
import subprocess
import sys
from typing import Any, NamedTuple

from harness._util.text import sanitize
from harness.data import DataFile, Dataset
from harness.data.formats import is_parquet
from harness.data.formats.parts import parts_in
from harness.errors import HarnessError
from harness.load.replay import Timeline
from harness.target.data import Data

FEWEST_REQUESTS = 16
"""Whatever the budget, since answers can be seen to swap only between different requests."""


class Selection(NamedTuple):
    """The rows of a pool, in the order of its requests."""

    rows: Dataset
    sizes: list[int]
    """How many rows each request has."""
    encoding: str
    skipped: int
    is_full: bool
    as_in_file: bool
    """Whether rows share a request just as they did when the file's answers were given."""
    timeline: Timeline | None = None


def has_own_reader(spec: Data) -> bool:
    if "duckdb" in sys.modules:
        return False
    parts = parts_in(spec) if spec.file.is_dir() else []
    return is_parquet(spec.file / parts[0] if parts else spec.file)


def sample_rows(spec: Data, *arguments: Any) -> Dataset:
    """Takes the arguments of `DataFile.sample`."""
    if not has_own_reader(spec):
        return DataFile(spec).sample(*arguments)
    reader = subprocess.run(
        [sys.executable, "-P", "-c", f"import {__name__} as reader; reader.answer()"],
        input=pickle.dumps((spec, arguments)),
        capture_output=True,
    )
    if reader.returncode:
        last_line = sanitize(reader.stderr.strip().rpartition(b"\n")[2], 300)
        sentence = f"the process reading {spec.file} ended with status {reader.returncode}"
        raise HarnessError.because(sentence, last_line, code="reader-ended")
    result: Dataset | HarnessError = pickle.loads(reader.stdout)
    if isinstance(result, HarnessError):
        raise result
    return result


def answer() -> None:
    result: Dataset | HarnessError
    try:
        spec, arguments = pickle.load(sys.stdin.buffer)
        result = DataFile(spec).sample(*arguments)
    except HarnessError as error:
        result = error
    pickle.dump(result, sys.stdout.buffer)
