"""`--without-rows` holds for every field of every report, also for those that are added later."""

import re
import sys
from datetime import UTC, datetime
from enum import Enum
from types import UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

import pytest

from harness.cli import app
from harness.errors import DataError, Refused
from harness.reasons import Reason
from harness.report.redaction import KEPT, kept_fields, without_rows
from harness.results.base import Record
from harness.results.diff import DiffReport, RecordReport
from harness.results.merged import AnyReport
from tests.support.reports import diff, save, written


def filled(kind, text):
    """A value of this type, with `text` wherever text fits."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return "error" if "error" in parts else parts[0]
    if origin in (Union, UnionType, Annotated):
        return filled(str if str in parts else parts[0], text)
    if origin is list:
        return [filled(parts[0], text)]
    if origin is tuple:
        return tuple(filled(part, text) for part in parts if part is not ...)
    if origin is dict:
        return {"key": filled(parts[1], text)}
    if issubclass(kind, Record):
        kept = kept_fields(kind) - set(kind.reason_fields())
        fields = {
            name: filled(field.annotation, "ours" if name in kept else "it said: Canary")
            for name, field in kind.model_fields.items()
        }
        return kind(**fields, from_a_later_release="Canary")
    if kind is Reason:
        return Reason("said", "it said", "Canary")
    if issubclass(kind, Enum):
        return next(iter(kind))
    return {int: 1, float: 1.0, bool: False, datetime: datetime.now(UTC)}.get(kind, text)


class Later(DiffReport):
    remark: str = ""
    remarks: list[str] = []  # noqa: RUF012
    by_label: dict[str, str] = {}  # noqa: RUF012
    pair: tuple[str, float] = ("", 0)


@pytest.mark.parametrize("kind", [*get_args(AnyReport), RecordReport, Later])
def test_no_field_keeps_a_row_unless_it_is_listed_as_ours(kind):
    report = filled(kind, "")
    before = report.model_dump_json()
    bare = without_rows(report).model_dump_json()
    assert "Canary" in before
    assert "Canary" not in bare
    assert kind.model_validate_json(bare).reason == "it said: ..."
    assert report.model_dump_json() == before


def test_only_fields_that_exist_are_listed():
    for model in KEPT:
        assert kept_fields(model) <= model.model_fields.keys()


def test_text_without_parts_is_dropped_whole():
    class Noted(DiffReport):
        said: list[Reason]

    keys = diff().model_dump() | {"reason": "Canary differs"}
    bare = without_rows(Noted(**keys, said=["Canary", Reason("said", "it said", "Canary")]))
    assert (bare.reason, bare.said) == ("...", ["it said: ..."])


def test_a_row_keeps_its_number_and_loses_its_name(harness):
    report = diff()
    report.worst[0].row, report.worst[0].name = 17, "canary.png"
    save("in", report)
    assert "17 (canary.png)" in harness("report in").output
    printed = harness("report in --without-rows --report out").output
    for text in (printed, written("out")["junit.xml"]):
        assert re.search(r"\b17\b(?! \()", text)
        assert "17 (" not in text


@pytest.mark.parametrize(
    ("error", "shown"),
    [
        (
            DataError(Reason("text", "row 3 has text", "Canary", advice="fix it")),
            "text: ...; fix it",
        ),
        (
            DataError("row 3 has 'Canary' for a number"),
            "error: DataError: ... (--without-rows hides",
        ),
        (DataError(Reason("empty", "the file has no rows")), "error: the file has no rows\n"),
        (Refused(500, "Canary"), "error: HTTP 500: ... ("),
        (FileNotFoundError(2, "No such file", "Canary.png"), "error: No such file: ... ("),
        (KeyError("Canary"), "not in the server: KeyError at test_redaction.py:"),
    ],
)
def test_an_error_that_ends_the_command_quotes_no_row_either(monkeypatch, capsys, error, shown):
    def fail(*_, **__):
        raise error

    monkeypatch.setenv("GRPC_VERBOSITY", "NONE")
    monkeypatch.setattr(app, "build_app", fail)
    monkeypatch.setattr(sys, "argv", ["harness", "load", "--without-rows"])
    assert app.run() == 2
    printed = capsys.readouterr().err
    assert shown in printed
    assert "Canary" not in printed
