"""V2 over REST, as JSON or with binary tensor data."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from harness import payloads, replies
from harness._util.text import sanitize
from harness.clients.v2 import dialects
from harness.clients.v2.codec import SERVER_ROUTES, V2Codec
from harness.codecs import binary_data, sse, strict_json
from harness.codecs.outputs import Prediction
from harness.codecs.tensors import Tensor
from harness.data import Dataset
from harness.errors import (
    CannotEncode,
    MalformedReply,
    shown_by,
)
from harness.exchange import Request, Response
from harness.payloads import Tags


class V2RestCodec(V2Codec):
    def model_route(self, model: str | None = None, version: str | None = None) -> str:
        """The route of this model, or of the target's."""
        if model is None:
            model, version = self.target.model, version or self.target.version
        route = f"/v2/models/{quote(model, safe='')}"
        return f"{route}/versions/{quote(version, safe='')}" if version else route

    def _encode(self, data: Dataset, encoding: str, tags: Tags, request_id: str | None) -> Request:
        if encoding not in ("json", "binary"):
            raise CannotEncode.because(
                f"v2-rest has no encoding {encoding!r}",
                code="no-such-encoding",
                advice="use json or binary",
            )
        route = f"{self.model_route()}/{dialects.ROUTES[self.dialect] if self.dialect else 'infer'}"
        if self.dialect == "triton":  # It has one form, which like binary data has no null.
            tensors = self.tensors(data, "binary")
            flat = payloads.v2_flat_json(tensors, request_id=request_id, tags=tags)
            return replace(self.post(route, flat), streams=True)
        tensors = self.tensors(data, encoding)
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

    def _decode(self, response: Response, row_count: int) -> Prediction:
        if self.streams:
            return self._as_one(self.events([response.body]))
        head, raw = binary_data.split(response.body, response.headers)
        return replies.v2_json(strict_json.parse(head, self.target.limits), raw)

    def stream_pieces(self, head: Response, pieces: Iterator[bytes]) -> Iterator[bytes]:
        """Any other body would read as a stream without events."""
        declared = head.headers.get("content-type", "none")
        for piece in pieces:
            if not declared.lower().startswith(sse.MEDIA_TYPE):
                why = f"the reply's type is {sanitize(declared, 60)}, not {sse.MEDIA_TYPE}"
                raise MalformedReply.because(why, sanitize(piece, 120), code="not-a-stream")
            yield piece

    def events(self, pieces: Iterable[bytes]) -> Iterator[Prediction]:
        assert self.dialect
        return dialects.sse_events(pieces, self.dialect, self.output_datatypes, self.target.limits)

    def request(self, method: str, model: str | None = None, version: str | None = None) -> Request:
        ending = "/ready" if method == "ModelReady" else ""
        return self.get(SERVER_ROUTES.get(method) or self.model_route(model, version) + ending)

    def document(self, response: Response, method: str) -> dict[str, Any]:
        with shown_by(response.exchange):
            return strict_json.expect(self.parse(response), dict, "the reply")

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
