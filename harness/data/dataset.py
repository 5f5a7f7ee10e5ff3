"""The user's rows, with their right answers and labels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from harness._util.text import numbered, sanitize
from harness.codecs.paths import part_of
from harness.data.formats import Table, open_table
from harness.data.formats.base import MOST_ROWS_AT_ONCE, OMITS, PARAMETERS, Pick, rows_per_chunk
from harness.data.formats.log.records import is_log
from harness.data.formats.log.table import LogTable
from harness.data.formats.parquet import ParquetTable
from harness.data.recording import RecordingHeader, from_records, read_header
from harness.data.roles import roles
from harness.data.sampling import Thinning, spread, usual_size
from harness.data.strata import strata, stratified
from harness.errors import DataError
from harness.reasons import Reason
from harness.rows import (
    Answers,
    Array,
    Positions,
    Rows,
    as_column,
    cells,
    data_error,
    find_name,
    flattened,
    from_values,
    is_ragged,
    join,
    row_bytes,
    take,
)
from harness.target.data import Data, Input

__all__ = ["DataFile", "Dataset", "load_data", "notes_on", "rows_per_chunk"]

_SAMPLE_BYTES = 2**24
_FEWEST_SAMPLED = 4
_SEARCHED_ROWS, _SEARCHED_BYTES = 2**16, 2**26
"""How many answers to look through for rare ones, unless the sample itself asks for more."""
_BYTES_PER_COLUMN = 20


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
    notes: tuple[Reason, ...] = ()
    """The file's notes, for the report of a run that uses these rows."""
    omits: Mapping[str, Array] = field(default_factory=dict)
    """For each input that a log's requests may lack, the rows that leave it out if it is missing.
    The others were logged with a null, which a server may treat in another way."""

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
            omits=take(self.omits, positions),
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


class _Stored(NamedTuple):
    inputs: Mapping[str, Array]
    labels: Array | None
    parameters: Array | None
    row_names: Array | None
    omits: Mapping[str, Array]


