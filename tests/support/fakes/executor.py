"""Seldon Core's executor in front of a fake, by its source at v1.17.1. Pass `wrap` as `wrap=`."""

import re
from dataclasses import replace

from harness.protos import inference
from tests.support.fakes.serving import Reply

_V2, _SELDON = "/inference.GRPCInferenceService", "/seldon.protos.Seldon"
_PANICS = {
    *(f"{_V2}/{name}" for name in ("ServerLive", "ServerReady", "ServerMetadata")),
    *(f"{_V2}/{name}" for name in ("RepositoryIndex", "ModelConfig", "ModelStatistics")),
    f"{_SELDON}/GraphMetadata",
}
_BY_NODE = {f"{_V2}/ModelReady", f"{_V2}/ModelMetadata", f"{_SELDON}/ModelMetadata"}
_FORWARDED = re.compile(
    rf"{_V2}/ModelInfer|{_SELDON}/(Predict|SendFeedback)"
    r"|/api/v1\.0/(predictions|feedback|metadata)|/v2/models/[^/]+(/infer|/ready)?"
)


class Executor:
    """`marks=False` is a proxy that drops `seldon-puid`. `blocked` paths get a gateway's error."""

    def __init__(self, *, marks=True, blocked=()):
        self.marks, self.blocked = marks, blocked
        self.is_ready, self.crashed_by = True, None

    def wrap(self, answer):
        speaks = _V2 if type(answer.__self__).__name__ == "V2" else _SELDON
        if answer.__name__ == "grpc":
            return lambda call: self._grpc(answer, call, speaks)
        return lambda call: self._rest(answer, call, speaks)

    def _grpc(self, answer, call, speaks):
        if self.crashed_by or call.path.endswith(self.blocked):
            return Reply("UNAVAILABLE", b"no healthy upstream")
        if not call.path.startswith(speaks):
            return Reply("UNIMPLEMENTED")
        if call.path in _PANICS:
            self.crashed_by = call.path
            return Reply("UNAVAILABLE", b"upstream reset")
        if call.path in _BY_NODE:
            # All three requests start with a name.
            name = inference.ModelReadyRequest.FromString(call.body).name
            if name != "risk":
                reply = Reply("UNKNOWN", f"Failed to find model {name}".encode())
            else:
                reply = answer(call) if self.is_ready else Reply("UNAVAILABLE")
            return self._marked(reply) if speaks == _V2 else reply
        if _FORWARDED.fullmatch(call.path):
            return self._marked(answer(call))
        return Reply("UNIMPLEMENTED")

    def _rest(self, answer, call, speaks):
        health = "/v2/health/ready" if speaks == _V2 else "/api/v1.0/health/status"
        if call.path in ("/ready", health):
            return self._marked(Reply(200 if self.is_ready else 503))
        if _FORWARDED.fullmatch(call.path):
            return self._marked(answer(call))
        return Reply(404, b"404 page not found")

    def _marked(self, reply):
        return replace(reply, headers=reply.headers | {"seldon-puid": "1"}) if self.marks else reply
