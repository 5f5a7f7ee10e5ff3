"""V2 over REST, as JSON or with binary tensor data."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any
from urllib.parse import quote, unquote

from harness import payloads, replies
from harness._util.text import sanitize
from harness.clients.discovery import (
    Draft,
    Inquiry,
    Match,
    Route,
)
from harness.clients.status import accepted
from harness.clients.transport.exchange import Request, Response
from harness.clients.v2 import dialects, discovery
from harness.clients.v2.base import SERVER_ROUTES, V2Client
from harness.codecs import binary_data, sse, strict_json
from harness.codecs.outputs import Prediction
from harness.codecs.tensors import Tensor
from harness.errors import (
    CannotEncode,
    ConnectionLost,
    MalformedReply,
    Refused,
    TargetError,
)
from harness.payloads import Tags
from harness.rows import Rows
from harness.target.data import Input

_WANTS_VERSION = re.compile(
    rb"(?i)version\W+(is |was )?(required|missing|needed|must be|not (given|specified))"
    rb"|\b(name|give|specify|provide|missing|needs?|requires?) (a |the )?(model.)?version"
)
_OWN_ROUTE = re.compile(
    r"/v2(?:/health/\w+|/models"
    r"(?:/(?P<model>[^/]+)(?:/versions/(?P<version>[^/]+))?(?:/infer|/ready)?)?)?$"
)


class V2RestClient(V2Client):
    @classmethod
    def routes(cls, path: str) -> list[Route]:
        path = path.rstrip("/")
        if not (own := _OWN_ROUTE.search(path)):
            return [Route(path)]
        named = {key: unquote(part) for key, part in own.groupdict().items() if part}
        route = Route(path[: own.start()], Match.OWN_ROUTE, target_keys=named)
        # A bare /v2 may also be the prefix of an ingress.
        return [route, Route(path)] if own[0] == "/v2" else [route]

    def _config(self, inquiry: Inquiry) -> discovery.Config | None:
        document = inquiry.ask(self, self.get(f"{self.model_route()}/config"))
        return discovery.Config.from_json(document)

    def _encodings_to_try(self) -> list[Draft]:
        """Binary data costs a server far less than JSON does."""
        binary = [Draft(endpoint={"encodings": ["binary"]})] if self.lists_binary else []
        return [*binary, Draft()]

    def model_route(self, model: str | None = None, version: str | None = None) -> str:
        """The route of this model, or of the target's."""
        if model is None:
            model, version = self.target.model, version or self.target.version
        route = f"/v2/models/{quote(model, safe='')}"
        return f"{route}/versions/{quote(version, safe='')}" if version else route

    def send(self, request: Request, timeout: float | None = None) -> Response:
        """REST may refuse a prediction that names no version, so that is the target's fault."""
        response = super().send(request, timeout)
        if (
            response.status in (400, 422)
            and not self.target.version
            and request.path == self.get(f"{self.model_route()}/infer").path
            and _WANTS_VERSION.search(response.body)
        ):
            raise TargetError(
                f"the server wants a model version ({sanitize(response.body, 120)}); "
                "add `version` to the target file"
            )
        return response

    def _encode(
        self,
        rows: Rows,
        inputs: Sequence[Input],
        encoding: str,
        tags: Tags | None,
        request_id: str | None,
    ) -> Request:
        if encoding not in ("json", "binary"):
            raise CannotEncode(f"v2-rest has no encoding {encoding!r}; use json or binary")
        route = f"{self.model_route()}/{dialects.ROUTES[self.dialect] if self.dialect else 'infer'}"
        if self.dialect == "triton":  # It has one form, which like binary data has no null.
            tensors = self._tensors(rows, inputs, "binary")
            flat = payloads.v2_flat_json(tensors, request_id=request_id, tags=tags)
            return replace(self.post(route, flat), streams=True)
        tensors = self._tensors(rows, inputs, encoding)
        document, raws = payloads.v2_rest(
            tensors,
            outputs=self.wanted_outputs(),
            request_id=request_id,
            tags=tags,
            binary_inputs=self.binary_inputs(tensors, encoding),
            binary_outputs=not self.streams and self.wants_binary_outputs(encoding),
        )
        return Request(
            self.get(route).path, *binary_data.join(document, raws), streams=self.streams
        )

    def binary_inputs(self, tensors: Sequence[Tensor], encoding: str) -> list[str]:
        """The names of those that travel as binary data. `json` falls back to it where it must."""
        return [
            tensor.name
            for tensor in tensors
            if encoding == "binary" or (binary_data.is_beyond_json(tensor) and self.lists_binary)
        ]

    def wants_binary_outputs(self, encoding: str) -> bool:
        return encoding == "binary" or (
            any(datatype in binary_data.HALF_FLOATS for datatype in self.signature.output_datatypes)
            and self.lists_binary
        )

    @cached_property
    def lists_binary(self) -> bool:
        """Whether the server's metadata lists the binary tensor data extension."""
        try:
            listed = self.document(self.ask("ServerMetadata"), "ServerMetadata").get("extensions")
        except ConnectionLost:
            raise
        except (Refused, MalformedReply):
            return False
        return isinstance(listed, list) and binary_data.EXTENSION in listed

    def _decode(self, response: Response, row_count: int) -> Prediction:
        if self.streams:
            return self._as_one(self._events([response.body]))
        head, raw = binary_data.split(response.body, response.headers)
        return replies.v2_json(strict_json.parse(head, self.target.limits), raw)

    def _stream_pieces(self, head: Response, pieces: Iterator[bytes]) -> Iterator[bytes]:
        """Any other body would read as a stream without events."""
        declared = head.headers.get("content-type", "none")
        for piece in pieces:
            if not declared.lower().startswith(sse.MEDIA_TYPE):
                raise MalformedReply(
                    f"the reply's type is {sanitize(declared, 60)}, not {sse.MEDIA_TYPE}: "
                    + sanitize(piece, 120)
                )
            yield piece

    def _events(self, pieces: Iterable[bytes]) -> Iterator[Prediction]:
        assert self.dialect
        return dialects.sse_events(pieces, self.dialect, self.output_datatypes, self.target.limits)

    def request(self, method: str, model: str | None = None, version: str | None = None) -> Request:
        ending = "/ready" if method == "ModelReady" else ""
        return self.get(SERVER_ROUTES.get(method) or self.model_route(model, version) + ending)

    def ask(self, method: str, model: str | None = None, version: str | None = None) -> Response:
        response = super().ask(method, model, version)
        if method == "ServerMetadata" and not response.ok:
            # The specification's prose has /v2, and its OpenAPI file has /v2/.
            return self.send(self.get("/v2/"))
        return response

    def document(self, response: Response, method: str) -> dict[str, Any]:
        body = strict_json.parse(accepted(response).body, self.target.limits)
        return strict_json.expect(body, dict, "the reply")

    def says_yes(self, response: Response, method: str) -> bool:
        """The specification sets no status for "no", so a 200 may carry it in its body."""
        if not response.ok:
            return False
        try:
            body = strict_json.parse(response.body, self.target.limits)
        except MalformedReply:
            return True
        # The specification's prose gives the ready reply the key `live`.
        key = "live" if method.lower().endswith("live") else "ready"
        return not isinstance(body, dict) or body.get(key, body.get("live")) is not False
