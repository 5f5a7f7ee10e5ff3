"""Parquet, through DuckDB."""

import glob
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from harness.data.formats.arrow import tensor_folds
from harness.data.formats.base import Pick, Table, batched, picked, rows_per_chunk, typed_columns
from harness.rows import Array, as_column, data_error, from_values

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SQL_TYPES = {
    "bool": "BOOLEAN",
    "int8": "TINYINT",
    "int16": "SMALLINT",
    "int32": "INTEGER",
    "int64": "BIGINT",
    "uint8": "UTINYINT",
    "uint16": "USMALLINT",
    "uint32": "UINTEGER",
    "uint64": "UBIGINT",
    "float32": "FLOAT",
    "float64": "DOUBLE",
}
_DTYPES = {sql: dtype for dtype, sql in SQL_TYPES.items()}
_PANDAS_INDEX = "__index_level_"
_ROW_NUMBER = "file_row_number"
"""DuckDB picks rows by this. If a file has such a column of its own, it is read in full."""
_LONG_ROW_BYTES, _ARRAY_BYTES_AT_ONCE = 2**14, 2**27
# The footer has only the totals of each row group. Repeated values are stored once, so the
# stored size can be far under that of the values when read.
_ROW_GROUPS = """
    SELECT file_name, max(row_group_num_rows),
        sum(greatest(total_uncompressed_size, 8 * num_values))
    FROM parquet_metadata(?) GROUP BY file_name, row_group_id ORDER BY file_name, row_group_id
"""
_INSTANTS = """
    SELECT name FROM parquet_schema(?) GROUP BY name
    HAVING bool_or(type = 'INT96') AND count(*) FILTER (logical_type LIKE 'Timestamp%') = 0
"""
"""Spark stores a time in UTC as INT96, which has no mark for that."""
_ALL_PARTS = "read_parquet(?, hive_partitioning = false, union_by_name = true)"


def database() -> "DuckDBPyConnection":
    """A DuckDB connection that downloads nothing, writes no files and prints nothing."""
    import duckdb

    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
            "threads": 1,  # each thread would hold rows of its own
            # By default the allocator keeps hundreds of megabytes that were freed.
            "allocator_flush_threshold": "4MB",
            "allocator_bulk_deallocation_flush_threshold": "4MB",
        }
    )
    connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
    if not duckdb.__version__.startswith("1."):
        # These threads read row groups ahead of their use, within a budget of gigabytes.
        connection.execute("SET async_threads = 0")
    return connection


