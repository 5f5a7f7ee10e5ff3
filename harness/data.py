"""The user's rows, with their right answers and labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import duckdb
import numpy as np

from harness.errors import DataError
from harness.rows import Answers, Array, Positions, Rows, as_column, find_name, take
from harness.sections.base import suggestion
from harness.sections.data import Data, Input


@dataclass(frozen=True)
class Dataset:
    name: str
    rows: Rows
    expected: Answers | None = None
    labels: Array | None = None
    inputs: tuple[Input, ...] = ()
    """The V2 tensors that the target names for these rows."""
    positions: Array = field(default_factory=lambda: np.empty(0, np.intp))
    """Each row's place in its file, counted from 0."""

    def __post_init__(self) -> None:
        if len(self.positions) != len(self.rows):
            object.__setattr__(self, "positions", np.arange(len(self.rows)))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Positions) -> "Dataset":
        return Dataset(
            self.name,
            self.rows.take(positions),
            None if self.expected is None else take(self.expected, positions),
            None if self.labels is None else take({"": self.labels}, positions)[""],
            self.inputs,
            take({"": self.positions}, positions)[""],
        )

    def sample(self, count: int, seed: int) -> "Dataset":
        """At most `count` different rows, the same for the same seed."""
        chosen = np.random.default_rng(seed).choice(len(self), min(count, len(self)), replace=False)
        return self.take(chosen)


def load_data(spec: Data) -> Dataset:
    """Read the file that a `[[data]]` names."""
    if not spec.file.is_file():
        raise DataError(f"there is no data file {spec.file}")
    try:
        with duckdb.connect() as database:
            is_parquet = spec.file.suffix.lower() == ".parquet"
            read = database.read_parquet if is_parquet else database.read_csv
            table = read(str(spec.file)).fetchnumpy()
    except duckdb.Error as error:
        raise DataError(f"cannot read {spec.file}: {error}") from None
    return _split({name: as_column(np.asanyarray(column)) for name, column in table.items()}, spec)


def _split(columns: Mapping[str, Array], spec: Data) -> Dataset:
    used: set[str] = set()

    def column(wanted: str) -> Array:
        name = find_name(wanted, columns)
        if name is None:
            raise DataError(f"{spec.file} has no column {wanted!r}; {suggestion(wanted, columns)}")
        used.add(name)
        return columns[name]

    def output(names: str | Sequence[str]) -> Array:
        if isinstance(names, str):
            return column(names)
        return as_column(np.ma.stack([column(name) for name in names], axis=1))

    expected = None
    if isinstance(spec.expected, dict):
        expected = {name: output(names) for name, names in spec.expected.items()}
    elif spec.expected:
        name = spec.expected if isinstance(spec.expected, str) else "expected"
        expected = {name: output(spec.expected)}
    labels = column(spec.label) if spec.label else None
    for name in spec.ignore:
        column(name)
    rows = Rows({spec.rename.get(n, n): c for n, c in columns.items() if n not in used})
    if not len(rows):
        raise DataError(f"{spec.file} has no rows")
    return Dataset(spec.name, rows, expected, labels, spec.inputs)
