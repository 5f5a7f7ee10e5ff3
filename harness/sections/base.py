"""What every table of a target file shares: value types, and help with mistyped keys."""

import difflib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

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
                    raise ValueError(f"unknown key {key!r}; {suggestion(key, cls.model_fields)}")
        return table
