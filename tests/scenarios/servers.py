"""Serves a scenario's function on loopback.

The function takes an `Asked`, and may sleep. It returns a list with an answer for each row, a dict
that is the whole JSON reply, or a `Reply` such as `refusal` makes.
"""

import itertools
import json
import socket
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.fakes.serving import Hangup, Reply, http_server, json_reply

MODEL = "m"
# A client would not guess INT32, so it has to read the metadata.
_DATATYPES = {bool: "BOOL", int: "INT32", float: "FP64", str: "BYTES"}


@dataclass(frozen=True)
class Asked:
    rows: list
    headers: dict
    number: int
    """Counts calls from 1. Predictions and metadata are counted apart."""
    connection: int
    """Counts connections from 1."""
    seconds: float
    """The time since the server's first call."""


def refusal(status, detail="refused", retry_after=None):
    headers = {} if retry_after is None else {"retry-after": retry_after}
    return json_reply({"error": detail}, status, **headers)


def each(answer):
    """A server that answers row by row. A refusal of one row is that of its whole request."""

    def server(asked):
        answers = [answer(row) for row in asked.rows]
        return next((one for one in answers if isinstance(one, Reply)), answers)

    return server


def dead(asked):
    return refusal(500, "the model has crashed")


class _Service:
    """Turns each HTTP call into an `Asked`, and the function's result into a reply."""

    def __init__(self, server, scenario):
        self._server, self._scenario = server, scenario
        self._counts = defaultdict(lambda: itertools.count(1))
        self._lock = threading.Lock()
        self._connection = threading.local()  # Each connection has a thread of its own.
        self._began = None
        self.mistakes = []

    def __call__(self, call):
        try:
            return self._v2(call) if self._scenario.protocol == "v2-rest" else self._json(call)
        except Hangup:
            raise
        except Exception as mistake:
            self.mistakes.append(mistake)
            raise Hangup from mistake

    def _asked(self, kind, call, rows=()):
        with self._lock:
            self._began = self._began or time.monotonic()
            if not hasattr(self._connection, "number"):
                self._connection.number = next(self._counts["connection"])
            number, seconds = next(self._counts[kind]), time.monotonic() - self._began
        return Asked(list(rows), call.headers, number, self._connection.number, seconds)

    def _predict(self, call, rows, document):
        result = self._server(self._asked("prediction", call, rows))
        result = document(result) if isinstance(result, list) else result
        return result if isinstance(result, Reply) else json_reply(result)

    def _json(self, call):
        if call.method != "POST":
            return refusal(405)
        body = json.loads(call.body)
        rows = body if isinstance(body, list) else [body]
        return self._predict(call, rows, lambda answers: {"predictions": answers})

    def _v2(self, call):
        if call.path == f"/v2/models/{MODEL}/infer":
            tensors = json.loads(call.body)["inputs"]
            if _datatypes(tensors) != _datatypes(_v2_metadata(self._scenario)["inputs"]):
                return refusal(400, "the inputs are not those in the model's metadata")
            columns = {tensor["name"]: tensor["data"] for tensor in tensors}
            rows = [dict(zip(columns, r, strict=True)) for r in zip(*columns.values(), strict=True)]
            return self._predict(call, rows, _v2_reply)
        if call.path == f"/v2/models/{MODEL}":
            instead = self._scenario.metadata(self._asked("metadata", call))
            return instead or json_reply(_v2_metadata(self._scenario))
        if call.path == "/v2":
            return json_reply({"name": "scenario", "version": "1", "extensions": []})
        return Reply(200 if call.path.endswith(("/live", "/ready")) else 404)


def _tensor(name, value, rows):
    return {"name": name, "datatype": _DATATYPES[type(value)], "shape": [rows]}


def _datatypes(tensors):
    return {tensor["name"]: tensor["datatype"] for tensor in tensors}


def _v2_reply(answers):
    output = _tensor("answer", answers[0], len(answers)) | {"data": answers}
    return {"model_name": MODEL, "outputs": [output]}


def _v2_metadata(scenario):
    row = scenario.rows[0]
    inputs = [_tensor(name, value, -1) for name, value in row.items()]
    outputs = [_tensor("answer", scenario.model(row), -1)]
    return {"name": MODEL, "platform": "scenario", "inputs": inputs, "outputs": outputs}


@contextmanager
def listening(server, scenario):
    """Yields the url. A mistake in the function is raised, or it would pass for a dead server."""
    service = _Service(server, scenario)
    with http_server(service) as url:
        yield url
    if service.mistakes:
        raise service.mistakes[0]


@contextmanager
def closed_port():
    """Yields a url at which nothing listens, and whose port nobody else can take."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
