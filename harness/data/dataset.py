"""The user's rows, with their right answers and labels."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from harness._util.text import numbered, sanitize
from harness.data.formats import Table, open_table
from harness.data.formats.base import PARAMETERS
from harness.data.formats.parquet import ParquetTable
from harness.data.recording import RecordingHeader, read_header, read_recording
from harness.data.roles import roles
from harness.data.strata import strata, stratified
from harness.errors import DataError
from harness.rows import (
    Answers,
    Array,
    Positions,
    Rows,
    as_column,
    cells,
    find_name,
    flattened,
    from_values,
    is_ragged,
    join,
    row_bytes,
    take,
)
from harness.target.data import Data, Input

_MOST_ROWS_AT_ONCE = 4096
_CHUNK_BYTES = 2**23
_SAMPLE_BYTES = 2**24
_FEWEST_SAMPLED = 4


def rows_per_chunk(row_size: int) -> int:
    """How many rows of this many bytes to hold at once."""
    return max(1, min(_MOST_ROWS_AT_ONCE, _CHUNK_BYTES // max(row_size, 1)))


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
    row_names: Array | None = None
    """What the file calls each row, such as the name of a picture."""

    def __post_init__(self) -> None:
        if len(self.positions) != len(self.rows):
            object.__setattr__(self, "positions", np.arange(len(self.rows)))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Positions) -> "Dataset":
        return replace(
            self,
            rows=self.rows.take(positions),
            expected=None if self.expected is None else take(self.expected, positions),
            **take(self._beside_rows(), positions),  # type: ignore[arg-type]
        )

    def _beside_rows(self) -> dict[str, Array]:
        names = ("labels", "positions", "parameters", "row_names")
        return {name: array for name in names if (array := getattr(self, name)) is not None}

    def row_name(self, row: int) -> str:
        """How messages name the row at this place: "row 3", or "row 3 (cats/tom.png)"."""
        return f"row {numbered(int(self.positions[row]) + 1, self.own_name(row))}"

    def own_name(self, row: int) -> str | None:
        """What the file calls the row, if anything."""
        name = None if self.row_names is None else cells(self.row_names[row : row + 1])[0]
        return None if name is None else sanitize(str(name), 200)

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
        self.spec = _with_own_keys(spec, self.table)
        self.roles = roles(self.spec, names)
        self.inputs = spec.inputs or self._own_inputs()

    def __len__(self) -> int:
        return self.table.count

    @cached_property
    def largest_row(self) -> int:
        """About how many bytes the largest row takes, with its expected answer."""
        # A Parquet footer understates text that repeats, so the first row is measured too.
        first = int(row_bytes(next(self.table.chunks(1)))[0])
        return max(
            self.table.largest_row, first, self.recording.largest_row if self.recording else 0
        )

    def chunk_size(self) -> int:
        """How many rows to hold at once."""
        return rows_per_chunk(self.largest_row)

    def first(self, count: int) -> Dataset | None:
        """The first `count` rows, or fewer if they are large."""
        return next(self.chunks(min(count, self.chunk_size())), None)

    def chunks(self, size: int | None = None) -> Iterator[Dataset]:
        """The rows, a chunk at a time. A recording gives only those that were answered."""
        for chunk in self._read(size or self.chunk_size()):
            if self.spec.flat_answers and chunk.expected:
                yield replace(chunk, expected=flattened(chunk.expected))
            else:
                yield chunk

    def _read(self, size: int) -> Iterator[Dataset]:
        if self.recording and isinstance(self.table, ParquetTable):
            for number, chunk in enumerate(read_recording(self.table, self.recording, size)):
                for places, answers in chunk.answered.parts:
                    yield Dataset(
                        self.spec.name,
                        self._rows(take(chunk.inputs, places)),
                        answers,
                        None if chunk.labels is None else chunk.labels[places],
                        self.inputs,
                        number * size + places,
                        None if chunk.parameters is None else chunk.parameters[places],
                        None if chunk.row_names is None else chunk.row_names[places],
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
                self.inputs,
                number * size + np.arange(len(rows)),
                columns.get(PARAMETERS),
                columns[self.roles.row_name] if self.roles.row_name else None,
            )

    def sample(
        self,
        count: int,
        seed: int = 0,
        rare: int = 0,
        most_bytes: int | None = None,
        fewest: int = _FEWEST_SAMPLED,
        searched_bytes: float = math.inf,
    ) -> Dataset:
        """At most `count` of the file's rows, in its order, without holding the others.

        Up to `rare` more rows follow them, whose answers or labels few of those have.
        Both numbers are cut where the rows would take more than `most_bytes`, or else 16 MB, but
        not below `fewest`. The rows come from about the first `searched_bytes` of the file.
        """
        size = max(self.largest_row, 1)
        fitting = max(fewest, (most_bytes or _SAMPLE_BYTES) // size)
        count, rare = min(count, fitting), min(rare, fitting // 4)
        searched = int(min(len(self), max(count, searched_bytes / size)))
        chosen = np.random.default_rng(seed).choice(searched, min(count, searched), replace=False)
        parts: list[Dataset] = []
        spare: list[Dataset] = []
        for chunk in self.chunks():
            is_chosen = np.isin(chunk.positions, chosen)
            parts.append(chunk.take(is_chosen))
            if rare and not is_chosen.all() and (chunk.expected or chunk.labels is not None):
                spare = self._rarest(spare, chunk, ~is_chosen, 2 * rare, seed)
            if chunk.positions[0] >= searched:
                break
        spare = [_joined(spare, self.spec).stratified(2 * rare, seed)] if spare else []
        rows = _joined([part for part in parts + spare if len(part)], self.spec)
        if not spare:
            return rows
        numbers, sampled = rows.strata(), len(rows) - len(spare[0])
        is_rare = np.bincount(numbers[:sampled], minlength=len(rows))[numbers[sampled:]] < rare
        return rows.take(np.r_[:sampled, sampled + np.flatnonzero(is_rare)[:rare]])

    def _rarest(
        self, held: list[Dataset], chunk: Dataset, offered: Array, count: int, seed: int
    ) -> list[Dataset]:
        """The `count` rows with the rarest answers, of those held and those of the chunk offered.

        They are chosen without their inputs, which may be images and are slow to copy.
        """
        *old, new = (replace(part, rows=Rows({"": part.positions})) for part in (*held, chunk))
        kept = _joined([*old, new.take(offered)], self.spec).stratified(count, seed).positions
        masks = [(part, np.isin(part.positions, kept)) for part in (*held, chunk)]
        return [part if mask.all() else part.take(mask) for part, mask in masks if mask.any()]

    def _rows(self, columns: Mapping[str, Array]) -> Rows:
        return Rows({theirs: columns[ours] for theirs, ours in self.roles.inputs.items()})

    def _own_inputs(self) -> tuple[Input, ...]:
        """The tensors that the file describes, under the names that are sent."""
        described = self.recording.inputs if self.recording else self.table.keys.get("inputs", ())
        by_name = {tensor.name: tensor for tensor in described}
        return tuple(
            by_name[ours].model_copy(update={"name": theirs})
            for theirs, ours in self.roles.inputs.items()
            if ours in by_name
        )


def load_data(spec: Data) -> Dataset:
    """Read the file that a `[[data]]` names. A recording's answers become the expected ones."""
    return _joined(list(DataFile(spec).chunks()), spec)


