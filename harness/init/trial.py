"""Sends a few rows, to learn what a target file must say for them to be answered.

Every trial request of `harness init` is made here or in `envelope`. `discovery` has the guesses.
"""

import hashlib
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import numpy as np

from harness.answers.compare import compare
from harness.answers.evidence import telling_rows
from harness.asking.advice import read_as_numbers
from harness.asking.choosing import find_batch_limit
from harness.clients import Client, connect, status
from harness.clients.batching import joined, one_batch
from harness.clients.retries import Retries
from harness.codecs.outputs import Prediction
from harness.data import DataFile, Dataset
from harness.data.formats import is_delimited
from harness.errors import (
    CallError,
    CannotEncode,
    DataError,
    HarnessError,
    MalformedReply,
    Refused,
    TargetError,
    TimedOut,
    WrongRowCount,
)
from harness.init.columns import other_readings
from harness.init.discovery import discovery_for
from harness.init.discovery.base import Description, Draft
from harness.init.envelope import NoShape, find_envelope, with_outputs, within_budget
from harness.init.logged import logged_draft
from harness.init.mismatch import is_near, output_meant
from harness.reasons import Reason
from harness.rows import Answers, find_name, row_bytes
from harness.target.data import Data

ROWS_IN_A_BATCH = 24
_ROWS_TO_CHOOSE_FROM = 256
_ROWS_ALONE = 8
_GROWTH = 4
_SHARE_OF_TIMEOUT = 1 / 3
"""A run keeps a few requests in flight, and a server may take them in turn."""
_MISFITS = (Refused, MalformedReply, CannotEncode, TargetError, DataError)


@dataclass
class Trial:
    draft: Draft
    """With the keys that the trial settled."""
    rows: Dataset
    answers: Answers
    """What each of the rows got when it was sent alone."""

    @property
    def is_wrong(self) -> bool:
        expected = self.rows.expected
        return bool(expected and not is_near(expected, self.answers))

    @property
    def shows_rows_were_read(self) -> bool:
        if self.rows.expected:
            return not self.is_wrong
        return bool(len(telling_rows(self.answers, self.draft.as_target().tolerance)))


class RowRefused(TargetError):
    """The first row was answered, and a later one was not."""


class BatchFailed(HarnessError):
    """Rows that were answered alone were not answered together."""


def try_rows(draft: Draft, about: Description) -> Trial:
    """The first guess that gets answers. Otherwise raises the most telling of the problems."""
    with suppress(*_MISFITS, BatchFailed):
        if (logged := logged_draft(draft)) and (trial := _Search(about)._try(logged)):
            return trial
    search = _Search(about)
    trial = search.first_answered(draft)
    if trial is None or trial.is_wrong:
        known = about.example.columns(search.names) if about.example else []
        fewer = [{"columns": known}] if 0 < len(known) < len(search.names) else []
        for reading in (*fewer, *other_readings(draft.data, search.names)):
            other = search.first_answered(draft | Draft(data=reading))
            if other and not (trial and other.is_wrong):
                return other
    if trial:
        return trial
    kinds = (RowRefused, BatchFailed, CallError, Exception)
    raise next(each for kind in kinds for each in search.problems if isinstance(each, kind))


def ask_in_turn(client: Client, rows: Dataset, encoding: str, size: int) -> tuple[Dataset, Answers]:
    """The rows that there was time to send, `size` at a time, and their answers."""
    parts = [
        client.predict(rows.take(slice(start, start + size)), encoding).outputs
        for start in within_budget(range(0, len(rows), size))
    ]
    return rows.take(slice(len(parts) * size)), joined(parts)


def first_rows(spec: Data) -> Dataset:
    if (rows := DataFile(spec).first(_ROWS_TO_CHOOSE_FROM)) is None:
        raise DataError(Reason("needs-rows", f"{spec.file} has no answered row"))
    return rows


