"""Finds where a JSON server wants its rows, and which parts of its replies are the answers."""

import math
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from harness import replies
from harness._util.text import counted, sanitize
from harness.clients import Client, Response, connect, status
from harness.clients.batching import joined, largest_group, one_batch
from harness.clients.retries import Retries
from harness.clients.status import accepted
from harness.codecs import fields
from harness.codecs.fields import Sighting
from harness.data import Dataset
from harness.errors import CannotEncode, MalformedReply, Refused, TargetError
from harness.init import sorting
from harness.init.discovery import discovery_for
from harness.init.discovery.base import Draft
from harness.init.discovery.reply_format import find_reply_format
from harness.init.mismatch import is_near, output_meant
from harness.init.sorting import BatchReply, Field
from harness.reasons import Reason
from harness.rows import Answers, cells, find_name

MOST_SHAPES = 34
_ROWS = 6
_ROWS_TOGETHER = 3
_BUDGET_S = 10.0
"""For the rows that are sent alone. A slow model gets fewer of them."""
_MOST_FIELDS = 64
"""That are listed, or tried as the one that `expected` holds."""
_LISTS = {"record": ("records", "list"), "row": ("values", "column"), "value": ("column",)}
"""For each encoding of one row, those in which the same server may take several."""


class NoShape(TargetError):
    """The route exists, but answered no shape of request."""


@dataclass
class ReplyReading:
    """How to read the replies to one shape of request."""

    draft: Draft
    answers: Answers
    varies: bool
    """Whether different rows got different answers, and one row the same answer twice."""
    is_right: bool
    takes_batches: bool


def within_budget(places: range) -> Iterator[int]:
    deadline = time.monotonic() + _BUDGET_S
    return (n for count, n in enumerate(places) if count < 2 or time.monotonic() < deadline)


def find_envelope(draft: Draft, guesses: Sequence[Draft], data: Dataset) -> Draft:
    """The keys of the first shape that gets the expected answers, or without those, varied ones.

    A lenient server answers a body that it cannot read, so a success status alone settles nothing.
    """
    if not guesses:
        raise NoShape(Reason("no-guess", "such a body does not fit these rows or this route"))
    search, waiting = _Shapes(draft, data), list(guesses)
    answered: list[ReplyReading] = []
    while waiting and len(search.tried) < MOST_SHAPES:
        guess = waiting.pop(0)
        reading, hinted = search.attempt(guess)
        waiting = waiting + hinted if "request_fields" in guess.endpoint else hinted + waiting
        if reading and (reading.is_right if data.expected else reading.varies):
            return search.as_list(reading).draft
        answered += filter(None, [reading])
    if answered:
        return search.as_list(max(answered, key=lambda reading: reading.varies)).draft
    best = _most_telling(search.tried, data.rows.names)
    raise NoShape(
        Reason(
            "no-shape",
            f"none of {counted(len(search.tried), 'shape')} was answered, and {best} came closest",
            search.tried[best].said,
            advice="give a request that works with --curl, or write a target file with the "
            "endpoint's `encodings`, `request_path`, `request_fields` and `reply_path`",
        )
    )


class _Outcome(NamedTuple):
    said: str
    status: object
    progress: tuple[float, int] = (math.inf, 0)


def _progress(refusal: Response | None) -> tuple[float, int]:
    """How deep into the body pydantic's errors lie, and how few they are. With none, it passed."""
    places = re.findall(rb'"loc": ?\[([^\]]{0,200})', refusal.body if refusal else b"")
    return max((place.count(b",") for place in places), default=math.inf), -len(places)


