"""Keeps back the gRPC calls that crash Seldon Core's executor, the proxy in front of a deployment.

Nothing there recovers from a panic, so one such call ends the process and everyone's requests.
The paths below are in SeldonIO/seldon-core at v1.17.1.
"""

from abc import abstractmethod

from harness._util.text import sanitize
from harness.clients.base import Client
from harness.clients.seldon.codec import lacks_node
from harness.clients.status import NOT_FOUND
from harness.errors import Refused, Withheld
from harness.exchange import Request, Response
from harness.reasons import Reason

NO_SUCH_MODEL = "harness-no-such-name"

# executor/api/grpc/kfserving/server.go: every other method of the service panics.
_V2_SERVICE = "inference.GRPCInferenceService"
_V2_IMPLEMENTED = ("ModelInfer", "ModelReady", "ModelMetadata")
# executor/predictor/predictor_process.go: it reads the endpoint of each node, and a built-in
# router has none.
_GRAPH_METADATA = ["seldon.protos.Seldon", "GraphMetadata"]
# The executor refuses an unknown name with UNKNOWN, and a gateway lacks a route with UNIMPLEMENTED.
_FROM_A_MODEL_SERVER = {*NOT_FOUND, "INVALID_ARGUMENT"}


class GuardedClient(Client):
    """A gRPC client of a protocol that the executor speaks."""

    has_met_executor = False
    _has_ruled_out_executor = False

    @abstractmethod
    def _executor_probes(self) -> list[Request]:
        """Harmless calls that tell the executor from a model server, to be tried in order."""

    def _note_reply(self, request: Request, response: Response) -> None:
        # Any reply may show an executor. One is enough, since replicas may differ.
        if "seldon-puid" in response.headers or lacks_node(response):
            self.has_met_executor = True

    def require_harmless(self, request: Request, timeout: float | None = None) -> None:
        """Raise Withheld for a call that crashes the executor, unless there is none."""
        *_, service, method = ["", *request.path.split("/")]
        is_fatal = service == _V2_SERVICE and method not in _V2_IMPLEMENTED
        if not (is_fatal or [service, method] == _GRAPH_METADATA):
            return
        refusal = (
            None if self.has_met_executor or self._has_ruled_out_executor else self._probe(timeout)
        )
        why = f"needs --disruptive, since {method} can crash Seldon Core's executor"
        if self.has_met_executor:
            raise Withheld(Reason("withheld", f"{why}, which answers here"))
        if refusal:
            why += ", and harmless calls could not rule one out"
            raise Withheld(refusal.reason.within(why, code="withheld"), refusal)

    def _probe(self, timeout: float | None) -> Refused | None:
        """The last refusal, if no reply settles it. A gateway's own error says nothing."""
        refusal = None
        for probe in self._executor_probes():
            response = self._side_call(probe, timeout)
            if self.has_met_executor or response.ok or response.status in _FROM_A_MODEL_SERVER:
                self._has_ruled_out_executor = not self.has_met_executor
                return None
            refusal = Refused(response.status, sanitize(response.body, 300))
            refusal.exchange = response.exchange
        return refusal