class _Search:
    def __init__(self, about: Description) -> None:
        self.about = about
        self.problems: list[Exception] = []
        self.names: list[str] = []
        """The inputs, as the file spells them."""
        self._sent: set[tuple[bool, bytes]] = set()
        self._read: tuple[Data, Dataset] | None = None

    @contextmanager
    def _connected(self, draft: Draft) -> Iterator[tuple[Client, Dataset]]:
        target = draft.as_target()
        # The latest rows are kept, since opening a text file reads all of it.
        if self._read is None or self._read[0] != target.data_named():
            self._read = target.data_named(), first_rows(target.data_named())
        with connect(target, retries=Retries()) as client:
            yield client, self._read[1]

    def first_answered(self, draft: Draft) -> Trial | None:
        for guess in self._guesses(draft):
            try:
                if trial := self._try(guess):
                    return trial
            except BatchFailed as error:
                # To write batch_axis = false for this would hide a server that breaks batches.
                if self.about.declares_batch:
                    raise
                self.problems.append(error)
            except _MISFITS as error:
                final = status.NOT_ABOUT_THE_ROWS
                # Once the route has refused one guess as a bad request, it is known to exist.
                if any(isinstance(problem, CallError) for problem in self.problems):
                    final -= status.NO_SUCH_CALL
                if status.has_status(error, final):
                    raise
                self.problems.append(error)
        return None

    def _guesses(self, draft: Draft) -> Iterator[Draft]:
        is_settled = "batch_axis" in draft.target
        for has_axis in [draft.target["batch_axis"]] if is_settled else self.about.batch_axes:
            laid_out = draft if has_axis else draft | Draft({"batch_axis": False})
            try:
                with self._connected(laid_out) as (client, data):
                    self.names = self.names or data.rows.names
                    guesses = list(discovery_for(client).guesses(self.about, data))
                    if "reply_format" in client.endpoint.traits.envelope_keys:
                        guesses = [find_envelope(laid_out, guesses, data)]
            except (DataError, NoShape) as error:
                self.problems.append(error)
                continue
            yield from (laid_out | guess for guess in guesses)

    def _try(self, draft: Draft) -> Trial | None:
        """None if an earlier guess has sent the same requests."""
        with self._connected(draft) as (client, data):
            fit = client.codec.encodable(data)
            data, encoding = fit.data, fit.encoding
            rows, digest = _varied(data), hashlib.sha256()
            for row in range(len(rows)):
                digest.update(client.prepare(rows.take([row]), encoding).body)
            if (sent := (client.target.batch_axis, digest.digest())) in self._sent:
                return None
            self._sent.add(sent)
            if "reply_format" not in client.endpoint.traits.envelope_keys:
                draft = with_outputs(client, draft, data)
        with self._connected(draft) as (client, data):
            data, is_chosen = client.codec.encodable(data).data, bool(client.target.outputs)
            rows = _varied(data)
            alone = list(_ask_alone(client, rows, encoding))
            rows = rows.take(slice(len(alone)))
            per_row = self._per_row(client, data, alone)
            if most := _batch_limit(client, data, encoding, self.about.most_rows):
                draft |= Draft({"max_batch": most})
            size = min(ROWS_IN_A_BATCH, most or ROWS_IN_A_BATCH, client.max_batch(data))
            if size > 1:
                batch = one_batch(data, size)
                per_row = _per_row_in_batch(client, batch, encoding, per_row)
                if not is_chosen and len(per_row) < len(alone[0].outputs):
                    draft |= Draft({"outputs": per_row})
        with connect(draft.as_target(), retries=Retries()) as client:
            answers = joined(
                [client.codec.select(each, client.target.outputs, 1) for each in alone]
            )
            discovery = discovery_for(client)
            if not discovery.binds_by_name and _goes_by_position(client, rows, encoding):
                draft |= Draft({"named_columns": False})
            unasked = discovery.outputs_on_request(list(answers))
            with suppress(*_MISFITS):
                draft |= discovery.rounding(rows, answers)
        trial = Trial(draft, rows, answers)
        return _with_text(trial if is_chosen else _with_output_meant(trial, unasked, encoding))

    def _per_row(self, client: Client, data: Dataset, alone: Sequence[Prediction]) -> list[str]:
        """The outputs whose first axis may count rows. Raises if the model seems to have none."""
        lengths = {
            name: {each.outputs[name].shape[:1] for each in alone if name in each.outputs}
            for name in alone[0].outputs
        }
        per_row = [name for name, seen in lengths.items() if seen == {(1,)}]
        # An output whose length follows the row's content, such as boxes, is part of the answer.
        varies = False in self.about.batch_axes and any(len(s) > 1 for s in lengths.values())
        if client.target.outputs or varies or not per_row or client.codec.row_limit(data) == 1:
            for each in alone:
                client.codec.select(each, client.target.outputs, 1)
        return per_row


def _varied(data: Dataset) -> Dataset:
    """The first row, one with a missing value, and some whose expected answers differ."""
    incomplete = np.flatnonzero(data.rows.incomplete())[:1].tolist()
    different = np.isin(data.positions, data.stratified(_ROWS_ALONE, 0).positions)
    return data.take(list(dict.fromkeys([0, *incomplete, *np.flatnonzero(different).tolist()])))


def _ask(client: Client, rows: Dataset, encoding: str) -> Prediction:
    return client.codec.decode(client.send(client.prepare(rows, encoding)), len(rows))


def _ask_alone(client: Client, rows: Dataset, encoding: str) -> Iterator[Prediction]:
    for place in within_budget(range(len(rows))):
        row = rows.take([place])
        try:
            yield _ask(client, row, encoding)
        except Refused as refusal:
            if not place or status.has_status(refusal, status.NOT_ABOUT_THE_ROWS):
                raise
            advice = "it has a missing value, so see [missing]" if row.rows.incomplete()[0] else ""
            raise RowRefused(
                refusal.reason.within(
                    f"it answers {rows.row_name(0)}, but not {row.row_name(0)}", advice=advice
                )
            ) from None


