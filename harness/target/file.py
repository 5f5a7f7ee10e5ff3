"""Reads a target file, and describes each mistake in it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from harness.protocols import PROTOCOLS
from harness.target.base import Section, UnknownKey, suggestion, tables, target_error
from harness.target.outside import with_overrides, with_variables
from harness.target.root import Known, Target
from harness.target.toml_file import joined, lineage, read_table

S = TypeVar("S", bound=Section)


def load_target(
    path: str | Path,
    *,
    url: str | None = None,
    model: str | None = None,
    endpoints: Sequence[str] = (),
) -> Target:
    """Read a target file. Paths in it are relative to the file that names them.

    `url` and `model` override it, as `--url` and `--model` do. `endpoints` are the names or
    protocols from which `url` picks its endpoint.
    """
    path = Path(path)
    files = lineage(path)
    bases = ", ".join(map(str, list(files)[1:]))
    source = f"{path} (with {bases})" if bases else str(path)
    table = with_variables(with_overrides(joined(files), source, url, model, endpoints), source)
    return make_target(table, path.absolute().parent, source).model_copy(update={"file": path})


def known_in(path: Path, *, inherited: bool) -> tuple[Known, ...]:
    """The known deviations of a target file that has loaded before."""
    table = joined(lineage(path)) if inherited else read_table(path)
    return tuple(validated(Known, keys, source=str(path)) for keys in table.get("known", ()))


def make_target(table: Mapping[str, Any], folder: Path = Path(), source: str = "") -> Target:
    """A target from the keys of a target file. Paths are relative to `folder`."""
    return validated(Target, table, folder, source)


def validated(
    kind: type[S], table: Mapping[str, Any], folder: Path = Path(), source: str = ""
) -> S:
    """One table of a target file, or a TargetError that names each mistake in it."""
    try:
        return kind.model_validate(dict(table), context={"folder": folder})
    except ValidationError as error:
        mistakes = dict.fromkeys(_describe(mistake) for mistake in _causes(error.errors()))
        lead = f"{source}: " if source else ""
        raise target_error("\n".join(lead + mistake for mistake in mistakes)) from None


def _causes(mistakes: list[ErrorDetails]) -> list[ErrorDetails]:
    # A list whose only table is wrong is also reported as too short.
    parents = {mistake["loc"][:end] for mistake in mistakes for end in range(len(mistake["loc"]))}
    return [m for m in mistakes if not (m["type"] == "too_short" and m["loc"] in parents)]


def _describe(mistake: ErrorDetails) -> str:
    """The key and the fix. Never the value, which may be a secret put in the wrong place."""
    steps = mistake["loc"]
    if "expected" in steps and steps[0] == "data":  # pydantic lists every form that it tried
        return f"data[{int(steps[1]) + 1}].expected: give a column, a list of them, or a table"
    key = "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in steps)
    match mistake["type"]:
        case "missing" if key == ".endpoints":
            problem = "add an [[endpoints]] table with a `protocol` and a `url`"
        case "missing":
            problem = "this key is missing; add it"
        case "literal_error" if steps[-1] == "protocol":
            problem = f"no such protocol; {suggestion(str(mistake['input']), PROTOCOLS)}"
        case "tuple_type" if isinstance(mistake["input"], dict):
            problem = f"write [[{steps[-1]}]], with double brackets"
        case "tuple_type":
            problem = 'write a list, like ["a", "b"]'
        case "string_type" if isinstance(mistake["input"], int | float):
            problem = "write it as text, in quotes"
        case "too_short":
            problem = "give at least one"
        case "model_type" if isinstance(mistake["input"], list):
            problem = "write one table, with single brackets"
        case "model_type" | "dict_type":
            problem = "write a table of keys"
        case "string_pattern_mismatch":
            problem = "give the name of an environment variable, not its value"
        case "value_error" if isinstance(unknown := mistake["ctx"]["error"], UnknownKey):
            problem = _misplaced(unknown) or str(unknown)
        case _:
            problem = mistake["msg"].removeprefix("Value error, ").replace("Input should", "should")
    return f"{key[1:]}: {problem}" if key else problem


def _misplaced(unknown: UnknownKey) -> str | None:
    """TOML puts a key into the table above it, so one added at a file's end goes astray."""
    places = [place for place, table in tables(Target) if unknown.key in table.model_fields]
    if not places:
        return None
    where = "at the top, above the first table" if "" in places else f"under {places[0]}"
    otherwise = f", or {unknown.advice}" if unknown.advice.endswith("?") else ""
    return f"unknown key {unknown.key!r}; it belongs {where}{otherwise}"
