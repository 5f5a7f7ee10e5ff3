"""The target file: a model, where it is served, and what it promises."""

import tomllib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BeforeValidator, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from harness.errors import TargetError
from harness.target.base import FilePath, Seconds, Section, UnknownKey, suggestion, tables
from harness.target.data import Data, Missing
from harness.target.dataframe import DataFrame
from harness.target.endpoint import PROTOCOLS, Endpoint
from harness.target.lifecycle import Lifecycle
from harness.target.model import Accuracy, Latency, Limits, Metrics, Tags, Tolerance
from harness.target.probe import Probe
from harness.target.seldon import Seldon

__all__ = ["Data", "Endpoint", "Known", "Target", "load_target", "make_target"]

S = TypeVar("S", bound=Section)

_TOML_FIXES = {
    "Invalid value": '; put text in straight quotes, like "this", and write true or false',
    "Expected newline": '; put text in quotes, like "30s", and one key on each line',
    "Cannot overwrite": "; that key or table is already given above",
    "twice": "; a table that repeats takes double brackets, like [[endpoints]]",
    "Unescaped": "; write a path with / or in 'single quotes'",
    "Invalid hex": "; write a path with / or in 'single quotes'",
}


class Known(Section):
    """A deviation that the run expects. It fails the run if it no longer happens."""

    check: str
    reason: str = Field(min_length=1)
    endpoint: str | None = None
    case: str | None = None
    intermittent: bool = False


def _keep_names(outputs: Any) -> Any:
    if isinstance(outputs, list) and all(isinstance(name, str) for name in outputs):
        return {name: name for name in outputs}
    return outputs


Outputs = Annotated[
    dict[str, str],
    BeforeValidator(_keep_names, json_schema_input_type=list[str] | dict[str, str]),
]


class Target(Section):
    name: str = Field(min_length=1)
    model: str = ""
    """The V2 model name."""
    version: str | None = None
    """The V2 model version. The server picks, if left out."""
    server: str | None = None
    """What serves it, for reports."""
    endpoints: tuple[Endpoint, ...] = Field(min_length=1)
    data: tuple[Data, ...] = ()
    outputs: Outputs = Field(default_factory=dict)
    """The outputs to judge: a list of names, or a table from your name to the server's."""
    max_batch: int = Field(default=256, ge=1)
    """The most rows in one request."""
    timeout: Seconds = 30.0
    """The deadline of one call."""
    deterministic: bool = True
    rowwise: bool = True
    """Whether a row's answer is independent of the other rows in its request."""
    named_columns: bool = True
    """Whether the model finds its columns by name rather than by position."""
    wrapper: bool = False
    """Whether this is Seldon's Python wrapper, whose documented behaviour then binds it."""
    tolerance: Tolerance = Tolerance()
    missing: Missing = Missing()
    limits: Limits = Limits()
    accuracy: Accuracy = Accuracy()
    tags: Tags | None = None
    metrics: Metrics | None = None
    latency: Latency | None = None
    seldon: Seldon = Seldon()
    dataframe: DataFrame = DataFrame()
    lifecycle: Lifecycle | None = None
    probes: tuple[Probe, ...] = ()
    check_files: tuple[FilePath, ...] = ()
    """Python files that hold your own checks."""
    known: tuple[Known, ...] = ()
    pid: int | None = None
    """The server's top process on this machine, to measure its CPU and memory."""
    reference: str | None = None
    """Set on the reference servers: the name that starts this one."""
    file: FilePath | None = None
    """Set on loading: the file that this was read from."""

    @property
    def argument(self) -> str:
        """What names this target on a command line."""
        return self.reference or str(self.file or self.name)

    def endpoint(self, name: str | None = None) -> Endpoint:
        """The endpoint with this name or protocol, or else the first."""
        if name is None:
            return self.endpoints[0]
        by_name = {endpoint.name: endpoint for endpoint in self.endpoints}
        found = by_name.get(name) or next((e for e in self.endpoints if e.protocol == name), None)
        if found is None:
            raise TargetError(f"{self.name} has no endpoint {name!r}; it has {', '.join(by_name)}")
        return found

    def data_named(self, name: str | None = None) -> Data:
        """The `[[data]]` with this name, or else the first."""
        if not self.data:
            raise TargetError(f'{self.name} has no rows; add [[data]] with file = "rows.csv"')
        by_name = {data.name: data for data in self.data}
        if name is not None and name not in by_name:
            raise TargetError(f"{self.name} has no data {name!r}; {suggestion(name, by_name)}")
        return self.data[0] if name is None else by_name[name]

    def probe(self, kind: str) -> "Target | None":
        """The probe model of this kind, as a target of its own."""
        probe = next((probe for probe in self.probes if probe.kind == kind), None)
        if probe is None:
            return None
        return Target(
            name=self.name,
            model=probe.model,
            version=probe.version,
            endpoints=probe.endpoints or self.endpoints,
            metrics=probe.metrics,
            timeout=self.timeout,
            limits=self.limits,
            wrapper=self.wrapper,
        )

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        for key, entries in (("endpoints", self.endpoints), ("data", self.data)):
            for name, count in Counter(entry.name for entry in entries).items():
                if count > 1:
                    raise ValueError(f"two [[{key}]] are called {name!r}; give each a `name`")
        if not self.model and any(endpoint.family == "v2" for endpoint in self.endpoints):
            raise ValueError('a V2 endpoint needs the model\'s name; add model = "..." at the top')
        if any(e.gateway and e.family == "dataframe" for e in self.endpoints):
            raise ValueError(
                "a dataframe endpoint takes no `gateway`; put its whole route in `url`"
            )
        return self


def load_target(path: str | Path) -> Target:
    """Read a target file. Paths in it are relative to the file."""
    path = Path(path)
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise TargetError(f"cannot read the target file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise TargetError(f"{path} is not UTF-8 text, as a target file must be") from None
    except tomllib.TOMLDecodeError as error:
        advice = next((fix for sign, fix in _TOML_FIXES.items() if sign in str(error)), "")
        raise TargetError(f"{path} is not valid TOML: {error}{advice}") from None
    except RecursionError:
        raise TargetError(f"{path} nests its lists or tables too deeply") from None
    return make_target(table, path.absolute().parent, str(path)).model_copy(update={"file": path})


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
        raise TargetError("\n".join(lead + mistake for mistake in mistakes)) from None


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
