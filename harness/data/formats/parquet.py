"""Parquet, through DuckDB."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.data.formats.base import Table, typed_columns
from harness.errors import DataError
from harness.rows import Array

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
# The footer has only the totals of each row group. Repeated values are stored once, so the
# stored size can be far under that of the values when read.
_LARGEST_ROW = """
    SELECT max(size) FROM (
        SELECT sum(greatest(total_uncompressed_size, 8 * num_values))
            / greatest(max(row_group_num_rows), 1) AS size
        FROM parquet_metadata(?) GROUP BY row_group_id
    )
"""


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
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._query("SELECT key, value FROM parquet_kv_metadata(?)") as result:
            self.metadata: dict[bytes, bytes] = dict(result.fetchall())
        with self._select("count(*)") as result:
            self.count = int(result.fetchall()[0][0])
        with self._select("*", "LIMIT 0") as result:
            described = [(name, str(kind)) for name, kind, *_ in result.description or ()]
        plans = {n: _plan(n, kind) for n, kind in described if not n.startswith(_PANDAS_INDEX)}
        self.names = list(plans)
        self._expressions = ", ".join(expression for expression, _ in plans.values())
        self._dtypes = {name: dtype for name, (_, dtype) in plans.items()}
        self._tensors = {name for name, kind in described if kind.endswith("]")}
        with self._query(_LARGEST_ROW) as result:
            self.largest_row = int(result.fetchall()[0][0] or 0)

    def chunks(self, size: int) -> Iterator[dict[str, Array]]:
        return (
            typed_columns(records, self._dtypes, self._tensors) for records in self.records(size)
        )

    def records(self, size: int) -> Iterator[list[tuple[Any, ...]]]:
        with self._select(self._expressions) as result:
            while records := result.fetchmany(size):
                yield records

    def _select(self, what: str, rest: str = "") -> Any:
        return self._query(f"SELECT {what} FROM read_parquet(?, hive_partitioning = false) {rest}")

    @contextmanager
    def _query(self, sql: str) -> Iterator["DuckDBPyConnection"]:
        import duckdb

        try:
            with database() as connection:
                yield connection.execute(sql, [literal_path(self.path)])
        except duckdb.Error as error:
            cause = str(error).partition("\n")[0]
            raise DataError(f"{self.path} is not a whole Parquet file: {cause}") from None


def _plan(name: str, sql_type: str) -> tuple[str, str | None]:
    """What to select for a column, and the NumPy type of its elements."""
    element = sql_type.rstrip("[]0123456789")
    lists, column = sql_type[len(element) :], quoted(name)
    if element in _DTYPES or element.startswith(("VARCHAR", "BLOB", "JSON", "STRUCT", "MAP")):
        return column, _DTYPES.get(element)
    if element.startswith("DECIMAL") and element.endswith(",0)"):
        return f"{column}::HUGEINT{lists}", None
    if element.startswith("DECIMAL"):  # by way of text, which gives the nearest double
        return f"{column}::VARCHAR{lists}::DOUBLE{lists}", "float64"
    return f"{column}::VARCHAR{lists}", None  # no protocol has dates, times or UUIDs
