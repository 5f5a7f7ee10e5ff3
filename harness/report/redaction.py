"""Copies of a report that are fit to pass on."""

import re
from enum import Enum
from typing import Any, Literal, TypeVar, cast, get_origin

from pydantic import BaseModel

from harness._util.text import sanitize
from harness.results.base import Report
from harness.results.capacity import CapacityReport
from harness.results.conformance import ConformanceReport, Result
from harness.results.diff import DiffReport
from harness.results.load import LoadReport
from harness.results.merged import MergedReport

R = TypeVar("R", bound=Report)
# Our messages quote a value or a server only after a colon, a quote or a bracket.
_QUOTATION = re.compile(r""": |(?<![A-Za-z])['"]|[(\[{\n]""")
_OWN_WORDS = ("datatype", "encoding", "encodings", "fidelity", "reference")


def without_secrets(report: R) -> R:
    """With secrets masked and control characters spelled out, before any format escapes them."""
    return cast(R, _cleaned(report))


def _cleaned(value: Any) -> Any:
    match value:
        case Enum():
            return value
        case str():
            return sanitize(value, None)
        case list() | tuple():
            return type(value)(map(_cleaned, value))
        case dict():
            return {_cleaned(key): _cleaned(item) for key, item in value.items()}
        case BaseModel():
            fields = type(value).model_fields
            fixed = {name for name, f in fields.items() if get_origin(f.annotation) is Literal}
            return value.model_copy(update={k: _cleaned(v) for k, v in value if k not in fixed})
    return value


def without_rows(report: R) -> R:
    """Without rows and answers, and without a server's words, since those may echo them."""
    bare = report.model_copy(deep=True)
    _strip(bare)
    return cast(R, bare.without_rows()) if isinstance(bare, DiffReport) else bare


def _strip(report: Report) -> None:
    report.rows_left_out = True
    for part in report.parts:
        part.reason = _lead_in(part.reason)
    match report:
        case ConformanceReport():
            _strip_conformance(report)
        case LoadReport():
            report.wrong_examples = []
            for kind in report.error_kinds:
                kind.example = ""
            for command in report.commands:
                command.output = ""
            if report.feedback:
                report.feedback.example = ""
        case CapacityReport():
            report.steps = [without_rows(step) for step in report.steps]
        case MergedReport():
            report.reports = [without_rows(member) for member in report.reports]


def _strip_conformance(report: ConformanceReport) -> None:
    for result in report.results:
        # Of these two, the verdict's reason repeats the first line.
        if result.outcome in ("error", "inconclusive") and result.message:
            line = result.message.splitlines()[0]
            report.reason = report.reason.replace(line, _lead_in(line))
            if changes := report.baseline:
                changes.own_reason = changes.own_reason.replace(line, _lead_in(line))
        _strip_result(result)
    for target in report.targets:
        target.notes = [note.partition(", since ")[0] for note in target.notes]


def _strip_result(result: Result) -> None:
    is_ours = result.outcome in ("error", "inconclusive", "unsupported")
    result.message = _lead_in(result.message) if is_ours else ""
    result.known = ""  # --accept words a reason from the failure's message
    result.expected = result.received = result.request = result.reply = ""
    result.measured = {
        key: value
        for key, value in result.measured.items()
        if not isinstance(value, str) or key in _OWN_WORDS
    }


def _lead_in(message: str) -> str:
    lead, *quoted = _QUOTATION.split(message, maxsplit=1)
    return f"{lead.rstrip()} ..." if quoted else lead
