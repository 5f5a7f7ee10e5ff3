"""The user's rows, with their right answers and labels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from harness.data.formats import open_table
from harness.data.formats.parquet import ParquetTable
from harness.data.recording import RecordingHeader, read_header, read_recording
from harness.data.roles import roles
from harness.data.strata import strata, stratified
from harness.errors import DataError
from harness.rows import Answers, Array, Positions, Rows, as_column, cells, find_name, join, take
from harness.target.data import Data, Input

_MOST_ROWS_AT_ONCE = 4096
_MOST_VALUES_AT_ONCE = 400_000
_CHARACTERS_PER_VALUE = 32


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
    parameters: Array | None = None
    """For each row, a dict of the V2 request parameters that it brings. They win over the
    target's, and rows share a request only if theirs are equal."""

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
            None if self.parameters is None else take({"": self.parameters}, positions)[""],
        )

    def sample(self, count: int, seed: int) -> "Dataset":
        """At most `count` different rows, the same for the same seed."""
        chosen = np.random.default_rng(seed).choice(len(self), min(count, len(self)), replace=False)
        return self.take(chosen)

    def strata(self) -> Array:
        """A number for each row. Rows with a similar expected answer, or else label, share it."""
        labels = [] if self.labels is None else [self.labels]
        return strata(self.expected.values() if self.expected else labels, len(self))

    def stratified(self, count: int, seed: int) -> "Dataset":
        """As `sample`, but rare answers are as likely to be chosen as common ones."""
        return self.take(stratified(self.strata(), seed)[:count])


class DataFile:
    """The file that a `[[data]]` names, to be read a chunk at a time."""

    def __init__(self, spec: Data) -> None:
        self.table = open_table(spec)
        if not self.table.count:
            raise DataError(f"{spec.file} has no rows")
        self.recording = read_header(self.table) if isinstance(self.table, ParquetTable) else None
        names = self.table.names
        if self.recording:
            names = [column.name for column in self.recording.columns if column.role == "input"]
            spec = _for_recording(spec, self.recording, names)
        self.spec = spec
        self.roles = roles(spec, names)

    def __len__(self) -> int:
        return self.table.count

    def chunk_size(self) -> int:
        """How many rows to hold at once, estimated from the size of the first row."""
        first = next(self.table.chunks(1))
        weight = sum(
            column.size + len(str(cells(column))) // _CHARACTERS_PER_VALUE
            for column in first.values()
        )
        return max(1, min(_MOST_ROWS_AT_ONCE, _MOST_VALUES_AT_ONCE // weight))

    def chunks(self, size: int | None = None) -> Iterator[Dataset]:
        """The rows, a chunk at a time. A recording gives only those that were answered."""
        size = size or self.chunk_size()
        if self.recording and isinstance(self.table, ParquetTable):
            for number, chunk in enumerate(read_recording(self.table, self.recording, size)):
                for places, answers in chunk.answered.parts:
                    yield Dataset(
                        self.spec.name,
                        self._rows(take(chunk.inputs, places)),
                        answers,
                        None if chunk.labels is None else chunk.labels[places],
                        self.spec.inputs,
                        number * size + places,
                    )
            return
        for number, columns in enumerate(self.table.chunks(size)):
            columns |= {name: _as_text(columns[name]) for name in self.roles.text}
            rows = self._rows(columns)
            yield Dataset(
                self.spec.name,
                rows,
                {n: _output(columns, names) for n, names in self.roles.expected.items()} or None,
                columns[self.roles.label] if self.roles.label else None,
                self.spec.inputs,
                number * size + np.arange(len(rows)),
            )

    def _rows(self, columns: Mapping[str, Array]) -> Rows:
        return Rows({theirs: columns[ours] for theirs, ours in self.roles.inputs.items()})


def load_data(spec: Data) -> Dataset:
    """Read the file that a `[[data]]` names. A recording's answers become the expected ones."""
    return _joined(list(DataFile(spec).chunks()), spec)


def load_sample(spec: Data, count: int, seed: int = 0, rare: int = 0) -> Dataset:
    """At most `count` of the file's rows, in its order, without holding the others.

    Up to `rare` more rows follow them, whose answers or labels few of those have.
    """
    file = DataFile(spec)
    chosen = np.random.default_rng(seed).choice(len(file), min(count, len(file)), replace=False)
    parts: list[Dataset] = []
    spare: list[Dataset] = []
    for chunk in file.chunks():
        is_chosen = np.isin(chunk.positions, chosen)
        parts.append(chunk.take(is_chosen))
        if rare and not is_chosen.all() and (chunk.expected or chunk.labels is not None):
            others = chunk.take(~is_chosen).stratified(2 * rare, seed)
            spare = [_joined([*spare, others], spec).stratified(2 * rare, seed)]
    rows = _joined([part for part in parts + spare if len(part)], spec)
    if not spare:
        return rows
    numbers, sampled = rows.strata(), len(rows) - len(spare[0])
    is_rare = np.bincount(numbers[:sampled], minlength=len(rows))[numbers[sampled:]] < rare
    return rows.take(np.r_[:sampled, sampled + np.flatnonzero(is_rare)[:rare]])


def _joined(parts: Sequence[Dataset], spec: Data) -> Dataset:
    if not parts:
        raise DataError(f"{spec.file} has no answered row")
    labels = [{"": part.labels} for part in parts if part.labels is not None]
    return Dataset(
        spec.name,
        Rows(join([part.rows.columns for part in parts])),
        join([part.expected or {} for part in parts]) or None,
        join(labels)[""] if labels else None,
        spec.inputs,
        np.concatenate([part.positions for part in parts]),
    )


def _for_recording(spec: Data, header: RecordingHeader, inputs: Sequence[str]) -> Data:
    """A recording brings answers and labels, so a `[[data]]` can swap its file for one."""
    recorded_as = {name: name for name in inputs}
    recorded_as |= {in_file: name for name, in_file in header.renamed.items()}

    def recorded(name: str) -> str | None:
        return recorded_as.get(find_name(name, recorded_as) or "")

    kept = {
        "ignore": tuple(filter(None, map(recorded, spec.ignore))),
        "rename": {ours: new for name, new in spec.rename.items() if (ours := recorded(name))},
    }
    return spec.model_copy(update=kept | {"expected": None, "label": None, "text": ()})


def _output(columns: Mapping[str, Array], names: str | Sequence[str]) -> Array:
    if isinstance(names, str):
        return columns[names]
    return as_column([list(row) for row in zip(*(cells(columns[n]) for n in names), strict=True)])


def _as_text(column: Array) -> Array:
    flat = cells(column.ravel())
    texts = [value if value is None or isinstance(value, bytes) else str(value) for value in flat]
    return np.array(texts, dtype=object).reshape(column.shape)
