"""Finds out whether a model streams, and in which dialect."""

from contextlib import suppress
from dataclasses import replace
from typing import get_args

from harness.clients import connect, status
from harness.clients.asking import batches
from harness.clients.batching import joined
from harness.clients.discovery import Description, Draft
from harness.compare import compare
from harness.errors import CallError, DataError, HarnessError, Refused
from harness.init.address import Keys
from harness.init.trial import Trial, try_rows
from harness.protocols import TRAITS
from harness.rows import Answers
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
            return try_rows(draft | _only(dialect), about), []
        except DataError:
            raise
        except (CallError, HarnessError) as error:
            if isinstance(error, Refused) and not status.has_status(error, status.NO_SUCH_CALL):
                refusals.append(error)
    return None, refusals


def _only(dialect: Dialect) -> Draft:
    return Draft({"stream": {"dialect": dialect, "only": True}})


class Beside:
    """The stream of a model whose plain call works.

    MLServer and Triton let any model's plain reply be had as a stream of one event. That is no sign
    that anyone streams it, so it is only suggested, and brings no checks.
    """

    def __init__(self, dialect: Dialect, trial: Trial, answers: Answers, events: int) -> None:
        is_same = answers.keys() == trial.answers.keys() and _are_same(trial.answers, answers)
        self.keys: Keys = {"dialect": dialect}
        self.is_declared = events > 1 or not is_same
        self.data: Keys | None = None
        """A `[[data]]` for the stream, if the expected answers are not its own."""
        if trial.draft.target.get("outputs") and not is_same:
            self.keys["outputs"] = list(answers)
        if not is_same and "expected" in trial.draft.data:
            self.keys["data"] = "streamed"
            self.data = _without_expected(trial.draft.data) | {"name": "streamed"}


def find_beside(trial: Trial) -> Beside | None:
    if not TRAITS[trial.draft.endpoint["protocol"]].can_stream:
        return None
    trial = replace(trial, answers={n: a[:_ROWS] for n, a in trial.answers.items()})
    for dialect in get_args(Dialect):
        target = (trial.draft | _only(dialect)).as_target()
        # The stream may have other outputs than the plain call.
        for outputs in [target.outputs, {}] if target.outputs else [{}]:
            with (
                suppress(CallError, HarnessError),
                connect(target.model_copy(update={"outputs": outputs})) as client,
            ):
                streams = []
                for row in batches(trial.rows.take(slice(_ROWS)), 1):
                    with client.stream(
                        client.prepare(row, client.encodable(row).encoding)
                    ) as stream:
                        streams.append([event.prediction for event in stream])
                if any(streams):
                    answers = joined([client.read_events(each).outputs for each in streams])
                    return Beside(dialect, trial, answers, max(map(len, streams)))
    return None


def _are_same(plain: Answers, streamed: Answers) -> bool:
    """A streamed answer has no shape."""
    flat = {name: a.reshape(len(a), -1) if a.ndim > 2 else a for name, a in plain.items()}
    return compare(flat, streamed).same


def _without_expected(data: Keys) -> Keys:
    expected = data["expected"]
    listed = expected.values() if isinstance(expected, dict) else [expected]
    columns = [name for each in listed for name in ([each] if isinstance(each, str) else each)]
    kept = {key: value for key, value in data.items() if key not in ("expected", "outputs")}
    return kept | {"ignore": [*data.get("ignore", ()), *columns]}
