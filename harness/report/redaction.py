"""Copies of a report that are fit to pass on."""

from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin

from pydantic import BaseModel

from harness._util.text import lead_in, sanitize
from harness.reasons import Reason
from harness.results.base import Changes, Environment, Part, Record, Report, Shift
from harness.results.capacity import CapacityReport, CapacitySettings, Search
from harness.results.conformance import CheckInfo, ConformanceReport, Result, TargetInfo
from harness.results.diff import DiffReport, Flip, OutputDiff, Pattern, RecordReport, Side
from harness.results.load import (
    CommandRun,
    Connections,
    ConnectionUse,
    ErrorKind,
    Generator,
    LoadReport,
    LoadSettings,
    ObjectiveResult,
    Percentiles,
    Second,
    Timing,
    TracedRequest,
    Traces,
    WrongAnswer,
)

R = TypeVar("R", bound=Report)

# `--without-rows` empties every field that can hold text or a list of values, unless it is listed
# here. So a field that is added later is left out until someone decides that it is safe.
KEPT: dict[type[Record], str] = {
    Environment: "versions system processor",
    Shift: "name unit",
    Changes: "new_failures fixed no_longer_run not_compared notes",
    Part: "source",
    Report: "kind part",
    CheckInfo: "rule source",
    Result: "check target protocol endpoint case adapter listed rerun",
    TargetInfo: "name server endpoints",
    Side: "name protocol server recording declared",
    OutputDiff: "name rule breaches",
    DiffReport: "data rule",
    RecordReport: "file",
    Percentiles: "others",
    Second: "histogram",
    ObjectiveResult: "objective reason",
    ErrorKind: "kind",
    Generator: "lost_workers",
    CommandRun: "command",
    Connections: "addresses",
    ConnectionUse: "address",
    Timing: "histogram curve",
    Traces: "propagation",
    TracedRequest: "trace_id",
    LoadSettings: "encoding data",
    LoadReport: "target server protocol endpoint adapter curve histogram mix",
    Search: "target server protocol endpoint steps",
    CapacitySettings: "objectives",
}
"""Names, figures and words of ours, which never come from a row or a reply."""
TRIMMED: dict[type[Record], str] = {
    Report: "reason",
    Changes: "own_reason",
    Part: "reason",
    ConformanceReport: "trouble",
    Result: "message outage",
    TargetInfo: "notes",
    DiffReport: "stopped changes causes notes",
    RecordReport: "notes",
    Search: "reason",
}
"""Messages of ours, which are kept up to where they start to quote."""
_ONLY_VALUES = (WrongAnswer, Flip, Pattern)
_OWN_WORDS = (
    "continued",
    "not_continued",
    "dialect",
    "datatype",
    "encoding",
    "encodings",
    "fidelity",
    "reference",
)


def without_secrets(report: R) -> R:
    """With secrets masked and control characters spelled out, before any format escapes them."""
    return cast(R, _cleaned(report))


def _cleaned(value: Any) -> Any:
    match value:
        case Enum():
            return value
        case Reason():
            return value.mapped(_cleaned)
        case str():
            return sanitize(value, None)
        case list() | tuple():
            return type(value)(map(_cleaned, value))
        case dict():
            return {_cleaned(key): _cleaned(item) for key, item in value.items()}
        case BaseModel():
            fields = type(value).model_fields
            fixed = {name for name, f in fields.items() if get_origin(f.annotation) is Literal}
            fixed |= {name for name, f in fields.items() if f.exclude}  # No format shows those.
            return value.model_copy(update={k: _cleaned(v) for k, v in value if k not in fixed})
    return value


def without_rows(report: R) -> R:
    """Without rows and answers, and without a server's words, since those may echo them."""
    return cast(R, _bare(report, ()))


def listed(table: dict[type[Record], str], model: type[Record]) -> set[str]:
    return {name for base in model.__mro__ for name in table.get(base, "").split()}


def _bare(record: Record, labels: tuple[str, ...]) -> Record:
    """`labels` may stand before a colon at the start of a reason."""
    model = type(record)
    if isinstance(record, ConformanceReport):
        labels = tuple(result.place for result in record.results)
    elif isinstance(record, CapacityReport):
        labels = tuple(search.label for search in record.searches)
    kept, trimmed = listed(KEPT, model), listed(TRIMMED, model)
    fields: dict[str, Any] = {}
    # Keys of a later release are not among the fields, so they are left out too.
    for name, field in model.model_fields.items():
        value = getattr(record, name)
        if name in kept or _is_choice(field.annotation):
            fields[name] = value
        elif name in trimmed and value:
            is_list = isinstance(value, list)
            fields[name] = [_trim(v, labels) for v in value] if is_list else _trim(value, labels)
        else:
            fields[name] = _emptied(value, labels)
    if isinstance(record, Report):
        fields["rows_left_out"] = True
    elif isinstance(record, TargetInfo):
        fields["notes"] = [note.partition(", since ")[0] for note in fields["notes"]]
    elif isinstance(record, Result):
        fields["worst"] = []
        if record.outcome not in ("error", "inconclusive", "unsupported"):
            fields["message"] = ""  # A check's own words, which may put a value anywhere.
        fields["measured"] = {
            key: value
            for key, value in record.measured.items()
            if not isinstance(value, str) or key in _OWN_WORDS
        }
    return model.model_construct(**fields)


def _is_choice(annotation: Any) -> bool:
    """Whether it allows only fixed words, such as an outcome."""
    if get_origin(annotation) in (Union, UnionType):
        return all(each is NoneType or _is_choice(each) for each in get_args(annotation))
    return get_origin(annotation) is Literal


def _emptied(value: Any, labels: tuple[str, ...]) -> Any:
    def is_kept(item: Any) -> bool:
        return isinstance(item, Record) and not isinstance(item, _ONLY_VALUES)

    match value:
        case Enum():
            return value
        case str() | bytes() | set():
            return type(value)()
        case Record():
            return _bare(value, labels)
        case tuple():
            return tuple(_emptied(item, labels) for item in value)
        case list():
            return [_bare(item, labels) for item in value if is_kept(item)]
        case dict():
            return {key: _bare(item, labels) for key, item in value.items() if is_kept(item)}
    return value


def _trim(message: str, labels: tuple[str, ...]) -> str:
    label, colon, rest = message.partition(": ")
    return label + colon + lead_in(rest) if label in labels else lead_in(message)
