"""Finds where the rows go and where the answers are, for a protocol that fixes neither."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from harness._util.text import counted, sanitize
from harness.answers.compare import compare
from harness.clients import Client, Response, connect, status
from harness.clients.batching import joined, largest_group
from harness.clients.status import accepted
from harness.codecs import envelope, strict_json
from harness.data import Dataset
from harness.errors import CannotEncode, MalformedReply, Refused, TargetError
from harness.init.discovery import discovery_for
from harness.init.discovery.base import Draft
from harness.init.mismatch import is_near, output_meant
from harness.reasons import Reason
from harness.rows import Answers, cells, take

MOST_SHAPES = 24
_ROWS = 3
_MOST_PLACES = 50


class NoShape(TargetError):
    """The route exists, but answered no shape of request."""


@dataclass
class _Reading:
    """The answers at one place in the replies."""

    draft: Draft
    varies: bool
    """Whether different rows got different answers, and one row the same answer twice."""
    is_right: bool


def find_envelope(draft: Draft, guesses: Sequence[Draft], data: Dataset) -> Draft:
    """The keys of the first shape that gets the expected answers, or without those, varied ones.

    A lenient server answers a body that it cannot read, so a success status alone settles nothing.
    """
    rows = largest_group(data).stratified(_ROWS, 0)
    waiting, tried = list(guesses), dict[str, str]()
    answered: list[_Reading] = []
    while waiting and len(tried) < MOST_SHAPES:
        guess = waiting.pop(0)
        if (name := _describe(guess)) in tried:
            continue
        with connect((draft | guess).as_target()) as client:
            try:
                response = client.send(client.prepare(rows.take([0])))
                if not response.ok:
                    hinted = [
                        guess | hint for hint in discovery_for(client).guesses_after(response, rows)
                    ]
                    waiting = hinted + waiting
                readings = list(_readings(client, draft | guess, rows, accepted(response)))
                tried[name] = f"no answer is in {sanitize(response.body, 100)}"
            except (Refused, MalformedReply, CannotEncode) as error:
                if status.has_status(error, status.NOT_ABOUT_THE_ROWS):
                    raise
                readings, tried[name] = [], sanitize(str(error), 140)
        for reading in readings:
            if reading.is_right if rows.expected else reading.varies:
                return reading.draft
        answered += readings
    if answered:
        return max(answered, key=lambda reading: reading.varies).draft
    listing = "".join(f"\n    {name}: {outcome}" for name, outcome in tried.items())
    listing += (
        f'\n  Write a target file with protocol = "{draft.endpoint["protocol"]}", and set the '
        "endpoint's `encodings`, `request_path`, `request_fields` and `reply_path`"
    )
    why = f"none of {counted(len(tried), 'shape')} was answered"
    raise NoShape(Reason("no-shape", why, listing))


def _describe(guess: Draft) -> str:
    path = guess.endpoint.get("request_path")
    (encoding,) = guess.endpoint["encodings"]
    return f"{encoding} under {sanitize(path, 60)}" if path else f"bare {encoding}"


def _readings(client: Client, draft: Draft, rows: Dataset, first: Response) -> Iterator[_Reading]:
    """One for each place in the reply that holds an answer for every row, outermost first."""
    document = strict_json.parse(first.body, client.target.limits)
    others = [rows.take([n]) for n in range(1, len(rows))]
    # The first row is sent again, to tell answers from such fields as a request id.
    alone = [first, *(client.send(client.prepare(row)) for row in [*others, rows.take([0])])]
    batch = None if client.codec.takes_one_row else client.send(client.prepare(rows))
    if batch and not batch.ok:
        batch = None  # The limit on a batch is found later.
    for path in _places(document):
        placed = draft | Draft(endpoint={"reply_path": path} if path else {})
        with suppress(MalformedReply), connect(placed.as_target()) as reader:
            whole = joined([_per_row(reader, response, 1) for response in alone])
            if batch:
                in_batch = _per_row(reader, batch, len(rows))
                usable = {name: column for name, column in whole.items() if name in in_batch}
            else:
                usable = whole
            plain = _without_metadata(usable)
            steady = {n: c for n, c in plain.items() if compare({n: c[:1]}, {n: c[-1:]}).same}
            # A random model has no steady output.
            if answers := take(steady or plain, slice(len(rows))):
                every = list(reader.codec.decode(first, 1).outputs)
                yield _judged(placed, rows, answers, every, varies=bool(steady) and _varies(steady))


def _places(document: object) -> Iterator[str]:
    """The default place, and then the paths below it, level by level."""
    paths = [""]
    for path in paths:
        yield path
        value = envelope.find(document, path)
        is_wrapper = (
            isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict | list)
        )
        keys = list(value) if isinstance(value, dict) else ["0"] if is_wrapper else []
        inner = (f"{path}.{key}".lstrip(".") for key in keys if envelope.steps(key) == [key])
        paths += list(inner)[: _MOST_PLACES - len(paths)]


def _per_row(client: Client, response: Response, count: int) -> Answers:
    outputs = client.codec.decode(response, count).outputs
    return {name: column for name, column in outputs.items() if column.shape[:1] == (count,)}


def _without_metadata(answers: Answers) -> Answers:
    """Leaves out the model's version, and objects, whose keys have places of their own."""
    return {
        name: column
        for name, column in answers.items()
        if not isinstance(cells(column[:1])[0], dict)
        and ("version" not in name.lower() or _varies({name: column}))
    }


def _varies(answers: Answers) -> bool:
    count = len(next(iter(answers.values())))
    return not compare(take(answers, [0] * count), answers).same


def _judged(
    draft: Draft, rows: Dataset, answers: Answers, every: list[str], *, varies: bool
) -> _Reading:
    expected = rows.expected or {}
    meant = output_meant(expected, answers) if len(expected) == 1 else {}
    is_right = bool(meant) or (len(expected) > 1 and is_near(expected, answers))
    if list(meant or answers) != every and "outputs" not in draft.target:
        draft |= Draft({"outputs": list(meant or answers)})
    return _Reading(draft, varies, is_right)
