"""Builds SeldonMessages as JSON, sends them on either transport, and reads them as protobuf."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

import orjson
from google.protobuf import json_format
from urllib3 import encode_multipart_formdata

from harness import replies
from harness._util.text import sanitize
from harness.clients import Client, Request, Response
from harness.clients.seldon import SeldonClient
from harness.clients.status import accepted
from harness.codecs import strict_json
from harness.codecs.outputs import UNNAMED
from harness.errors import MalformedReply
from harness.protos import seldon
from harness.suite.check import Violation
from harness.target.endpoint import Protocol

Json = dict[str, Any]

REST: tuple[Protocol, ...] = ("seldon-rest",)
GRPC: tuple[Protocol, ...] = ("seldon-grpc",)

_FAILURE = 1


def ndarray(values: list[Any]) -> Json:
    return {"data": {"ndarray": values}}


def tensor(shape: list[int], values: list[Any]) -> Json:
    return {"data": {"tensor": {"shape": shape, "values": values}}}


def as_form(request: Request) -> Request:
    """A JSON request with its message in the form field `json`."""
    headers = {"content-type": "application/x-www-form-urlencoded"}
    return replace(request, body=urlencode({"json": request.body}).encode(), headers=headers)


def as_query(request: Request) -> Request:
    joint = "&" if "?" in request.path else "?"
    return Request(request.path + joint + urlencode({"json": request.body}), method="GET")


def as_multipart(request: Request, fields: Mapping[str, Any]) -> Request:
    """One part for each field of a message: bytes as a file, text as it is, the rest as JSON."""
    parts: dict[str, Any] = {}
    for name, value in fields.items():
        is_plain = isinstance(value, bytes | str)
        parts[name] = value if is_plain else orjson.dumps(value).decode()
        if isinstance(value, bytes):
            parts[name] = (name, value)
    body, content_type = encode_multipart_formdata(parts)
    return replace(request, body=body, headers={"content-type": content_type})


def parse(client: Client, body: bytes, message_class: Any = seldon.SeldonMessage) -> Any:
    """Protobuf's own parser reads JSON too, so every spelling that it allows is accepted."""
    if client.endpoint.is_grpc:
        return replies.parse_proto(message_class, body)
    document = strict_json.expect(strict_json.parse(body, client.target.limits), dict, "the reply")
    try:
        return json_format.ParseDict(document, message_class(), ignore_unknown_fields=True)
    except (json_format.ParseError, TypeError, ValueError, OverflowError) as error:
        name = message_class.DESCRIPTOR.name
        raise MalformedReply.because(
            f"the reply is not a {name}", sanitize(str(error), 200)
        ) from None


def is_failure(message: Any) -> bool:
    return bool(message.status.status == _FAILURE)


def with_message_status(client: Client, response: Response) -> Response:
    """A gRPC call may end OK with a message that says FAILURE. This gives it an error status."""
    if not (client.endpoint.is_grpc and response.ok):
        return response
    message = parse(client, response.body)
    if not is_failure(message):
        return response
    code = message.status.code
    detail = f"{message.status.reason} {message.status.info}".strip()
    status = code if 400 <= code < 600 else "UNKNOWN"
    # This is not what the server sent, so it has no request and a result never quotes it.
    return Response(status, response.headers, detail.encode())


def hides_failure(client: Client, response: Response) -> bool:
    """Whether a REST reply has a success status around a message that says FAILURE."""
    if client.endpoint.is_grpc or not response.ok:
        return False
    try:
        return is_failure(parse(client, response.body))
    except MalformedReply:
        return False


def require_no_hidden_failure(client: Client, response: Response) -> None:
    if hides_failure(client, response):
        raise Violation(
            "an error came with a success status",
            expected="a 4xx or 5xx status",
            received=response.status,
            exchange=response.exchange,
            level="required",
        )


def fetch(client: Client, request: Request) -> Any:
    """The SeldonMessage that answers a valid request."""
    response = accepted(with_message_status(client, client.send(request)))
    require_no_hidden_failure(client, response)
    return parse(client, response.body)


def ask(client: SeldonClient, method: str, document: Json, service: str = "") -> Any:
    return fetch(client, client.codec.request(method, document, service))


def kind_of(message: Any) -> str:
    return str(message.data.WhichOneof("data_oneof") or message.WhichOneof("data_oneof") or "none")


def payload_of(message: Any) -> Any:
    """Nested lists for any kind of array, or else the text, the bytes or the JSON value."""
    match kind := kind_of(message):
        case "tensor" | "tftensor":
            return replies.seldon_proto(message).outputs[UNNAMED].tolist()
        case "ndarray":
            return [replies.read_value(value) for value in message.data.ndarray.values]
        case "jsonData":
            return replies.read_value(message.jsonData)
        case "strData" | "binData":
            return getattr(message, kind)
    raise MalformedReply.because("the reply holds no payload")


def tags_of(message: Any) -> Json:
    return {key: replies.read_value(value) for key, value in message.meta.tags.items()}


def is_same(one: Any, other: Any) -> bool:
    """Whether two JSON values are equal. 1 equals 1.0, but not True."""
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(is_same, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(is_same(one[key], other[key]) for key in one)
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def require_equal(expected: Any, received: Any, problem: str) -> None:
    if not is_same(expected, received):
        raise Violation(problem, expected=repr(expected), received=repr(received))
