"""Copies of a report that are fit to pass on."""

from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin

from pydantic import BaseModel

from harness._util.text import sanitize
from harness.reasons import NO_REASON, Reason
from harness.results.base import Changes, Environment, Part, Record, Report, Shift
from harness.results.capacity import CapacitySettings, Search
from harness.results.conformance import CheckInfo, Result, TargetInfo
from harness.results.diff import (
    DifferingElement,
    DiffReport,
    Flip,
    OutputDiff,
    Pattern,
    RecordReport,
    Side,
)
from harness.results.explore import ExploreFinding, ExploreReport
from harness.results.gate import Contrast, GateReport, Slice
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
# here or is a `Reason`, which loses only its quotes. So a field that is added later is left out
# until someone decides that it is safe.
KEPT: dict[type[Record], str] = {
    Environment: "versions system processor",
    Shift: "name unit",
    Changes: "new_failures fixed no_longer_run not_compared notes",
    Part: "source targets",
    Report: "kind part",
    CheckInfo: "rule source",
    Result: "check target protocol endpoint case adapter listed rerun uncompared",
    TargetInfo: "name server endpoints",
    Side: "name protocol server recording declared",
    OutputDiff: "name rule breaches",
    DiffReport: "data rule",
    RecordReport: "file",
    ExploreReport: "views data rule",
    ExploreFinding: "sides changed depends_on",
    GateReport: "data",
    Contrast: "name",
    Slice: "column",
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
_ONLY_VALUES = (WrongAnswer, Flip, Pattern, DifferingElement)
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
    return cast(R, _bare(report))


def kept_fields(model: type[Record]) -> set[str]:
    return {name for base in model.__mro__ for name in KEPT.get(base, "").split()}


def _bare(record: Record) -> Record:
    model = type(record)
    kept = kept_fields(model)
    fields: dict[str, Any] = {}
    # Keys of a later release are not among the fields, so they are left out too.
    for name, field in model.model_fields.items():
        value = getattr(record, name)
        is_safe = name in kept and name not in model.reason_fields()
        fields[name] = value if is_safe or _is_choice(field.annotation) else _emptied(value)
    if isinstance(record, Report):
        fields["rows_left_out"] = True
    elif isinstance(record, Result):
        fields["worst"] = []
        fields["measured"] = {
            key: value
            for key, value in record.measured.items()
            if not isinstance(value, str) or key in _OWN_WORDS
        }
        if not _is_kept(record.message):  # A mark would make unlike results look alike.
            fields["message"] = NO_REASON
    return model.model_construct(**fields)


def _is_choice(annotation: Any) -> bool:
    """Whether it allows only fixed words, such as an outcome."""
    if get_origin(annotation) in (Union, UnionType):
        return all(each is NoneType or _is_choice(each) for each in get_args(annotation))
    return get_origin(annotation) is Literal


def _is_kept(item: Any) -> bool:
    """Whether something of it is left without its rows."""
    if isinstance(item, Reason):
        return any(each.sentence or each.advice for each in item.statements)
    return isinstance(item, Record) and not isinstance(item, _ONLY_VALUES)


def _emptied(value: Any) -> Any:
    match value:
        case Enum():
            return value
        case Reason():
            return value.without_rows()
        case str() | bytes() | set():
            return type(value)()
        case Record():
            return _bare(value)
        case tuple():
            return tuple(map(_emptied, value))
        case list():
            return [_emptied(item) for item in value if _is_kept(item)]
        case dict():
            return {key: _emptied(item) for key, item in value.items() if _is_kept(item)}
    return value
