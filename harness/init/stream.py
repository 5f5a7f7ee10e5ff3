"""Finds out whether a model streams, and in which dialect."""

from contextlib import suppress
from dataclasses import dataclass
from typing import get_args

import numpy as np

from harness.answers.compare import compare
from harness.asking.choosing import batches
from harness.clients import connect, status
from harness.clients.batching import joined
from harness.clients.retries import Retries
from harness.codecs.events import with_text_joined
from harness.errors import CallError, DataError, HarnessError, Refused
from harness.init.address import Keys
from harness.init.discovery.base import Description, Draft
from harness.init.trial import Trial, try_rows
from harness.protocols import TRAITS
from harness.rows import Answers, flattened, from_values, take
from harness.target.stream import Dialect

_NOT_IMPLEMENTED = frozenset[status.Status]({501, "UNIMPLEMENTED"})
_ROWS = 4


def try_plain_or_streamed(draft: Draft, about: Description) -> Trial:
    """As `try_rows`. The stream is tried if the plain call gives no answers, or wrong ones."""
    if "stream" in draft.target or not TRAITS[draft.endpoint["protocol"]].can_stream:
        return try_rows(draft, about)
    try:
        plain = try_rows(draft, about)
    except Refused as refusal:
        if status.has_status(refusal, status.NOT_ABOUT_THE_ROWS - status.NO_SUCH_CALL):
            raise
        streamed, refusals = _try_streamed(draft, about)
        if streamed:
            return streamed
        # Where the plain call does not exist, the stream's refusal is the one about the rows.
        if refusals and status.has_status(refusal, _NOT_IMPLEMENTED):
            raise refusals[0] from None
        raise
    streamed = _try_streamed(draft, about)[0] if plain.is_wrong else None
    return streamed if streamed and not streamed.is_wrong else plain


def _try_streamed(draft: Draft, about: Description) -> tuple[Trial | None, list[Refused]]:
    refusals = []
    for dialect in get_args(Dialect):
        try:
            trial = try_rows(draft | _only(dialect), about)
            # In a few rows, one event may hold the whole text by chance.
            is_part = trial.rows.expected and trial.draft.target.get("outputs")
            is_text = any(answer.dtype == object for answer in trial.answers.values())
            if is_text and (trial.is_wrong or is_part):
                whole = try_rows(draft | _only(dialect, join_text=True), about)
                trial = trial if whole.is_wrong else whole
            return trial, []
        except DataError:
            raise
        except (CallError, HarnessError) as error:
            if isinstance(error, Refused) and not status.has_status(error, status.NO_SUCH_CALL):
                refusals.append(error)
    return None, refusals


def _only(dialect: Dialect, **keys: bool) -> Draft:
    return Draft({"stream": {"dialect": dialect, "only": True, **keys}})


@dataclass(frozen=True)
class Beside:
    """The stream of a model whose plain call works."""

    keys: Keys
    is_declared: bool = True
    """MLServer and Triton offer any model's plain reply as a stream of one event. That is no sign
    that anyone streams it, so its keys are only suggested, and bring no checks."""
    data: Keys | None = None
    """A `[[data]]` for the stream, if the expected answers are not its own."""


def find_beside(trial: Trial) -> Beside | None:
    if not TRAITS[trial.draft.endpoint["protocol"]].can_stream:
        return None
    for dialect in get_args(Dialect):
        # The stream may have other outputs than the plain call, so none is asked for.
        target = (trial.draft | _only(dialect) | Draft({"outputs": []})).as_target()
        with suppress(CallError, HarnessError), connect(target, retries=Retries()) as client:
            streams = []
            for row in batches(trial.rows.take(slice(_ROWS)), 1):
                with client.stream(
                    client.prepare(row, client.codec.encodable(row).encoding)
                ) as stream:
                    streams.append([event.prediction for event in stream])
            if all(len(events) == 1 for events in streams):
                return Beside({"dialect": dialect}, is_declared=False)
            if any(streams):
                answers = joined([client.codec.read_events(events).outputs for events in streams])
                return _declared(dialect, trial, answers)
    return None


def _declared(dialect: Dialect, trial: Trial, streamed: Answers) -> Beside:
    keys: Keys = {"dialect": dialect}
    plain = flattened(take(trial.answers, slice(_ROWS)))
    has_plain_outputs = plain.keys() <= streamed.keys()
    if trial.draft.target.get("outputs") and not has_plain_outputs:
        keys["outputs"] = list(streamed)
    if has_plain_outputs and not compare(plain, streamed).same:
        texts = {
            name: from_values([with_text_joined(np.ravel(row)) for row in rows])
            for name, rows in streamed.items()
        }
        if compare(plain, texts).same:
            return Beside(keys | {"join_text": True})
    if "expected" not in trial.draft.data or (has_plain_outputs and compare(plain, streamed).same):
        return Beside(keys)
    data = _without_expected(trial.draft.data) | {"name": "streamed"}
    return Beside(keys | {"data": "streamed"}, data=data)


def _without_expected(data: Keys) -> Keys:
    expected = data["expected"]
    listed = expected.values() if isinstance(expected, dict) else [expected]
    columns = [name for each in listed for name in ([each] if isinstance(each, str) else each)]
    kept = {key: value for key, value in data.items() if key not in ("expected", "outputs")}
    return kept | {"ignore": [*data.get("ignore", ()), *columns]}