def _batch_limit(client: Client, data: Dataset, encoding: str, declared: int | None) -> int | None:
    """A number of rows that the server took, if it would not take all that a run may send.

    The smallest row meets a limit on the number of rows, and the largest one a limit on bytes.
    """
    sizes = row_bytes(data.rows.columns)
    most = _limit_in_time(client, data.take([int(sizes.argmax())]), encoding, declared)
    for place in dict.fromkeys([int(sizes.argmin()), int(sizes.argmax())]):
        row = data.take([place])
        for each in client.endpoint.encodings:
            wanted = min(client.max_batch(row), most or client.target.max_batch)
            with suppress(CallError, CannotEncode):
                if declared and declared < wanted:
                    if client.send(client.prepare(one_batch(row, declared), each)).ok:
                        most = declared
                        continue
                    wanted = declared
                most = find_batch_limit(client, row, each, wanted) or most
    return most


def _limit_in_time(client: Client, row: Dataset, encoding: str, declared: int | None) -> int | None:
    """A number of rows that a slow model answers well within the timeout, if it needs a limit.

    The batch grows by steps, since a server goes on working at a request that has timed out.
    """
    wanted, count, alone_s = min(client.max_batch(row), declared or client.target.max_batch), 1, 0.0
    while count < wanted:
        request, began = client.prepare(one_batch(row, count), encoding), time.monotonic()
        try:
            if not client.send(request).ok:
                break
        except TimedOut:
            return max(1, count // _GROWTH)
        except CallError:
            break
        seconds = time.monotonic() - began
        alone_s = alone_s or seconds
        spare_s = (client.target.timeout - alone_s) * _SHARE_OF_TIMEOUT
        if seconds * wanted / count < spare_s:
            break
        if (seconds - alone_s) * _GROWTH > spare_s:
            return count
        count *= _GROWTH
    return None


def _per_row_in_batch(client: Client, batch: Dataset, encoding: str, names: list[str]) -> list[str]:
    """Those of these outputs that have an entry for each row of a batch."""
    try:
        prediction = _ask(client, batch, encoding)
        found = prediction.outputs
        kept = [name for name in found if name in names and found[name].shape[:1] == (len(batch),)]
        client.codec.select(prediction, client.target.outputs or {n: n for n in kept}, len(batch))
    except (Refused, WrongRowCount) as error:
        if status.has_status(error, status.NOT_ABOUT_THE_ROWS):
            raise
        raise BatchFailed(
            error.reason.within(
                f"it answers one row, but not {len(batch)} together",
                advice="if it is meant to take one row, set max_batch = 1, "
                "or batch_axis = false if no axis counts rows",
            )
        ) from None
    return kept


def _with_output_meant(trial: Trial, unasked: Sequence[str], encoding: str) -> Trial:
    """The trial, narrowed to the output that a lone expected answer holds."""
    expected, draft = trial.rows.expected or {}, trial.draft
    if len(expected) != 1:
        return trial
    if meant := output_meant(expected, trial.answers):
        is_all = list(meant) == list(trial.answers)
        return (
            trial if is_all else Trial(draft | Draft({"outputs": list(meant)}), trial.rows, meant)
        )
    for name in unasked:
        with (
            suppress(*_MISFITS),
            connect((draft | Draft({"outputs": [name]})).as_target(), retries=Retries()) as asker,
        ):
            rows, answers = ask_in_turn(asker, trial.rows, encoding, 1)
            if meant := output_meant(rows.expected or {}, answers):
                return Trial(draft | Draft({"outputs": list(meant)}), rows, meant)
    if len(trial.answers) > 1 and not find_name(next(iter(expected)), trial.answers):
        raise HarnessError(
            Reason(
                "unknown-outputs",
                f"the model has the outputs {', '.join(trial.answers)}, and none gave the "
                "expected answers",
                advice="say which one is meant under `outputs`",
            )
        )
    return trial


def _with_text(trial: Trial) -> Trial:
    """Expected labels that look like numbers are text, if the model gives them as text."""
    data = trial.draft.data
    columns = data.get("expected")
    columns = {columns: columns} if isinstance(columns, str) else columns
    if not (isinstance(columns, dict) and is_delimited(data["file"])):
        return trial
    if not (labels := read_as_numbers(trial.rows.expected or {}, trial.answers)):
        return trial
    named = [column for name in labels if isinstance(column := columns.get(name, name), str)]
    text = list(dict.fromkeys([*data.get("text", ()), *named]))
    return replace(trial, draft=trial.draft | Draft(data={"text": text}))


def _goes_by_position(client: Client, rows: Dataset, encoding: str) -> bool:
    """Whether an answer that is otherwise steady changes when the columns change places."""
    if not client.codec.sends_names(rows, encoding):
        return False
    rows = rows.take(slice(client.max_batch(rows)))
    try:
        first = client.predict(rows, encoding).outputs
        if compare(first, client.predict(rows, encoding).outputs).differs.any():
            return False
        turned = replace(rows, rows=rows.rows.select(reversed(rows.rows.names)))
        return bool(compare(first, client.predict(turned, encoding).outputs).differs.any())
    except Refused:
        return False
