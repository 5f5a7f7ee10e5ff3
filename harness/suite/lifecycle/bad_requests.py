"""Bad requests that look sound enough for a server to batch them with good ones."""

from dataclasses import replace

import orjson

from harness.clients import Request
from harness.rows import Rows
from harness.suite.check import Unsupported
from harness.suite.kit.attempts import Questions
from harness.target import Endpoint, Target


def kinds(target: Target, endpoint: Endpoint) -> list[str]:
    """Cases."""
    return ["absent-column", "false-shape" if endpoint.family == "v2" else "wrong-type"]


def bad_pair(questions: Questions, kind: str) -> tuple[Request, Request]:
    """One request to send just before the good ones, and one just after."""
    client, sound = questions.client, questions.make(0, 2)
    if kind == "false-shape":
        # In one batch, a row too many and a row too few add up to the right number.
        return _claiming_rows(sound.request, -1), _claiming_rows(sound.request, +1)
    if client.endpoint.family == "v2":
        return (bad := _without_first_input(sound.request)), bad
    columns = dict(sound.data.rows.columns)
    numeric = next((name for name, column in columns.items() if column.dtype != object), None)
    if kind == "wrong-type" and numeric:
        rows = Rows(columns | {numeric: ["no number"] * len(sound.data)})
    elif kind == "absent-column" and len(columns) > 1:
        rows = sound.data.rows.select(list(columns)[1:])
    else:
        raise Unsupported("the rows have no column that could be spoiled in this way")
    return (bad := client.prepare(rows)), bad


def _claiming_rows(request: Request, more: int) -> Request:
    if request.message_classes is None:
        document = orjson.loads(request.body)
        for tensor in document["inputs"]:
            tensor["shape"][0] += more
        return replace(request, body=orjson.dumps(document))
    message = request.message_classes[0].FromString(request.body)
    for tensor in message.inputs:
        tensor.shape[0] += more
    return replace(request, body=message.SerializeToString())


def _without_first_input(request: Request) -> Request:
    if request.message_classes is None:
        document = orjson.loads(request.body)
        del document["inputs"][0]
        return replace(request, body=orjson.dumps(document))
    message = request.message_classes[0].FromString(request.body)
    del message.inputs[0], message.raw_input_contents[:1]
    return replace(request, body=message.SerializeToString())
