"""A server that answers as the fake model does, until it starts to misbehave."""

import threading
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from harness.target import load_target
from tests.integration.hostile import faults
from tests.integration.hostile.listeners import Http1, Http2, Listener
from tests.support.fakes import fake_server


@dataclass
class Hostile:
    listener: Listener = None
    file: Path = None
    url: str = ""
    predictions: int = 0
    spoiled: list = field(default_factory=list)
    """The calls that met the fault."""

    @property
    def target(self):
        return load_target(self.file)


def faults_of(protocol):
    if protocol == "json":  # It is sent one record, to which any object is a legal answer.
        return {name: fault for name, fault in faults.REST.items() if not name.endswith("_shape")}
    return faults.GRPC if protocol.endswith("grpc") else faults.REST


def _is_prediction(call):
    return call.method == "POST" and not call.path.endswith(("Metadata", "Ready", "Live"))


@contextmanager
def hostile(folder, protocol, fault=None, *, after=None, tls=None, secure=False, **keys):
    """Meets every call with the fault, or only those from prediction number `after` + 1 on.

    `fault` is a name in `faults`, or such a function. `tls` is the server's context, and `secure`
    is whether the target file expects one. `keys` go to the target file.
    """
    server, answers, lock = Hostile(), [], threading.Lock()
    misbehave = faults_of(protocol)[fault] if isinstance(fault, str) else fault

    def handle(peer, call):
        with lock:
            server.predictions += _is_prediction(call)
            is_spoiled = misbehave and (after is None or server.predictions > after)
        if is_spoiled:
            server.spoiled.append(call)
            misbehave(peer, protocol.partition("-")[0])
        else:
            peer.answer(answers[0](call))

    def keep(answer):
        answers.append(answer)
        return answer

    is_grpc = protocol.endswith("grpc")
    with ExitStack() as stack:
        listener = stack.enter_context(closing(Listener(Http2 if is_grpc else Http1, handle, tls)))
        scheme = ("grpc" if is_grpc else "http") + "s" * secure
        server.listener, server.url = listener, f"{scheme}://127.0.0.1:{listener.port}"
        keys = {"name": protocol, "probes": None, "metrics": None} | keys
        keys["endpoints"] = [{"protocol": protocol, "url": server.url}]
        if protocol == "json":
            keys["endpoints"][0] |= {"encodings": ["record"], "request_path": "features"}
        fake = stack.enter_context(fake_server(folder, protocols=[protocol], wrap=keep, **keys))
        server.file = fake.file
        yield server
