"""A V2 server that streams in either dialect. It shares no codec with the harness.

Its models are `risk` (one event, the plain answer), `words` (an event for each word of a text, and
no plain call) and `ticker` (the probe). The flags plant faults.
"""

import csv
import itertools
import json
import random
import re
import threading
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import tomli_w

from harness.protos import inference
from tests.support.fakes import Fake, v2_wire
from tests.support.fakes.model import BadInput, Model, sample_rows
from tests.support.fakes.serving import Abort, Hangup, Reply, grpc_server, http_server
from tests.support.fakes.v2 import V2, NotFound
from tests.support.fakes.v2_echo import Crash
from tests.support.fakes.v2_wire import Message, Tensor

DIALECTS = ("mlserver", "triton")
TEXTS = ["a cab to the pier", "no tip", "", "fare", "one two three four five six", "über den Fluß"]
_ROUTE = re.compile(r"/v2/models/([^/]+)(?:/versions/[^/]+)?/(infer_stream|generate_stream)")
_SSE = {"content-type": "text/event-stream; charset=utf-8"}
_SIGNATURES = {
    "words": ({"text": "BYTES"}, {"word": "BYTES"}),
    "ticker": (
        dict.fromkeys(("start", "count", "pause_ms", "fail_after"), "INT32"),
        {"tick": "INT32"},
    ),
}
_STATUSES = {NotFound: (404, "NOT_FOUND"), BadInput: (400, "INVALID_ARGUMENT")}
_STATUSES[Crash] = (500, "INTERNAL")
_FAILURES = tuple(_STATUSES)


class Streams(V2):
    def __init__(self, model, dialect):
        super().__init__(model)
        self.dialect, self.running = dialect, Counter()
        self._lock, self._latest, self._left_over = threading.Lock(), None, []

    def _find(self, model, version):
        if model not in _SIGNATURES:
            super()._find(model, version)

    def _metadata(self, model, version):
        if model not in _SIGNATURES:
            return super()._metadata(model, version)
        inputs, outputs = (
            [{"name": name, "datatype": datatype, "shape": [-1]} for name, datatype in side.items()]
            for side in _SIGNATURES[model]
        )
        outputs = [] if self.has("no_output_metadata") else outputs
        return {"name": model, "platform": "fake", "inputs": inputs, "outputs": outputs}

    def _infer(self, request):
        if request.model == "words" and self.has("whole_text"):
            texts = [text.upper() for text in request.tensors[0].values]
            return Message([Tensor("word", "BYTES", [len(texts)], texts)], request.model)
        if request.model in _SIGNATURES:
            raise Crash("this model only streams")
        return super()._infer(request)

    def rest(self, call):
        match = _ROUTE.fullmatch(call.path)
        if not match or (match[2] == "generate_stream") != (self.dialect == "triton"):
            return super().rest(call)
        try:
            request = self._read_rest(call, match[1])
            events = self._events(request, call)
            first = list(itertools.islice(events, 1))
        except _FAILURES as error:
            if self.has("swallows_errors"):
                return Reply(200, iter(()), _SSE)
            return Reply(self._status(error)[0], _sse({"error": str(error)}), _SSE)
        headers = {"content-type": "application/json"} if self.has("not_sse") else _SSE
        chunks = self._chunks(itertools.chain(first, events), request)
        return Reply(200, self._held(chunks, "sse"), headers)

    def _status(self, error):
        return _STATUSES[Crash if self.has("blames_itself") else type(error)]

    def _read_rest(self, call, model):
        if self.dialect == "mlserver":
            request = self._read(v2_wire.read_rest, call)
            request.model = model
            return request
        document, declared = json.loads(call.body), self._metadata(model, None)["inputs"]
        tensors = []
        for spec in (spec for spec in declared if spec["name"] in document):
            value = document[spec["name"]]
            values = value if isinstance(value, list) else [value]
            values = [each.encode() if isinstance(each, str) else each for each in values]
            tensors.append(Tensor(spec["name"], spec["datatype"], [len(values)], values))
        parameters = document.get("parameters", {})
        return Message(tensors, model, id=document.get("id"), parameters=parameters)

    def _chunks(self, events, request):
        try:
            for event in events:
                if self.dialect == "mlserver":
                    yield _sse(json.loads(v2_wire.write_rest(event, request, self.has).body))
                    continue
                flat = {"model_name": event.model, **event.parameters}
                for tensor in event.tensors:
                    values = [v.decode() if isinstance(v, bytes) else v for v in tensor.values]
                    flat[tensor.name] = values[0] if len(values) == 1 else values
                yield _sse(flat | ({"id": event.id} if event.id else {}))
        except _FAILURES as error:
            if self.has("cuts_on_error"):
                raise Hangup from None
            if not self.has("swallows_errors"):
                yield _sse({"error": str(error)})
        if self.has("ends_within_event"):
            yield b'data: {"model_name"'

    def grpc(self, call):
        if not call.path.endswith("/ModelStreamInfer"):
            return super().grpc(call)
        return Reply("OK", self._held(self._messages(call), "grpc"))

    def _messages(self, call):
        bodies = itertools.islice(call.body, 1 if self.has("drops_requests") else None)
        requests = [self._read(v2_wire.read_grpc, body) for body in bodies]
        streams = [self._replies(request, call) for request in requests]
        if self.has("reverses_requests"):
            streams.reverse()
        if self.dialect == "triton":  # Its requests are independent, so their replies interleave.
            streams = itertools.zip_longest(*streams)
        yield from filter(None, itertools.chain.from_iterable(streams))

    def _replies(self, request, call):
        count = 0
        try:
            for count, event in enumerate(self._events(request, call), 1):  # noqa: B007
                body = v2_wire.write_grpc(event, request, self.has).body
                yield body if self.dialect == "mlserver" else _wrapped(body, final=False)
            if self.has("fails_when_empty") and not count:
                raise Crash("there is no last reply")
        except _FAILURES as error:
            if not self.has("swallows_errors"):
                if self.dialect == "mlserver" or "triton_grpc_error" in call.headers:
                    raise Abort(self._status(error)[1], str(error)) from None
                failure = inference.ModelStreamInferResponse(error_message=str(error))
                yield failure.SerializeToString()
                return
        if self.dialect == "triton" and not self.has("no_final"):
            last = inference.ModelInferResponse(model_name=request.model, id=self._id(request))
            yield _wrapped(last.SerializeToString(), final=True)

    def _id(self, request):
        return None if self.has("no_ids") else request.id

    def _held(self, pieces, transport):
        if self.has(f"buffers_{transport}"):
            pieces = list(pieces)
        yield from pieces

    def _events(self, request, call):
        self._find(request.model, None)
        if request.model == "risk":
            request.parameters.pop("triton_enable_empty_final_response", None)
            reply = self._infer(request)
            if self.has("streams_twice"):
                yield reply
            if self.has("streams_other_answers"):
                reply.tensors[0].values = [1 - score for score in reply.tensors[0].values]
            yield reply
            return
        inputs = {tensor.name: tensor.values[0] for tensor in request.tensors}
        if inputs.keys() != _SIGNATURES[request.model][0].keys():
            raise BadInput("an input is missing")
        ((name, datatype),) = _SIGNATURES[request.model][1].items()
        make = self._words if request.model == "words" else self._ticks
        values = iter(()) if self.has("no_events") else make(call, **inputs)
        for value in self._spoiled(values):
            value = value * 0 if self.has("constant") else value
            tensor = Tensor(name, datatype, [1], [value])
            yield Message([tensor], request.model, id=self._id(request))

    def _words(self, call, text):
        words = text.upper().split()
        if self.has("samples"):  # Random words, and with `varies` a random number of them.
            count = random.randint(4, 6) if self.has("varies") else 4
            words = [b"%d" % random.randrange(10**6) for _ in range(count)]
        if self.has("cuts_anywhere"):
            cut = random.randint(0, len(text))
            words = [text.upper()[:cut], text.upper()[cut:], b""]
        with self._lock:
            words, self._left_over = self._left_over + words, []
        for place, word in enumerate(words):
            time.sleep(0.03 if self.has("paced") else 0)
            if call.is_cancelled():
                self._left_over = words[place:] if self.has("keeps_cancelled_words") else []
                return
            yield word

    def _ticks(self, call, start, count, pause_ms, fail_after):
        if count < 0:
            yield self.running[start]
            return
        self.running[start] += 1
        try:
            for made in range(count):
                if made == fail_after:
                    raise Crash("failed on request")
                time.sleep(pause_ms / 1000 if made else 0)
                if call.is_cancelled():
                    return
                yield start + made
        finally:
            is_stuck = self.has("ignores_cancel") and call.is_cancelled()
            self.running[start] -= 0 if is_stuck else 1

    def _spoiled(self, values):
        if self.has("endless") or self.has("drips"):
            values = itertools.cycle(values)
        if self.has("drops_an_event"):
            values = (value for place, value in enumerate(values) if place != 2)
        for value in values:
            if self.has("shared_buffer"):
                self._latest = value
                time.sleep(0.005)
                value = self._latest if type(self._latest) is type(value) else value
            time.sleep(0.05 if self.has("drips") else 0)
            yield value


