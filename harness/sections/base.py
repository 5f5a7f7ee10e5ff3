"""What every table of a target file shares: value types, and help with mistyped keys."""

import difflib
from collections.abc import Iterable, Iterator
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

from harness.units import parse_duration


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message about `word`: the nearest choice, or else some of them."""
    names = list(choices)
    nearest = difflib.get_close_matches(word.lower(), names, n=1)
    if nearest:
        return f"did you mean {nearest[0]!r}?"
    return f"choose from {', '.join(names[:30])}" + (", ..." if len(names) > 30 else "")


def _beside_target_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path.expanduser()


def _seconds(value: Any) -> Any:
    return parse_duration(value) if isinstance(value, str) else value


FilePath = Annotated[Path, AfterValidator(_beside_target_file)]
Seconds = Annotated[
    float,
    Field(gt=0, le=7 * 86400),
    BeforeValidator(_seconds, json_schema_input_type=float | str),
]
EnvironmentName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, table: Any) -> Any:
        if isinstance(table, dict):
            for key in table:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key {key!r}; {cls._advice(key)}")
        return table

    @classmethod
    def _advice(cls, key: str) -> str:
        """A key may be mistyped, or spelled rightly in the wrong table."""
        from harness.target import Target  # which is made of sections

        advice = suggestion(key, cls.model_fields)
        places = [place for place, table in tables(Target) if key in table.model_fields]
        if not places:
            return advice
        # TOML puts a key into the table above it, so one added at a file's end goes astray.
        where = "at the top, above the first table" if "" in places else f"under {places[0]}"
        return f"it belongs {where}" + (f", or {advice}" if advice.endswith("?") else "")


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