def _most_telling(tried: dict[str, _Outcome], columns: Sequence[str]) -> str:
    """The shape that got furthest: one whose refusal names a column, or is unlike the others."""
    # A refusal may quote the body, which says nothing about what is wrong with it.
    gists = {n: re.sub(r'"input": ?[\[{].*', "", outcome.said) for n, outcome in tried.items()}
    alike = Counter(gists.values())

    def rank(name: str) -> tuple[object, ...]:
        code = tried[name].status
        is_judged = code in status.INVALID or code == 200
        names_one = any(
            re.search(rf"\b{re.escape(c)}\b", gists[name]) for c in columns[:_MOST_FIELDS]
        )
        was_read = code not in (0, 404, 405, 415)
        return was_read, tried[name].progress, is_judged, names_one, -alike[gists[name]]

    return max(tried, key=rank)


class _Shapes:
    def __init__(self, draft: Draft, data: Dataset) -> None:
        self._draft, self._data = draft, data
        self.tried: dict[str, _Outcome] = {}
        self._readings: dict[str, ReplyReading] = {}

    def attempt(self, guess: Draft) -> tuple[ReplyReading | None, list[Draft]]:
        """The reading, if this shape gets answers, and the shapes that a refusal points to."""
        if (name := _describe(guess)) in self.tried:
            return self._readings.get(name), []
        hinted: list[Draft] = []
        first = None
        with ExitStack() as stack:
            client = stack.enter_context(self._connect(guess))
            try:
                data = client.codec.encodable(self._data).data
                first = client.send(client.prepare(data.take([0])))
                if not first.ok:
                    hints = discovery_for(client).guesses_after(first, data)
                    hinted = [guess | hint for hint in hints]
                said = f"no answer is in {sanitize(accepted(first).body, 300)}"
                self.tried[name] = _Outcome(said, first.status)
                found = client.endpoint.reply_format or find_reply_format(client, data, first)
                if found != client.endpoint.traits.reply_format:
                    guess |= Draft(endpoint={"reply_format": found})
                    client = stack.enter_context(self._connect(guess))
                if reading := read_replies(client, self._draft | guess, data):
                    self._readings[name] = reading
            except (Refused, MalformedReply, CannotEncode) as error:
                if status.has_status(error, status.NOT_ABOUT_THE_ROWS):
                    raise
                code = error.status if isinstance(error, Refused) else None
                is_sent = not isinstance(error, CannotEncode)
                self.tried[name] = _Outcome(
                    sanitize(str(error), 400), code or (200 if is_sent else 0), _progress(first)
                )
        return self._readings.get(name), hinted

    def _connect(self, guess: Draft) -> Client:
        return connect((self._draft | guess).as_target(), retries=Retries())

    def as_list(self, one: ReplyReading) -> ReplyReading:
        """Only a list shows the faults of batches, so it is chosen if it gets the same answers."""
        keys = {k: v for k, v in one.draft.endpoint.items() if not k.startswith("reply_")}
        for encoding in _LISTS.get(keys["encodings"][0], ()):
            with suppress(Refused, TargetError):
                listed, _ = self.attempt(Draft(endpoint=keys | {"encodings": [encoding]}))
                if listed and listed.takes_batches and _agree(one, listed):
                    return listed
        return one


def _describe(guess: Draft) -> str:
    path = guess.endpoint.get("request_path")
    (encoding,) = guess.endpoint["encodings"]
    name = f"{encoding} under {sanitize(path, 60)}" if path else f"bare {encoding}"
    content_type = guess.endpoint.get("headers", {}).get("content-type")
    return f"{name} as {sanitize(content_type, 60)}" if content_type else name


def _agree(one: ReplyReading, other: ReplyReading) -> bool:
    """Whether each field that follows the row has its like in the other, whatever its name."""
    if not one.varies:
        return not other.varies and one.is_right == other.is_right
    count = min(len(next(iter(reading.answers.values()))) for reading in (one, other))

    def by_field(reading: ReplyReading) -> list[list[list[Any]]]:
        columns = {name: cells(column[:count]) for name, column in reading.answers.items()}
        rows = [fields.leaves({n: c[row] for n, c in columns.items()}) for row in range(count)]
        return [[list(fields.flat_values(row.get(path))) for row in rows] for path in rows[0]]

    theirs = by_field(other)
    varying = (ours for ours in by_field(one) if fields.differ(ours, ours[:1] * count))
    return all(any(not fields.differ(ours, each) for each in theirs) for ours in varying)


