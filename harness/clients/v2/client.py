"""The V2 clients, which build their codec from the server's metadata."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from harness._util.text import sanitize
from harness.clients import status
from harness.clients.base import Client
from harness.clients.retries import Retries
from harness.clients.seldon.executor import NO_SUCH_MODEL, GuardedClient
from harness.clients.v2.codec import Signature, V2Codec
from harness.clients.v2.grpc import V2GrpcCodec
from harness.clients.v2.rest import V2RestCodec
from harness.codecs import binary_data
from harness.codecs.outputs import Prediction
from harness.errors import CallError, ConnectionLost, MalformedReply, Refused, TargetError
from harness.exchange import Request, Response
from harness.reasons import Reason

_WANTS_VERSION = re.compile(
    rb"(?i)version\W+(is |was )?(required|missing|needed|must be|not (given|specified))"
    rb"|\b(name|give|specify|provide|missing|needs?|requires?) (a |the )?(model.)?version"
)


class V2Client(Client):
    """What REST and gRPC share."""

    readiness_calls = ("model", "server")
    batchable_faults = ("absent-column", "false-shape")
    bare_codec: V2Codec
    _codec: V2Codec | None = None
    _is_in_doubt = False
    """Whether the codec had to do without metadata, and no prediction has proved it right yet."""

    @property
    def codec(self) -> V2Codec:
        if (codec := self._codec) is None:
            self._is_in_doubt = False
            codec = self._codec = self._informed_codec()
        return codec

    def keep_codec(self) -> None:
        self._codec, self._is_in_doubt = self._codec or self.bare_codec, False

    def ask(self, method: str, model: str | None = None, version: str | None = None) -> Response:
        """The reply to any call but `ModelInfer`, whatever its status."""
        return self._ask(self.send, self.bare_codec.request(method, model, version))

    def _ask(self, send: Callable[[Request], Response], request: Request) -> Response:
        return send(request)

    def _informed_codec(self) -> V2Codec:
        """Raises while the server is busy or away, since a guessed layout would be refused."""
        try:
            response = self._metadata("ModelMetadata", is_valid=True)
            signature = Signature.declared_in(self.bare_codec.document(response, "ModelMetadata"))
        except ConnectionLost:
            raise
        except (Refused, MalformedReply) as error:
            knows_inputs = self.target.data and all(data.inputs for data in self.target.data)
            if status.has_status(error, status.TRANSIENT) and not knows_inputs:
                raise
            self._is_in_doubt, signature = True, Signature()
        return replace(self.bare_codec, signature=signature)

    def _metadata(self, method: str, *, is_valid: bool) -> Response:
        """It is retried for every caller, since all later requests rest on this one reply."""
        ask = partial(self._ask, self._side_call, self.bare_codec.request(method))
        return (self.retries or self._own_retries).run(ask, is_valid=is_valid)

    @cached_property
    def _own_retries(self) -> Retries:
        return Retries()

    def _note_reply(self, request: Request, response: Response) -> None:
        super()._note_reply(request, response)
        if request.row_count and self._is_in_doubt:
            # The refusal may be for the lack of metadata, which the server may have by now.
            self._codec, self._is_in_doubt = self._codec if response.ok else None, False

    def _note_event(self, event: Prediction) -> None:
        if (codec := self._codec) and not event.outputs.keys() <= codec.streamed.keys():
            dtypes = {name: values.dtype for name, values in event.outputs.items()}
            self._codec = replace(codec, streamed={**codec.streamed, **dtypes})


class V2RestClient(V2Client):
    bare_codec: V2RestCodec

    def _ask(self, send: Callable[[Request], Response], request: Request) -> Response:
        response = send(request)
        if request == self.get("/v2") and not response.ok:
            # The specification's prose has /v2, and its OpenAPI file has /v2/.
            other = send(self.get("/v2/"))
            is_busy = status.has_status(response, status.TRANSIENT)
            return response if is_busy and not other.ok else other
        return response

    def _informed_codec(self) -> V2Codec:
        codec, listed = super()._informed_codec(), None
        with suppress(CallError):  # Many gateways pass only the model's routes.
            response = self._metadata("ServerMetadata", is_valid=False)
            listed = codec.document(response, "ServerMetadata").get("extensions")
        is_listed = isinstance(listed, list) and binary_data.EXTENSION in listed
        return replace(codec, lists_binary=is_listed)

    def _note_reply(self, request: Request, response: Response) -> None:
        """REST may refuse a prediction that names no version, so that is the target's fault."""
        super()._note_reply(request, response)
        if (
            response.status in (400, 422)
            and not self.target.version
            and request.path == self.get(f"{self.bare_codec.model_route()}/infer").path
            and _WANTS_VERSION.search(response.body)
        ):
            why, advice = "the server wants a model version", "add `version` to the target file"
            quote = sanitize(response.body, 120)
            raise TargetError(Reason("needs-version", why, quote, advice=advice))


class V2GrpcClient(V2Client, GuardedClient):
    bare_codec: V2GrpcCodec

    def _executor_probes(self) -> list[Request]:
        request = self.bare_codec.request
        return [request("ModelReady", NO_SUCH_MODEL), request("ModelMetadata")]
