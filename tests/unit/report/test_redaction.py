"""`--without-rows` holds for every field of every report, also for those that are added later."""

import sys
from datetime import UTC, datetime
from enum import Enum
from types import UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

import pytest

from harness._util.text import lead_in
from harness.cli import app
from harness.errors import DataError
from harness.report.redaction import KEPT, TRIMMED, listed, without_rows
from harness.results.base import Record
from harness.results.diff import DiffReport, RecordReport
from harness.results.merged import AnyReport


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
        kept = listed(KEPT, kind)
        fields = {
            name: filled(field.annotation, "ours" if name in kept else "it said: Canary")
            for name, field in kind.model_fields.items()
        }
        return kind(**fields, from_a_later_release="Canary")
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
    assert kind.model_validate_json(bare).reason == "it said ..."
    assert report.model_dump_json() == before


@pytest.mark.parametrize("table", [KEPT, TRIMMED])
def test_only_fields_that_exist_are_listed(table):
    for model in table:
        assert listed(table, model) <= model.model_fields.keys()


@pytest.mark.parametrize(
    ("message", "start"),
    [
        ("NEW stopped with HTTP 500: bad 'Oslo'", "NEW stopped with HTTP 500 ..."),
        ("column 'age' holds 41.5, which is not INT64", "column 'age' holds ..."),
        ("the server wants a model version (41 is bad)", "the server wants a model version ..."),
        ("a.b failed on t (1 failed, 1,200 passed)", None),
        ("errors were 3.000% (3 of 100), which misses errors<1%", None),
        ("p99 is 20.5% worse than the baseline; the largest error is 0.5", None),
    ],
)
def test_a_message_is_kept_up_to_what_it_quotes(message, start):
    assert lead_in(message) == (start or message)


def test_an_error_that_ends_the_command_quotes_no_row_either(monkeypatch, capsys):
    def fail(*_, **__):
        raise DataError("row 3 has 'Canary' for a number")

    monkeypatch.setenv("GRPC_VERBOSITY", "NONE")
    monkeypatch.setattr(app, "build_app", fail)
    monkeypatch.setattr(sys, "argv", ["harness", "load", "--without-rows"])
    assert app.run() == 2
    assert capsys.readouterr().err.startswith("error: row 3 has ... (--without-rows hides")
