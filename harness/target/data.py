"""Where the rows are, and how they become a request."""

import codecs
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from harness.target.base import FilePath, Section
from harness.target.model import TagValue

Datatype = Literal[
    "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64",
    "FP16", "BF16", "FP32", "FP64", "BYTES",
]  # fmt: skip
LOG_KEYS = ("request", "reply", "time", "status", "latency", "route", "since", "until")
_ROTATED = re.compile(r"(\.log|\.jsonl|\.ndjson)[-.]\d[-.\d_t]*$")


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _without_gz(path: Path) -> Path:
    return path.with_suffix("") if is_gzipped(path) else path


def ending(path: Path) -> str:
    """What names a file's format: `.csv` for both `rows.CSV` and `rows.csv.gz`.

    The number or date of a rotated log, as in `calls.log.2.gz`, does not count.
    """
    plain = _without_gz(path)
    return rotated[1] if (rotated := _ROTATED.search(plain.name.lower())) else plain.suffix.lower()


class Input(Section):
    """One V2 input tensor."""

    name: str
    """The tensor's name."""
    datatype: Datatype
    """Its V2 datatype."""
    shape: tuple[int, ...] | None = None
    """As in model metadata, with -1 for a free axis. The rows' own shape, if left out."""
    optional: bool = False
    """Leave this input out of the request for a row whose value is missing. The file need not have
    its column."""
    parameters: dict[str, TagValue] = Field(default_factory=dict)
    """Sent with this input."""

    def as_keys(self) -> dict[str, Any]:
        """As a target file writes it."""
        return self.model_dump(mode="json", exclude_defaults=True)


class Missing(Section):
    """What to send for a missing value."""

    text: str | None = None
    """Stands for missing text where an encoding has no null."""
    integer: int | None = None
    """Stands for a missing integer where an encoding has neither null nor NaN."""
    skip: bool = False
    """Leave out every row that has a missing value, for a model that takes none."""


class Data(Section):
    file: FilePath
    """A file of rows, a folder of its parts, or a folder in which each file is a row."""
    name: str = ""
    """For `--data` and reports. The file's name without its ending, if left out."""
    expected: str | tuple[str, ...] | dict[str, str | tuple[str, ...]] | None = None
    """The right answer: a column, the columns of one vector, or a table with either for each
    output. A column or an output may be a path, such as `result.score` or `scores[1]`. Without it,
    a row's answer when sent alone is its reference, and reports say 'self-consistent only'."""
    label: str | None = None
    """The column that holds the truth, for accuracy."""
    row_name: str | None = None
    """The column that names each row in reports, such as an id. It is not an input."""
    columns: tuple[str, ...] = ()
    """The inputs, as the model names and orders them, after `rename`. Other columns are then left
    out."""
    ignore: tuple[str, ...] = ()
    """Columns that are not inputs, such as an id."""
    rename: dict[str, str] = Field(default_factory=dict)
    """From a column's name in the file to the name that the model knows."""
    inputs: tuple[Input, ...] = ()
    """The V2 tensors for these rows, in place of the model's metadata."""
    outputs: tuple[Input, ...] = ()
    """The V2 tensors in perf_analyzer's `validation_data`, where that is flat or base64."""
    batch_axis: bool = True
    """Whether the first axis in a V2 request body counts rows. It follows the target's key."""
    flat_answers: bool = False
    """Read each row's expected answer as one flat list. It is set for rows that are streamed."""
    lines: str | None = Field(default=None, min_length=1)
    """Read each line of a text file as one value of the input with this name, with no header."""
    max_row_mb: float = Field(default=64.0, gt=0, le=1000)
    """Megabytes in one row. A file with a larger row is refused. In text formats this counts the
    characters of one line or value."""
    text: tuple[str, ...] = ()
    """Columns to read as text even where they look like numbers, such as postcodes."""
    encoding: str = "utf-8-sig"
    """The text encoding of a CSV, TSV, text or JSON file, such as `cp1252` or `utf-16`. The default
    is UTF-8, with or without a byte-order mark."""
    separator: str | None = Field(default=None, min_length=1, max_length=1)
    """What stands between a CSV file's cells. Found from the file, if left out."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Found from the file's numbers, if left out."""
    header_line: int | None = Field(default=None, ge=1)
    """The line that holds the column names, counted from 1."""
    sheet: str | None = None
    """The sheet of an `.xlsx` file. The first visible one, if left out."""
    request: str | None = None
    """Reads the file as a log, with the request's body in this column or at this dotted path.
    This key and the next four are found by their usual names, if left out."""
    reply: str | None = None
    """In a log, the reply's body. With `""`, the logged replies are not used."""
    time: str | None = None
    """In a log, the time of the call, in ISO 8601 or since 1970. Without a zone, it is UTC."""
    status: str | None = None
    """In a log, the call's status. Calls that failed are left out."""
    latency: str | None = None
    """In a log, how long the call took: in milliseconds, or in seconds if the name ends in `_s`
    or `seconds`."""
    route: str | None = None
    """In a log of several routes, the one whose calls are used. `*` stands for any text."""
    since: datetime | None = None
    """In a log, use only the calls from this time on, such as `"2026-03-02T09:00:00Z"`."""
    until: datetime | None = None
    """In a log, use only the calls before this time."""
    borrowed: bool = False
    """Set for a path given to `--data`: these keys were written for another file, so those that
    name no column of this one do not apply."""

    def for_file(self, path: Path, name: str) -> "Data":
        """The roles of these columns, for another file. How to read that is found afresh."""
        reading = ("encoding", "separator", "decimal", "header_line", "sheet", *LOG_KEYS)
        keys = {key: Data.model_fields[key].default for key in reading}
        is_alike = path.is_dir() == self.file.is_dir() and ending(path) == ending(self.file)
        keys["lines"] = self.lines if is_alike else None
        return self.model_copy(update=keys | {"file": path, "name": name, "borrowed": True})

    @property
    def max_row_bytes(self) -> int:
        return int(self.max_row_mb * 2**20)

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except (LookupError, ValueError):
            raise ValueError('no such text encoding; try "cp1252" or "utf-16"') from None
        return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding

    @field_validator("since", "until")
    @classmethod
    def _in_utc(cls, time: datetime | None) -> datetime | None:
        return time.replace(tzinfo=UTC) if time and not time.tzinfo else time

    @field_validator("separator")
    @classmethod
    def _can_separate(cls, separator: str | None) -> str | None:
        if separator in ('"', "\n", "\r"):
            raise ValueError("a quote or a line ending cannot separate cells")
        return separator

    @model_validator(mode="before")
    @classmethod
    def _name_after_file(cls, table: Any) -> Any:
        if isinstance(table, dict) and not table.get("name") and "file" in table:
            return table | {"name": _without_gz(Path(str(table["file"]))).stem}
        return table