def _joined(parts: Sequence[Dataset], spec: Data) -> Dataset:
    if not parts:
        raise DataError(f"{spec.file} has no row that the server answered; record it again")
    return replace(
        parts[0],
        rows=Rows(join([part.rows.columns for part in parts])),
        expected=join([part.expected or {} for part in parts]) or None,
        **join([part._beside_rows() for part in parts]),  # type: ignore[arg-type]
    )


def _with_own_keys(spec: Data, table: Table) -> Data:
    """The file's keys fill in for those that `[[data]]` leaves out."""
    keys: dict[str, Any] = {key: getattr(spec, key) or own for key, own in table.keys.items()}
    ignore = (*spec.ignore, *table.keys.get("ignore", ()))
    return spec.model_copy(update=keys | {"ignore": ignore})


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
    cleared = {"expected": None, "label": None, "row_name": None, "text": ()}
    return spec.model_copy(update=kept | cleared)


def _output(columns: Mapping[str, Array], names: str | Sequence[str]) -> Array:
    if isinstance(names, str):
        return columns[names]
    return as_column([list(row) for row in zip(*(cells(columns[n]) for n in names), strict=True)])


def _as_text(column: Array) -> Array:
    if is_ragged(column):
        return from_values([None if value is None else _as_text(value) for value in column])
    flat = cells(column.ravel())
    texts = [value if value is None or isinstance(value, bytes) else str(value) for value in flat]
    return np.array(texts, dtype=object).reshape(column.shape)
