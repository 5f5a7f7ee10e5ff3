"""The clients of Seldon Core's v1 protocol."""

from harness.clients.base import Client
from harness.clients.seldon.codec import SeldonCodec
from harness.clients.seldon.executor import NO_SUCH_MODEL, GuardedClient
from harness.exchange import Request
from harness.protos import seldon


class SeldonClient(Client):
    takes_feedback = True
    codec: SeldonCodec


class SeldonGrpcClient(SeldonClient, GuardedClient):
    def _executor_probes(self) -> list[Request]:
        asked = seldon.SeldonModelMetadataRequest(name=NO_SUCH_MODEL)
        # The executor serves only the first of these services.
        methods = ("seldon.protos.Seldon/ModelMetadata", "seldon.protos.Model/Metadata")
        return [self.codec.call(method, asked, seldon.SeldonModelMetadata) for method in methods]