def with_outputs(client: Client, draft: Draft, data: Dataset) -> Draft:
    """For a protocol that fixes the request: the keys that say what to judge in its replies."""
    codec = client.codec
    if not codec.has_free_replies or client.streams or client.target.outputs:
        return draft
    first = accepted(client.send(client.prepare(data.take([0]))))
    if len(fields.leaves(replies.as_lists(codec.free_reply(first), ["0"]))) < 2:
        return draft
    reading = read_replies(client, draft, data)
    return reading.draft if reading else draft


def read_replies(client: Client, draft: Draft, data: Dataset) -> ReplyReading | None:
    """Sends a few rows alone, again and together, and sorts the fields of their replies."""
    codec, rows = client.codec, data.stratified(_ROWS, 0)
    has_rows = not codec.takes_one_row
    rows, alone = _answered(client, rows)
    is_steady = len(rows) > 1 and len({response.body for response in alone}) == 1
    again = [] if is_steady else _sent_again(client, rows)
    together = one_batch(largest_group(data), _ROWS_TOGETHER)
    batch = client.send(client.prepare(together)) if has_rows else None

    def document(response: Response, count: int) -> Any:
        reply = codec.free_reply(response)
        replies.refuse_error_object(reply)
        return replies.as_lists(reply, [str(n) for n in range(count)]) if has_rows else reply

    calls = [(place, document(response, 1)) for place, response in [*enumerate(alone), *again]]
    whole = None
    with suppress(Refused, MalformedReply):  # The limit on a batch is found later.
        reply = document(accepted(batch), len(together)) if batch else None
        whole = BatchReply(sorting.unwrapped(reply, reply), len(together)) if batch else None
        calls = [(place, sorting.unwrapped(each, reply)) for place, each in calls]
    sent = {name: cells(column) for name, column in rows.rows.columns.items()}
    if rows.row_names is not None:  # An upload carries its file's name, which replies often echo.
        sent = {"filename": [str(n).rpartition("/")[2] for n in cells(rows.row_names)]} | sent
    requests = [
        {name: column[place] for name, column in sent.items()} for place in range(len(rows))
    ]
    sightings = [
        Sighting([requests[place]] if has_rows else requests[place], reply)
        for place, reply in calls
    ]
    table = sorting.sort_reply(sightings, whole, has_rows=has_rows)
    found = _Found(draft, rows, alone, table, [reply for _, reply in calls], has_rows)
    if not (keys := found.keys()):
        return None
    varies = len(rows) > 1 and any(field.varies for field in table.values())
    if len(table) > 1:
        keys |= Draft(about={"fields": sorting.as_lines(dict([*table.items()][:_MOST_FIELDS]))})
    return ReplyReading(draft | keys, found.answers, varies, found.is_right, whole is not None)


def _answered(client: Client, rows: Dataset) -> tuple[Dataset, list[Response]]:
    """The rows that get a reply. The trial that follows reports the others."""
    sent = [client.send(client.prepare(rows.take([n]))) for n in within_budget(range(len(rows)))]
    good = [place for place, response in enumerate(sent) if response.ok] or [0]
    return rows.take(good), [accepted(sent[place]) for place in good]


def _sent_again(client: Client, rows: Dataset) -> list[tuple[int, Response]]:
    sent = (
        (n, client.send(client.prepare(rows.take([n])))) for n in within_budget(range(len(rows)))
    )
    return [(place, response) for place, response in sent if response.ok]