def _sse(document):
    return b"data: %s\n\n" % json.dumps(document).encode()


def _wrapped(body, *, final):
    message = inference.ModelStreamInferResponse()
    message.infer_response.ParseFromString(body)
    message.infer_response.parameters["triton_final_response"].bool_param = final
    return message.SerializeToString()


@contextmanager
def stream_server(folder, dialect, *flags, model="words", name="fake", texts=TEXTS, **keys):
    """Serves the models over REST and gRPC, and writes a target file for `model` in `folder`.

    `keys` replace the file's top-level keys, and None removes one.
    """
    server = Streams(Model(flags), dialect)
    most = 1 if "one_stream_a_connection" in flags else None
    with http_server(server.rest) as rest, grpc_server(server.grpc, most_streams=most) as grpc:
        urls = {"v2-rest": rest, "v2-grpc": grpc}
        data = {"name": "rows", "file": _write_rows(Path(folder, name), model, texts)}
        table = {
            "name": name,
            "model": model,
            "endpoints": [{"protocol": protocol, "url": url} for protocol, url in urls.items()],
            "data": [data | {"expected": "expected"}],
            "stream": {"dialect": dialect, "only": model == "words"},
            "probes": [{"kind": "v2-stream", "model": "ticker"}],
        }
        file = Path(folder, f"{name}.toml")
        table = {key: value for key, value in (table | keys).items() if value is not None}
        file.write_text(tomli_w.dumps(table), encoding="utf-8")
        yield Fake(file, server.model, urls)


def _write_rows(stem, model, texts):
    if model == "words":
        rows = [{"text": t, "expected": t.encode().upper().decode().split()} for t in texts]
        lines = "".join(json.dumps(row) + "\n" for row in rows)
        stem.with_suffix(".jsonl").write_text(lines, encoding="utf-8")
        return f"{stem.name}.jsonl"
    with stem.with_suffix(".csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["size", "age", "city", "expected"], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(sample_rows(8))
    return f"{stem.name}.csv"
