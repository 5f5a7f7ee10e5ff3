"""The events of V2's two streaming dialects, on each transport. No I/O.

The dialects share the gRPC method and its request. Each parses the other's replies without an
error and into nonsense, so a reply that says nothing is tried as the other dialect's.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from google.protobuf.message import DecodeError

from harness import replies
from harness._util.text import glimpse, sanitize
from harness.codecs import sse, strict_json
from harness.codecs.outputs import Prediction
from harness.errors import ConnectionLost, MalformedReply, StreamFailed, TargetError
from harness.protos import inference
from harness.reasons import Reason
from harness.target.model import Limits
from harness.target.stream import Dialect

ROUTES: dict[Dialect, str] = {"mlserver": "infer_stream", "triton": "generate_stream"}
ASKS_FOR_FINAL = {"triton_enable_empty_final_response": True}
"""Triton then marks the end of each request's replies, even where the model sends none."""
ASKS_FOR_STATUS = {"triton_grpc_error": "true"}
"""Triton then ends a failed call with a status, which says whose fault the failure is."""
_FINAL = "triton_final_response"


def sse_events(
    chunks: Iterable[bytes], dialect: Dialect, datatypes: Mapping[str, str], limits: Limits
) -> Iterator[Prediction]:
    """`datatypes` are those of the model's outputs, which Triton's events leave out."""
    for message in sse.parse(chunks):
        if message.type == b"error":
            raise StreamFailed(500, sanitize(message.data or "it gave no reason", 300))
        # A server may name its replies, but also events of other kinds, such as a `ping`.
        is_named = message.type != b"message"
        if not message.data.strip() or (is_named and not message.data.lstrip().startswith(b"{")):
            continue
        event = strict_json.expect(strict_json.parse(message.data, limits), dict, "an event")
        if event.get("error") and "error" not in datatypes:
            raise StreamFailed(500, sanitize(str(event["error"]), 300))
        if not event or (is_named and not event.keys() & {"model_name", "outputs", *datatypes}):
            continue
        is_flat = dialect == "triton"
        prediction = replies.v2_flat_json(event, datatypes) if is_flat else replies.v2_json(event)
        if prediction.outputs:
            yield prediction


def bare_events(messages: Iterable[bytes], model: str) -> Iterator[Prediction]:
    """MLServer's gRPC replies."""
    for body in messages:
        message = _parsed(inference.ModelInferResponse, body, "mlserver")
        if message.outputs:
            yield replies.v2_proto(message)
            continue
        _require_dialect(body, "mlserver")
        if message.model_name not in ("", model):  # Triton's error is in the same field.
            said = glimpse(message.model_name)
            raise MalformedReply.because("an event has text in place of outputs", said)


def wrapped_events(messages: Iterable[bytes]) -> Iterator[Prediction]:
    """Triton's gRPC replies. Other servers of this dialect may never mark a reply as final."""
    unfinished: set[str] = set()
    for body in messages:
        message = _parsed(inference.ModelStreamInferResponse, body, "triton")
        if message.error_message or not message.HasField("infer_response"):
            _require_dialect(body, "triton")
        if message.error_message:
            raise StreamFailed("UNKNOWN", sanitize(message.error_message, 300))
        prediction = replies.v2_proto(message.infer_response)
        if prediction.tags.pop(_FINAL, True):
            unfinished.discard(message.infer_response.id)
        else:
            unfinished.add(message.infer_response.id)
        if prediction.outputs:
            yield prediction
    if unfinished:
        raise ConnectionLost.because("the stream ended before the reply that is marked as final")


def dialect_of(body: bytes) -> Dialect | None:
    """The dialect of one gRPC reply, if it shows."""
    with suppress(DecodeError):
        inner = inference.ModelStreamInferResponse.FromString(body).infer_response
        if inner.model_name or inner.id or inner.outputs:
            return "triton"
    with suppress(DecodeError):
        bare = inference.ModelInferResponse.FromString(body)
        if bare.outputs or bare.id:
            return "mlserver"
    return None


def _parsed(message_class: Any, body: bytes, dialect: Dialect) -> Any:
    try:
        return replies.parse_proto(message_class, body)
    except MalformedReply:
        _require_dialect(body, dialect)
        raise


def _require_dialect(body: bytes, declared: Dialect) -> None:
    if (spoken := dialect_of(body)) not in (declared, None):
        raise TargetError(
            Reason(
                "wrong-dialect",
                f"the server streams in the dialect {spoken}, not {declared}",
                advice=f'set dialect = "{spoken}" in [stream]',
            )
        )
