"""Every client reads a gateway's status in the same way."""

import pytest

from harness import Refused, Rows, connect, make_target
from harness.clients import status
from harness.load.wire import grpc_messages
from harness.load.wire.http1 import Http1
from tests.support.fakes.serving import Reply, grpc_server, http_server

AZURE = "ms-azureml-model-error-statuscode"
REPLIES = [
    (424, {}, b'{"ErrorCode":"INTERNAL_FAILURE_FROM_MODEL","OriginalStatusCode":500}', 500),
    (424, {}, b'{"OriginalStatusCode": 415, "OriginalMessage": "no"}', 415),
    (424, {}, b'{"OriginalStatusCode":0}', 502),
    (424, {AZURE: "503"}, b"", 503),
    (424, {AZURE: "200"}, b"", 424),
    (424, {}, b"a dependency failed", 424),
    (400, {"x-amzn-errortype": "ThrottlingException:http://x/"}, b'{"message":null}', 429),
    (400, {"x-amzn-errortype": "ValidationError"}, b"", 400),
    (400, {}, b'{\n  "code": 400,\n  "type": "InvalidKeyException"\n}', 401),
    (503, {"x-envoy-ratelimited": "true"}, b"", 429),
    (503, {"x-envoy-overloaded": "true"}, b"", 503),
    ("UNAVAILABLE", {"x-envoy-ratelimited": "true"}, b"", "RESOURCE_EXHAUSTED"),
    ("UNAVAILABLE", {}, b"local_rate_limited", "RESOURCE_EXHAUSTED"),
    ("UNAVAILABLE", {}, b"no healthy upstream", "UNAVAILABLE"),
]


@pytest.mark.parametrize(("sent", "headers", "body", "meant"), REPLIES)
def test_the_stock_clients(sent, headers, body, meant):
    listen, protocol = (http_server, "json") if type(sent) is int else (grpc_server, "seldon-grpc")
    with listen(lambda _: Reply(sent, body, headers)) as url:
        target = make_target({"name": "t", "endpoints": [{"protocol": protocol, "url": url}]})
        with connect(target) as client, pytest.raises(Refused) as raised:
            client.predict(Rows({"a": [1]}))
    assert status.meaning(raised.value) == raised.value.exchange.response.status == meant
    assert (f"{meant} (sent as {sent})" in str(raised.value)) == (meant != sent)


@pytest.mark.parametrize(("sent", "headers", "body", "meant"), REPLIES)
def test_the_tuned_client(sent, headers, body, meant):
    fields = {name.encode(): value.encode() for name, value in headers.items()}
    if sent == "UNAVAILABLE":
        fields |= {b"grpc-status": b"14", b"grpc-message": body}
        refusal = grpc_messages.read(fields, bytearray(), fields, 1000)
    else:
        (wire := Http1(1000)).start("call", ())
        lines = b"".join(b"%s: %s\r\n" % field for field in fields.items())
        wire.feed(
            b"HTTP/1.1 %d No\r\n%scontent-length: %d\r\n\r\n" % (sent, lines, len(body)) + body
        )
        [(_, refusal)] = wire.ended
    assert refusal.status == meant
