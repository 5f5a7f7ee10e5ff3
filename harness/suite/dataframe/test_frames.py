"""Valid frames: orients, row labels, nulls and no rows at all."""

from dataclasses import replace

import numpy as np

from harness._util.text import sanitize
from harness.data import Dataset
from harness.rows import Rows, by_row, cells, missing
from harness.suite.check import Notes, Unsupported, Violation
from harness.suite.dataframe.contract import LABELLED_ORIENTS, Frames, each_orient, frame_check
from harness.suite.kit.answers import ask, require_same
from harness.suite.kit.bad_requests import require_blames_client, send_bad
from harness.target import Endpoint, Target
from harness.target.endpoint import ENCODINGS

_MOST_COLUMNS = 12


def _labelled_orients(target: Target, endpoint: Endpoint) -> list[str]:
    return [orient for orient in endpoint.encodings if orient in LABELLED_ORIENTS]


def _other_orients(target: Target, endpoint: Endpoint) -> list[str]:
    return [orient for orient in ENCODINGS["dataframe"] if orient not in endpoint.encodings]


@frame_check(
    "dataframe.reply",
    "required",
    "A frame gets a success status and strict JSON with one answer per row at the reply path.",
)
def test_reply(frames: Frames) -> None:
    for count in (1, 3):
        rows = frames.one_batch(frames.data.take(slice(count))).rows
        for path in frames.paths:
            frames.ask(rows, frames.orient, path)


@frame_check("dataframe.content_type", "recommended", "A reply says that it is JSON.")
def test_content_type(frames: Frames) -> None:
    for request in frames.requests(frames.data.take([0]).rows):
        declared = frames.client.accepted(frames.client.send(request)).headers.get("content-type")
        if not (declared or "").partition(";")[0].strip().lower().endswith(("/json", "+json")):
            raise Violation(
                "the reply is not labelled as JSON", expected="application/json", received=declared
            )


@frame_check(
    "dataframe.orients",
    "required",
    "Every declared orient gets the same answers, on every declared route.",
    cases=each_orient,
)
def test_orient(frames: Frames, harness_case: str) -> None:
    data = frames.known()
    for path in frames.paths:
        for rows in (data, data.take([0])):
            frames.require_answers(rows, harness_case, path, f"change as `{harness_case}`")


@frame_check(
    "dataframe.other_orients",
    "recommended",
    "An orient that is not declared is refused or answered rightly, never misread.",
    cases=_other_orients,
    disruptive=True,
)
def test_other_orient(frames: Frames, harness_case: str, harness_notes: Notes) -> None:
    client, data = frames.client, frames.known()
    if not client.target.named_columns:
        raise Unsupported("without named columns, one orient can pass for another")
    response = send_bad(frames.bench, client, client.frame(data.rows, harness_case))
    if response.ok:
        answers = client.read(response, len(data)).outputs
        require_same(client, data, answers, f"are misread as `{harness_case}`")
    harness_notes.message = "answered" if response.ok else f"refused with {response.status}"


@frame_check(
    "dataframe.labels",
    "required",
    "Rows whose labels do not start at 0 get their own answers, by label or by position.",
    cases=_labelled_orients,
)
def test_rising_labels(frames: Frames, harness_case: str) -> None:
    data = frames.known()
    labels = [97 + 2 * row for row in range(len(data))]  # as text, 99 sorts after 101
    for path in frames.all_paths:
        frames.require_answers(data, harness_case, path, "change with their labels", labels)


@frame_check(
    "dataframe.any_labels",
    "recommended",
    "Rows with falling or textual labels get their own answers, by label or by position.",
    cases=_labelled_orients,
)
def test_any_labels(frames: Frames, harness_case: str) -> None:
    data = frames.known()
    falling = range(900, 900 - len(data), -1)
    for path in frames.all_paths:
        for labels in (falling, [f"réf {label}" for label in falling]):
            frames.require_answers(data, harness_case, path, "change with their labels", labels)


@frame_check(
    "dataframe.nulls",
    "required",
    "A row of the data that holds a null gets one answer, alone or beside complete rows.",
    cases=each_orient,
)
def test_nulls_in_the_data(frames: Frames, harness_case: str) -> None:
    data = frames.data
    gaps = [by_row(missing(column)) for column in data.rows.columns.values()]
    positions = list(dict.fromkeys(int(np.argmax(gap)) for gap in gaps if gap.any()))
    if not positions:
        raise Unsupported("the rows hold no null")
    frames.known()  # stops here if answers are not repeatable
    complete = np.flatnonzero(~data.rows.incomplete())[:1].tolist()
    for position in positions[:_MOST_COLUMNS]:
        pair = frames.one_batch(data.take([position, *complete]))
        if pair.expected is None:
            pair = replace(pair, expected=frames.ask(pair.rows, harness_case))
        for path in frames.paths:
            for rows in (pair.take([0]), pair):
                frames.require_answers(rows, harness_case, path, "with a null are wrong")


def _with_null(data: Dataset, name: str) -> Dataset:
    """The same rows, with a null in one column of the first."""
    columns = data.rows.columns | {name: [None, *cells(data.rows.columns[name])[1:]]}
    return replace(data, rows=Rows(columns), expected=None)


@frame_check(
    "dataframe.any_null",
    "recommended",
    "A null in any column is refused as the caller's fault, or gets one answer in any batch.",
    disruptive=True,
)
def test_null_in_any_column(frames: Frames, harness_notes: Notes) -> None:
    client, data = frames.client, frames.known().take(slice(2))
    names = [name for name, column in data.rows.columns.items() if column.ndim == 1]
    if not names:
        raise Unsupported("needs a column of plain values")
    refused = []
    for name in names[:_MOST_COLUMNS]:
        pair = _with_null(data, name)
        response = send_bad(frames.bench, client, client.frame(pair.take([0]).rows, frames.orient))
        if response.ok:
            pair = replace(pair, expected=ask(client, pair, frames.orient, 1))
            frames.require_answers(pair, frames.orient, client.path, f"change by a null in {name}")
        else:
            require_blames_client(response, f"a null in {name!r}")
            refused.append(name)
    harness_notes.message = f"refused in {', '.join(refused)}" if refused else "accepted"


@frame_check(
    "dataframe.empty",
    "recommended",
    "A frame without rows gets no answers, or is refused as the caller's fault.",
    cases=each_orient,
    disruptive=True,
)
def test_empty_frame(frames: Frames, harness_case: str, harness_notes: Notes) -> None:
    for request in frames.requests(frames.data.rows.take(slice(0)), harness_case):
        response = send_bad(frames.bench, frames.client, request)
        if not response.ok:
            require_blames_client(response, "an empty frame")
        elif not frames.is_empty(response):
            raise Violation(
                "an empty frame got a success status, but not an empty list of answers",
                expected="no answers, or a 4xx status",
                received=sanitize(response.body, 200),
            )
        harness_notes.message = "answered" if response.ok else f"refused with {response.status}"