class _Found:
    """Turns sorted fields into keys, and tries those on the replies that are at hand."""

    def __init__(
        self,
        draft: Draft,
        rows: Dataset,
        alone: list[Response],
        table: dict[str, Field],
        documents: list[Any],
        has_rows: bool,
    ) -> None:
        self._draft, self._rows, self._alone = draft, rows, alone
        self._table, self._documents, self._has_rows = table, documents, has_rows
        self.answers: Answers = {}
        self.is_right = False

    def keys(self) -> Draft | None:
        """None if the replies hold no answer for each row."""
        place = sorting.place_of(self._table, self._documents)
        if given := self._draft.target.get("outputs"):
            holders = (p.partition("[]")[0].split(".") for p in self._table)
            outer = (".".join(steps[:n]) for steps in holders for n in range(len(steps) + 1))
            for each in list(dict.fromkeys([place, *outer]))[:_MOST_FIELDS]:
                if answers := self._read(keys := self._placed(each), given):
                    self.answers = answers
                    self.is_right = is_near(self._rows.expected or answers, answers)
                    return keys
            return None
        if not any(field.is_judged for field in self._table.values()):
            return None
        if not place and all(
            path.partition("[]")[0] == "predictions"
            for path, f in self._table.items()
            if f.is_judged
        ):
            place = "predictions"
        keys = self._placed(place)
        names = sorting.outputs_at(place, self._table, self._documents, has_rows=self._has_rows)
        every = self._read(keys, [])
        is_whole = not names or (every.keys() == set(names) and "." not in names)
        self.answers = every if is_whole else self._read(keys, names)
        if not self.answers:
            return None
        listed = list(self.answers)
        keys |= self._for_expected(keys, place)
        if not is_whole or list(self.answers) != listed:
            keys |= Draft({"outputs": list(self.answers)})
        return keys

    def _placed(self, place: str) -> Draft:
        is_usual = place == replies.place_of_answers(self._documents[0], None)
        return Draft() if is_usual else Draft(endpoint={"reply_path": place})

    def _read(self, keys: Draft, outputs: Any) -> Answers:
        target = (self._draft | keys | Draft({"outputs": outputs})).as_target()
        with suppress(MalformedReply, TargetError), connect(target) as reader:
            return joined([reader.codec.read(response, 1).outputs for response in self._alone])
        return {}

    def _for_expected(self, keys: Draft, place: str) -> Draft:
        """Says which output each expected answer is, and adds it if it lies inside another."""
        expected, written = self._rows.expected or {}, self._draft.data.get("expected")
        judged = {path: field for path, field in self._table.items() if field.is_judged}
        parts, varying = dict(self.answers), []
        for path, field in [*judged.items()][:_MOST_FIELDS] if expected or self._label else ():
            name = sorting.below(place, path)
            name = name if name in parts or self._has_rows else self._of_first(place, path)
            parts |= self._read(keys, [name]) if name and name not in parts else {}
            varying += [name] if field.varies and name in parts else []
        meant = output_meant(expected, parts) if len(expected) == 1 else {}
        self.is_right = bool(meant) or (len(expected) > 1 and self._is_near(parts))
        if len(meant) != 1:  # Either the expected answer is named after its output, or it is wrong.
            namesake = find_name(next(iter(expected), ""), parts)
            meant = {n: parts[n] for n in ([namesake] if namesake else varying)}
        if len(expected) > 1 or len(meant) != 1:
            self.answers |= {n: parts[n] for e in expected if (n := find_name(e, parts))}
            return Draft()
        (name,) = meant
        if len(judged) == 1:
            self.answers = meant
            return Draft()
        self.answers |= meant
        is_named = (
            not expected or find_name(next(iter(expected)), meant) or isinstance(written, dict)
        )
        return Draft(
            {"accuracy": {"output": name}} if self._label else {},
            data={} if is_named or not written else {"expected": {name: written}},
        )

    @property
    def _label(self) -> bool:
        return self._rows.labels is not None

    def _of_first(self, place: str, path: str) -> str:
        """A list may only wrap a row's one answer, so the field is taken from its first entry."""
        return sorting.below(place, path.replace("[]", ".0").lstrip("."))

    def _is_near(self, parts: Answers) -> bool:
        with suppress(TargetError):
            return is_near(self._rows.expected or {}, parts)
        return False
