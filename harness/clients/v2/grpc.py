"""V2 over gRPC, with typed or raw contents."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from harness import payloads, replies
from harness.clients.v2 import dialects
from harness.clients.v2.codec import SERVER_ROUTES, V2Codec
from harness.codecs.outputs import Prediction
from harness.data import Dataset
from harness.errors import (
    CannotEncode,
)
from harness.exchange import Request, Response
from harness.payloads import Tags
from harness.protos import inference


class V2GrpcCodec(V2Codec):
    def rpc(self, method: str, message: Any) -> Request:
        """A call of one of the six methods, such as `ModelInfer`."""
        reply_class = getattr(inference, f"{method}Response")
        return self.call(f"inference.GRPCInferenceService/{method}", message, reply_class)

    def _encode(self, data: Dataset, encoding: str, tags: Tags, request_id: str | None) -> Request:
        if encoding not in ("typed", "raw"):
            raise CannotEncode.because(
                f"v2-grpc has no encoding {encoding!r}",
                code="no-such-encoding",
                advice="use typed or raw",
            )
        message = payloads.v2_proto(
            self.tensors(data, encoding),
            self.target.model,
            raw=encoding == "raw",
            version=self.target.version,
            outputs=self.wanted_outputs(),
            request_id=request_id,
            tags=tags,
        )
        return self._streamed(message) if self.streams else self.rpc("ModelInfer", message)

    def _streamed(self, message: Any) -> Request:
        method = "inference.GRPCInferenceService/ModelStreamInfer"
        if self.dialect == "mlserver":
            return replace(self.call(method, message, inference.BareEvents), streams=True)
        payloads.set_parameters(message.parameters, dialects.ASKS_FOR_FINAL)
        request = self.call(method, message, inference.WrappedEvents)
        return replace(request, headers=dialects.ASKS_FOR_STATUS, streams=True)

    def events(self, pieces: Iterable[bytes]) -> Iterator[Prediction]:
        if self.dialect == "mlserver":
            return dialects.bare_events(pieces, self.target.model)
        return dialects.wrapped_events(pieces)

    def stream_body(self, pieces: Sequence[bytes]) -> bytes:
        return bytes(inference.Events(event=pieces).SerializeToString())

    def _decode(self, response: Response, row_count: int) -> Prediction:
        if self.streams:
            messages = replies.parse_proto(inference.Events, response.body).event
            return self._as_one(self.events(messages))
        return replies.v2_proto(replies.parse_proto(inference.ModelInferResponse, response.body))

    def request(self, method: str, model: str | None = None, version: str | None = None) -> Request:
        if model is None:
            model, version = self.target.model, version or self.target.version
        fields = {} if method in SERVER_ROUTES else {"name": model, "version": version}
        return self.rpc(method, getattr(inference, f"{method}Request")(**fields))

    def says_yes(self, response: Response, method: str) -> bool:
        key = "live" if method == "ServerLive" else "ready"
        return response.ok and bool(getattr(self._message(response, method), key))

    def document(self, response: Response, method: str) -> dict[str, Any]:
        message = self._message(response, method)
        if method == "ServerMetadata":
            listed = list(message.extensions)
            return {"name": message.name, "version": message.version, "extensions": listed}
        tensors = {
            side: [
                {"name": tensor.name, "datatype": tensor.datatype, "shape": list(tensor.shape)}
                for tensor in getattr(message, side)
            ]
            for side in ("inputs", "outputs")
        }
        versions = list(message.versions)
        return {"name": message.name, "platform": message.platform, "versions": versions} | tensors

    def _message(self, response: Response, method: str) -> Any:
        return self.parse(response, getattr(inference, f"{method}Response"))