def literal_path(path: Path) -> str:
    """DuckDB would take `[`, `*` and `?` in a name as a pattern."""
    return glob.escape(str(path.absolute()))


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class ParquetTable(Table):
    """One file, or the `parts` in the folder at `path`, of which some may lack a column."""

    def __init__(self, path: Path, parts: Sequence[Path] = ()) -> None:
        self.path, self._parts = path, list(parts or [path])
        with self._database() as connection:

            def fetch(sql: str, parts: Sequence[Path] = self._parts) -> list[tuple[Any, ...]]:
                return connection.execute(sql, [list(map(literal_path, parts))]).fetchall()

            self.metadata: dict[bytes, bytes] = dict(
                fetch("SELECT key, value FROM parquet_kv_metadata(?)", self._parts[:1])
            )
            groups, instants = fetch(_ROW_GROUPS), {name for (name,) in fetch(_INSTANTS)}
            fetch(f"SELECT * FROM {_ALL_PARTS} LIMIT 0")
            self._types = {name: kind for name, kind, *_ in connection.description or ()}
        self._groups: dict[Path, list[int]] = {part.absolute(): [] for part in self._parts}
        """The number of rows in each row group of each part."""
        for file, count, size in groups:
            self._groups[Path(file)].append(count)
            self.largest_row = max(self.largest_row, size // max(count, 1))
        self.counts = list(map(sum, self._groups.values()))
        self.count = sum(self.counts)
        self.names = [name for name in self._types if not name.startswith(_PANDAS_INDEX)]
        self._expressions = {
            name: _as_sent(quoted(name), self._types[name], name, instants) for name in self.names
        }
        written = {name: str(self._types[name]) for name in self.names}
        self._dtypes = {name: _dtype(sql_type) for name, sql_type in written.items()}
        self._tensors = {name for name, sql_type in written.items() if sql_type.endswith("]")}
        is_long = self.largest_row >= _LONG_ROW_BYTES and _ROW_NUMBER not in self.names
        self._long_vectors = {
            name
            for name in self._tensors
            if is_long and written[name].removesuffix("[]") in _DTYPES
        }
        self._folds = tensor_folds(self.metadata, path)

    def chunks(self, size: int, pick: Pick | None = None) -> Iterator[dict[str, Array]]:
        arrays = {}
        if pick:
            size = min(size, rows_per_chunk(self.largest_row))
            arrays = {n: self._arrays(n, pick.rows) for n in pick.names if n in self._long_vectors}
            pick = Pick(pick.rows, [name for name in pick.names if name not in arrays])
        for records in self.records(size, pick):
            columns = typed_columns(records, self._dtypes, self._tensors)
            columns = {n: c for n, c in columns.items() if not pick or n in pick.names}
            columns |= {n: from_values(list(islice(a, len(records)))) for n, a in arrays.items()}
            yield {
                n: self._folds[n].apply(c) if n in self._folds else c for n, c in columns.items()
            }

    def records(self, size: int, pick: Pick | None = None) -> Iterator[list[tuple[Any, ...]]]:
        """A column that `pick` does not need is None."""
        selected = ", ".join(
            expression if not pick or name in pick.names else "NULL"
            for name, expression in self._expressions.items()
        )
        rows = pick if _ROW_NUMBER not in self.names else None
        records = self._fetched(
            selected,
            rows,
            lambda result: chain.from_iterable(iter(partial(result.fetchmany, size), [])),
        )
        return batched(records if rows else picked(records, pick), size)

    def _arrays(self, name: str, rows: Array) -> Iterator[Array | None]:
        """Long lists of numbers, such as pixels, come ten times as fast by way of NumPy."""
        size = max(1, _ARRAY_BYTES_AT_ONCE // self.largest_row)
        for start in range(0, len(rows), size):
            pick = Pick(rows[start : start + size], [name])
            values = self._fetched(
                f"{quoted(name)} AS v", pick, lambda result: result.fetchnumpy()["v"].tolist()
            )
            yield from (None if value is None else as_column(value) for value in values)

    def _fetched(
        self, selected: str, pick: Pick | None, fetch: Callable[[Any], Iterable[Any]]
    ) -> Iterator[Any]:
        """The rows in order, as `fetch` takes them from one query after another."""
        start = 0
        with self._database() as connection:
            connection.execute("SET parquet_metadata_cache = true")
            for part, groups in self._groups.items():
                filters = _filters(pick.within(start, sum(groups)), groups) if pick else [""]
                start += sum(groups)
                for where in filters:
                    source = self._in_common_types(connection, part, is_numbered=bool(where))
                    sql = f"SELECT {selected} FROM {source} {where}"
                    yield from fetch(connection.execute(sql, [literal_path(part)]))

    def _in_common_types(
        self, connection: "DuckDBPyConnection", part: Path, *, is_numbered: bool
    ) -> str:
        """The part as a table that has every column, in the type that fits all parts."""
        source = f"read_parquet(?, hive_partitioning = false, file_row_number = {is_numbered})"
        if len(self._parts) == 1:
            return source
        result = connection.execute(f"SELECT * FROM {source} LIMIT 0", [literal_path(part)])
        own = {name.lower() for name, *_ in result.description or ()}
        columns = [
            f"{quoted(name) if name.lower() in own else 'NULL'}::{kind} AS {quoted(name)}"
            for name, kind in self._types.items()
        ]
        return f"(SELECT {', '.join(columns + [_ROW_NUMBER] * is_numbered)} FROM {source})"

    @contextmanager
    def _database(self) -> Iterator["DuckDBPyConnection"]:
        import duckdb

        try:
            with database() as connection:
                yield connection
        except duckdb.Error as error:
            cause = str(error).partition("\n")[0]
            raise data_error(f"{self.path} is not a whole Parquet file", cause) from None


def _filters(rows: Array, groups: Sequence[int]) -> list[str]:
    """A clause for each run of row groups that hold some of `rows`, so that others are not read."""
    if len(rows) in (0, sum(groups)):
        return [""] if len(rows) else []
    group_of_row = np.searchsorted(np.cumsum(groups), rows, "right")
    filters = []
    for run in np.split(rows, np.flatnonzero(np.diff(group_of_row) > 1) + 1):
        # A test of one bit keeps the rows in order and streams them, which a join would not.
        bits = np.full(run[-1] - run[0] + 1, ord("0"), np.uint8)
        bits[run - run[0]] = ord("1")
        place = f"least(greatest(file_row_number - {run[0]}, 0), {len(bits) - 1})::INTEGER"
        filters.append(
            f"WHERE file_row_number BETWEEN {run[0]} AND {run[-1]} "
            f"AND get_bit('{bits.tobytes().decode()}'::BIT, {place}) = 1"
        )
    return filters


def _dtype(sql_type: str) -> str | None:
    """The NumPy type of a column's elements, once `_as_sent` has converted them."""
    element = sql_type.rstrip("[]0123456789")
    is_fraction = element.startswith("DECIMAL") and not element.endswith(",0)")
    return "float64" if is_fraction else _DTYPES.get(element)


def _as_sent(value: str, kind: Any, name: str, instants: Container[str]) -> str:
    """SQL for a value in the types that protocols have. None has dates, decimals or UUIDs."""
    written = str(kind)
    if kind.id in ("list", "array"):
        each = _as_sent("e", kind.children[0][1], "element", instants)
        return value if each == "e" else f"list_transform({value}, lambda e: {each})"
    if kind.id == "map":
        each_of = {role: _as_sent("e", inner, role, instants) for role, inner in kind.children}
        keys, values = (
            f"list_transform(map_{role}s({value}), lambda e: {each})"
            for role, each in each_of.items()
        )
        return f"map({keys}, {values})"
    if kind.id == "struct":
        fields = ", ".join(
            f"{quoted(key)} := {_as_sent(f'({value}).{quoted(key)}', inner, key, instants)}"
            for key, inner in kind.children
        )
        return f"CASE WHEN {value} IS NOT NULL THEN struct_pack({fields}) END"
    if written in _DTYPES or written in ("VARCHAR", "BLOB", "JSON"):
        return value
    if written.startswith("DECIMAL"):  # The way through text gives the nearest double.
        return f"{value}::HUGEINT" if written.endswith(",0)") else f"{value}::VARCHAR::DOUBLE"
    if written.startswith("TIME"):  # DuckDB writes 2024-01-01 07:00:00+00, which is not RFC 3339.
        text = f"replace(replace({value}::VARCHAR, ' ', 'T'), '+00', 'Z')"
        return f"({text} || 'Z')" if name in instants and written.startswith("TIMESTAMP") else text
    return f"{value}::VARCHAR"
