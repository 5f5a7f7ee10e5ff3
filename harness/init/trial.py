"""Sends a few rows, to learn what a target file must say for them to be answered."""

from dataclasses import dataclass, field, replace

from harness.clients import Client, connect
from harness.clients.advice import read_as_numbers, respelled, rounding_advice
from harness.clients.asking import find_batch_limit
from harness.codecs import outputs
from harness.codecs.outputs import Prediction
from harness.compare import compare
from harness.data import Dataset
from harness.errors import CallError, CannotEncode, HarnessError, MalformedReply, Refused
from harness.init.address import Keys
from harness.rows import Answers, find_name
from harness.target import make_target

_ROWS = 24
_COLUMNS_TO_TRY = 100
_REQUEST_BYTES = 3 * 2**20  # gRPC servers take 4 MiB unless told otherwise


@dataclass
class Trial:
    answers: Answers
    target_keys: Keys = field(default_factory=dict)
    endpoint_keys: Keys = field(default_factory=dict)
    columns: tuple[str, ...] = ()
    """The names that the model took, if they are not the file's."""
    text: tuple[str, ...] = ()
    """Expected columns that look like numbers, which the model gives as text."""
    is_wrong: bool = False
    advice: str = ""
    """The end of a sentence about wrong answers."""


def try_rows(table: Keys, endpoint: Keys, data: Dataset) -> Trial:
    """The first encoding that gets an answer. Otherwise raises what the first one met."""
    target = make_target(table | {"endpoints": [endpoint]})
    problems: list[Exception] = []
    with connect(target) as client:
        known = client.endpoint.traits.encodings
        for encoding in client.endpoint.encodings if client.has_usual_encoding else known:
            try:
                trial = _try_spellings(client, client.encodable(data, encoding).data, encoding)
            except (Refused, MalformedReply, CannotEncode) as error:
                problems.append(error)
                continue
            if not client.has_usual_encoding or any(isinstance(p, CallError) for p in problems):
                trial.endpoint_keys["encodings"] = [encoding]
            return trial
    raise next((p for p in problems if isinstance(p, CallError)), problems[0])


def _try_spellings(client: Client, data: Dataset, encoding: str) -> Trial:
    """The file's names, or else `trip_miles` for `Trip Miles` if the model does better on it."""
    try:
        trial = _try_encoding(client, data, encoding)
    except (Refused, MalformedReply):
        if plain := _try_respelled(client, data, encoding):
            return plain
        raise
    plain = _try_respelled(client, data, encoding) if trial.is_wrong else None
    return plain if plain and not plain.is_wrong else trial


def _try_respelled(client: Client, data: Dataset, encoding: str) -> Trial | None:
    if (plain := respelled(client, data, encoding)) is None:
        return None
    try:
        return replace(_try_encoding(client, plain, encoding), columns=tuple(plain.rows.names))
    except (Refused, MalformedReply):
        return None


def _try_encoding(client: Client, data: Dataset, encoding: str) -> Trial:
    keys: Keys = {}
    count = min(_ROWS, client.max_batch(data), len(data))
    fitting = max(1, _REQUEST_BYTES // (len(client.prepare(data.take([0]), encoding).body) or 1))
    if fitting < client.target.max_batch:
        keys["max_batch"], count = fitting, min(count, fitting)
    client.accepted(client.send(client.prepare(data.take([0]), encoding)))
    if most := find_batch_limit(client, data, encoding, min(fitting, client.max_batch(data))):
        keys["max_batch"], count = most, min(count, most)
    rows = data.take(slice(count))
    prediction = client.decode(client.send(client.prepare(rows, encoding)), count)
    wanted = dict(client.target.outputs)
    per_row = [name for name, array in prediction.outputs.items() if array.shape[:1] == (count,)]
    if not wanted and 0 < len(per_row) < len(prediction.outputs):
        keys["outputs"], wanted = per_row, {name: name for name in per_row}
    answers = client.select(prediction, wanted, count)
    answers_meant = answers
    if not client.target.outputs and rows.expected and (meant := _meant(rows.expected, answers)):
        keys["outputs"] = [meant]
        answers_meant = outputs.select(Prediction(dict(answers)), {meant: meant}, count)
    if not client.binds_by_name and _goes_by_position(client, rows, encoding):
        keys["named_columns"] = False
    if not rows.expected:
        return Trial(answers, keys)
    text = tuple(read_as_numbers(rows.expected, answers_meant))
    is_right = text or compare(rows.expected, answers_meant).same
    advice = rounding_advice(rows.expected, answers_meant, client.target.tolerance)
    return Trial(answers, keys, text=text, is_wrong=not is_right, advice=advice)


def _meant(expected: Answers, answers: Answers) -> str | None:
    """The output, or the column of one, that a lone expected column holds, if that is in doubt."""
    if len(expected) > 1 or (len(answers) > 1 and find_name(next(iter(expected)), answers)):
        return None
    columns = {
        f"{name}[{place}]": array[:, place]
        for name, array in answers.items()
        if array.ndim == 2 and array.shape[1] > 1
        for place in range(min(array.shape[1], _COLUMNS_TO_TRY))
    }
    for name, array in {**answers, **columns}.items():
        if compare(expected, {name: array}).same or read_as_numbers(expected, {name: array}):
            return None if list(answers) == [name] else name
    if len(answers) == 1:
        return None
    raise HarnessError(
        f"the model has the outputs {', '.join(answers)}, and none gave the expected answers; "
        "say which one is meant under `outputs`"
    )


def _goes_by_position(client: Client, rows: Dataset, encoding: str) -> bool:
    """Whether an answer that is otherwise steady changes when the columns change places."""
    if not client.sends_names(rows, encoding):
        return False

    def ask(sent: Dataset) -> Answers:
        return client.decode(client.send(client.prepare(sent, encoding)), len(sent)).outputs

    try:
        first = ask(rows)
        if compare(first, ask(rows)).differs.any():
            return False
        turned = replace(rows, rows=rows.rows.select(reversed(rows.rows.names)))
        return bool(compare(first, ask(turned)).differs.any())
    except Refused:
        return False
