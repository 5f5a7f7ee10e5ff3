"""What every table of a target file shares: value types, and help with mistyped keys."""

import difflib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)
from pydantic.fields import FieldInfo

from harness._util.units import parse_duration
from harness.errors import TargetError
from harness.reasons import Reason

Table = dict[str, Any]
"""Keys as a file has them, before validation."""


def target_error(sentence: str) -> TargetError:
    """A mistake in a target file. Its keys and names are neither rows nor a server's words."""
    return TargetError(Reason("target", sentence))


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message about `word`: the nearest choice, or else some of them."""
    names = list(choices)
    nearest = difflib.get_close_matches(word.lower(), names, n=1)
    if nearest:
        return f"did you mean {nearest[0]!r}?"
    return f"choose from {', '.join(names[:30])}" + (", ..." if len(names) > 30 else "")


def path_from(folder: Path, path: str | Path) -> Path:
    # Path.expanduser would raise on a name such as `~rows.csv`, which is no user's home.
    return folder / os.path.expanduser(path)  # noqa: PTH111


def _beside_target_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return path_from(folder, path)


def _seconds(value: Any) -> Any:
    return parse_duration(value) if isinstance(value, str) else value


FilePath = Annotated[Path, AfterValidator(_beside_target_file)]
Seconds = Annotated[
    float,
    Field(gt=0, le=7 * 86400),
    BeforeValidator(_seconds, json_schema_input_type=float | str),
]
EnvironmentName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class UnknownKey(ValueError):
    def __init__(self, key: str, choices: Iterable[str]) -> None:
        self.key, self.advice = key, suggestion(key, choices)
        super().__init__(f"unknown key {key!r}; {self.advice}")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, table: Any) -> Any:
        if isinstance(table, dict):
            for key in table:
                if key not in cls.model_fields:
                    raise UnknownKey(key, cls.model_fields)
        return table


def tables(
    section: type[Section], name: str = "", header: str = ""
) -> Iterator[tuple[str, type[Section]]]:
    """This table and those within it, each with its header in a target file."""
    yield header, section
    for key, field in section.model_fields.items():
        inner, repeats = f"{name}.{key}".lstrip("."), get_origin(field.annotation) is tuple
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, Section):
                yield from tables(kind, inner, f"[[{inner}]]" if repeats else f"[{inner}]")


def kinds_in(annotation: Any) -> list[Any]:
    """A type and all those within it."""
    return [annotation, *(kind for inner in get_args(annotation) for kind in kinds_in(inner))]


def with_values(
    section: type[Section],
    table: Table,
    change: Callable[[type[Section], str, FieldInfo, str], str],
) -> Table:
    """A table as written, with `change` applied to each text value in it and in its sections.

    What does not fit the section stays as it is, for validation to describe.
    """

    def changed(key: str, field: FieldInfo, value: Any) -> Any:
        if isinstance(value, str):
            return change(section, key, field, value)
        if isinstance(value, list):
            return [changed(key, field, item) for item in value]
        for kind in kinds_in(field.annotation) if isinstance(value, dict) else ():
            if get_origin(kind) is dict:  # Its keys are the user's names, not a section's.
                return {name: changed(key, field, item) for name, item in value.items()}
            if isinstance(kind, type) and issubclass(kind, Section):
                return with_values(kind, value, change)
        return value

    fields = section.model_fields
    return {k: changed(k, fields[k], v) if k in fields else v for k, v in table.items()}
