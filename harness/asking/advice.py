"""Tells a target or a file that does not fit its model from a server that is at fault."""

import re
from contextlib import suppress
from dataclasses import replace

from harness._util.toml_text import assignment
from harness.answers.advice.advisor import tolerance_advice
from harness.answers.outputs import kind_of, pair_outputs
from harness.clients.base import Client
from harness.clients.status import accepted
from harness.data import Dataset
from harness.errors import CallError, CannotEncode, TargetError
from harness.reasons import NO_REASON
from harness.rows import Answers, Array, Rows, cells, plain_name
from harness.target.model import Tolerance

_NUMBERS_AS_TEXT = re.compile(r"\[[-+.,0-9e\s\[\]]+\]|[-.,0-9]+\s?%")


def respelled(client: Client, data: Dataset, encoding: str) -> Dataset | None:
    """The rows under names like `trip_miles`, unless the server would see no difference."""
    columns = {plain_name(name): column for name, column in data.rows.columns.items()}
    if list(columns) == list(data.rows.names) or len(columns) < len(data.rows.names):
        return None
    plain = replace(data, rows=Rows(columns))
    before, after = (client.prepare(rows.take([0]), encoding).body for rows in (data, plain))
    return None if before == after else plain


def spelling_advice(client: Client, data: Dataset, encoding: str) -> str:
    """The end of a message about wrong answers, if the file's header may be their cause."""
    if (plain := respelled(client, data, encoding)) is None:
        return ""
    name = next(name for name in data.rows.names if name not in plain.rows.names)
    return (
        f"; columns are sent as the file spells them, so if the model knows {name!r} as "
        f"{plain_name(name)!r}, list its names under `columns` in [[data]]"
    )


def blame_spelling(client: Client, row: Dataset, encoding: str) -> None:
    """After this row was refused: raise TargetError if its header was the cause."""
    if (plain := respelled(client, row, encoding)) is None:
        return
    try:
        client.codec.decode(client.send(client.prepare(plain, encoding)), len(row))
    except CallError:
        return
    name = next(name for name in row.rows.names if name not in plain.rows.names)
    raise TargetError(
        f"the model refuses the column name {name!r} of {row.name}, but takes "
        f"{plain_name(name)!r}; add {assignment('columns', list(plain.rows.names))} to [[data]]"
    )


def request_advice(client: Client, row: Dataset, encoding: str) -> str:
    """What to set, after the server refused valid-looking rows as the caller's fault."""
    for other in client.endpoint.encodings:
        if other != encoding:
            with suppress(CallError, CannotEncode):
                accepted(client.send(client.prepare(row, other)))
                return f"it takes the row as {other}, so drop {encoding} from `encodings`"
    if keys := [key for key in client.endpoint.traits.envelope_keys if key != "reply_format"]:
        return (
            "make the request fit the model: set `columns`, `ignore` or `text` in [[data]], or the "
            f"endpoint's `encodings` or {' or '.join(f'`{key}`' for key in keys)}"
        )
    return (
        "make the request fit the model: set `columns`, `ignore`, `text` or `inputs` in [[data]], "
        "the endpoint's `encodings`, or `parameters`"
    )


def read_as_numbers(expected: Answers, answers: Answers) -> list[str]:
    """The expected outputs whose labels, such as `1` or `true`, the model gives as text."""
    return [
        ours
        for ours, theirs in pair_outputs(expected, answers).items()
        if theirs
        and expected[ours].dtype.kind in "iub"
        and kind_of(answers[theirs]) == "text"
        and _words(expected[ours].ravel()) == _words(answers[theirs].ravel())
    ]


def saved_as_text(expected: Answers, answers: Answers) -> list[str]:
    """The expected outputs whose numbers a CSV file holds as text, like `[0.2, 0.8]` or `80%`."""
    return [
        ours
        for ours, theirs in pair_outputs(expected, answers).items()
        if theirs
        and kind_of(answers[theirs]) == "number"
        and any(map(_NUMBERS_AS_TEXT.fullmatch, _words(expected[ours].ravel())))
    ]


def rounding_advice(expected: Answers | None, answers: Answers, tolerance: Tolerance) -> str:
    """The end of a message about wrong answers, if a wider tolerance would suit them all."""
    found = tolerance_advice(expected, answers, tolerance) if expected else NO_REASON
    is_rounding = all(each.code == "rounding" and each.advice for each in found.statements)
    return f"; {found}" if found and is_rounding else ""


def _words(values: Array) -> list[str]:
    return [str(value).lower() for value in cells(values)]