class DataFile:
    """The file that a `[[data]]` names, to be read a chunk at a time."""

    def __init__(self, spec: Data) -> None:
        self.table = open_table(spec)
        if not self.table.count:
            raise data_error(f"{spec.file} has no rows")
        self.recording = read_header(self.table) if isinstance(self.table, ParquetTable) else None
        self.log = self.table if isinstance(self.table, LogTable) else None
        self.notes = self.log.notes if self.log else ()
        """What was chosen and left out in reading the file. Every report on its rows has these."""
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
        return self._read(size or self.chunk_size())

    def rows_of_calls(self, calls: Array) -> Dataset:
        """The rows of some of `log.calls`, given by their rising places."""
        assert self.log
        pick = Pick(self.log.calls.rows_of(calls), self.table.names)
        return _joined(list(self._read(self.chunk_size(), pick)), self.spec)

    def sample(
        self,
        count: int,
        seed: int = 0,
        rare: int = 0,
        most_bytes: int | None = None,
        fewest: int = _FEWEST_SAMPLED,
    ) -> Dataset:
        """At most `count` rows from all over the file, in its order. The others are not read.

        Up to `rare` more rows follow them, whose answers or labels few of those have.
        Both numbers are cut where the rows would take more than about `most_bytes`, or else 16 MB,
        but not below `fewest`.
        """
        budget, wanted = most_bytes or _SAMPLE_BYTES, min(count, len(self))
        fitting = max(fewest, budget // max(self.largest_row, 1))
        rarest = cache(partial(self._rarest, 2 * rare, wanted, seed))
        while True:
            chosen = spread(len(self), min(wanted, fitting), seed)
            most_rare = min(rare, fitting // 4) if len(chosen) < len(self) else 0
            spare = np.setdiff1d(rarest()[: 2 * most_rare], chosen) if most_rare else chosen[:0]
            parts, size = self._within(chosen, spare, Thinning(budget, fewest + len(spare), seed))
            # The largest row is a safe first guess, but the rows read may show that far more fit.
            fitting = int(budget / (size + _BYTES_PER_COLUMN * len(self.table.names)))
            if len(chosen) == wanted or fitting < min(wanted, 2 * len(chosen)):
                break
        rows = _joined(parts, self.spec)
        if not (is_spare := np.isin(rows.positions, spare)).any():
            return rows
        numbers = rows.strata()
        is_rare = np.bincount(numbers[~is_spare], minlength=len(rows))[numbers] < most_rare
        extra = np.flatnonzero(is_spare & is_rare)
        extra = extra[stratified(numbers[extra], seed)[:most_rare]]
        return rows.take(np.r_[np.flatnonzero(~is_spare), extra])

    def _within(
        self, chosen: Array, spare: Array, thinning: Thinning
    ) -> tuple[list[Dataset], float]:
        """As many of these rows as the budget holds, and the bytes that a usual one takes."""
        parts: list[Dataset] = []
        pick = Pick(np.union1d(chosen, spare), self.table.names)
        for chunk in self._read(MOST_ROWS_AT_ONCE, pick):
            sizes = row_bytes(chunk.rows.columns) + row_bytes(chunk.expected or {})
            kept = thinning.add(sizes, np.isin(chunk.positions, spare))
            held = zip([*parts, chunk], kept, strict=True)
            parts = [part if keep.all() else part.take(keep) for part, keep in held]
        size = usual_size(np.concatenate(thinning.seen)) if parts else 0
        return list(filter(len, parts)), size

    def _rarest(self, count: int, wanted: int, seed: int) -> Array:
        """The places of `count` rows with the rarest answers or labels, one of each kind in turn.

        The inputs are not read, since they may be images.
        """
        names = self._answer_columns()
        if not names or (first := self.first(1)) is None:
            return np.empty(0, np.int64)
        fitting = _SEARCHED_BYTES // max(1, int(row_bytes(first.expected or {}).sum()))
        # The whole file is searched only if a share of it shows one answer alone.
        for searched in (max(count, min(max(wanted, _SEARCHED_ROWS), fitting)), len(self)):
            held = [
                Dataset(
                    first.name,
                    Rows({"": first.positions}),
                    first.expected,
                    first.labels,
                    positions=first.positions,
                )
            ]
            pick = Pick(spread(len(self), searched, seed), names)
            for chunk in self._read(MOST_ROWS_AT_ONCE, pick, answers_only=True):
                held = [_joined([*held, chunk], self.spec).stratified(count, seed)]
            if searched >= len(self) or held[0].strata().any():
                break
        return held[0].positions

    def _answer_columns(self) -> list[str]:
        if not self.recording:
            return [name for name in self.table.names if name in self.roles.answers]
        inputs = {n for n, column in enumerate(self.recording.columns) if column.role == "input"}
        return [name for place, name in enumerate(self.table.names) if place not in inputs]

    def _read(
        self, size: int, pick: Pick | None = None, *, answers_only: bool = False
    ) -> Iterator[Dataset]:
        done = 0
        for stored, parts in self._stored(size, pick):
            count = len(next(iter(stored.inputs.values())))
            positions = pick.rows[done : done + count] if pick else np.arange(done, done + count)
            done += count
            chunk = Dataset(
                self.spec.name,
                Rows({"": positions}) if answers_only else Rows(self._as_sent(stored.inputs)),
                None,
                stored.labels,
                self.inputs,
                positions,
                None if answers_only else stored.parameters,
                None if answers_only else stored.row_names,
                self.notes,
                {} if answers_only else self._as_sent(stored.omits),
            )
            for places, answers in parts:
                expected = flattened(answers) if self.spec.flat_answers else answers
                yield replace(chunk.take(places), expected=expected or None)

    def _stored(
        self, size: int, pick: Pick | None
    ) -> Iterator[tuple[_Stored, Sequence[tuple[Positions, Answers]]]]:
        """Each chunk's columns, and its answers with the places of the rows that have them."""
        if self.recording and isinstance(self.table, ParquetTable):
            for records in self.table.records(min(size, self.chunk_size()) if pick else size, pick):
                chunk = from_records(self.recording, records)
                stored = _Stored(
                    chunk.inputs, chunk.labels, chunk.parameters, chunk.row_names, chunk.omits
                )
                yield stored, chunk.answered.parts
            return
        for columns in self.table.chunks(size, pick):
            columns |= {name: _as_text(columns[name]) for name in columns.keys() & self.roles.text}
            answers = {n: _output(columns, names) for n, names in self.roles.expected.items()}
            answers |= {n: self._part(answers[n], n) for n in self.roles.steps}
            beside = (self.roles.label, PARAMETERS, self.roles.row_name)
            labels, parameters, names = (columns.get(name) if name else None for name in beside)
            omits = {n.removeprefix(OMITS): c for n, c in columns.items() if n.startswith(OMITS)}
            stored = _Stored(columns, labels, parameters, names, omits)
            yield stored, [(slice(None), answers)]

    def _part(self, column: Array, output: str) -> Array:
        if (part := part_of(column, self.roles.steps[output])) is None:
            path = f"{self.roles.expected[output]}{self.roles.steps[output]}"
            raise data_error(f"{self.spec.file} has nothing at {path!r}, which `expected` names")
        return part

    def _as_sent(self, columns: Mapping[str, Array]) -> dict[str, Array]:
        inputs = self.roles.inputs.items()
        return {theirs: columns[ours] for theirs, ours in inputs if ours in columns}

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


def notes_on(spec: Data) -> tuple[Reason, ...]:
    """`DataFile.notes`, without reading a file that has none. An unreadable file has none."""
    try:
        return DataFile(spec).notes if is_log(spec) else ()
    except DataError:
        return ()


def _joined(parts: Sequence[Dataset], spec: Data) -> Dataset:
    if not parts:
        raise data_error(f"{spec.file} has no row that the server answered; record it again")
    return replace(
        parts[0],
        rows=Rows(join([part.rows.columns for part in parts])),
        expected=join([part.expected or {} for part in parts]) or None,
        omits=join([part.omits for part in parts]),
        **join([part._beside_rows() for part in parts]),  # type: ignore[arg-type]
    )


def _with_own_keys(spec: Data, table: Table) -> Data:
    """The file's keys fill in for those that `[[data]]` leaves out."""
    keys: dict[str, Any] = {key: getattr(spec, key) or own for key, own in table.keys.items()}
    if spec.borrowed and "expected" in table.keys:  # The other file's columns are not here.
        keys |= {key: table.keys[key] for key in table.keys.keys() & {"expected", "row_name"}}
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
