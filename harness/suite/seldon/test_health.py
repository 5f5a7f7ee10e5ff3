"""Does the server say that it is well, and what it serves?"""

from typing import Any

from google.protobuf import json_format

from harness.clients import Client
from harness.protos import seldon
from harness.suite.check import Notes, Violation, check
from harness.suite.kit.bad_requests import other_transport
from harness.suite.kit.session import Bench
from harness.suite.seldon.messages import (
    BOTH,
    GRPC,
    PROTO,
    REST,
    WRAPPER_DOCS,
    fetch,
    parse,
    require_equal,
    speaking,
)


@check(
    "seldon.health.ping",
    "required",
    "GET /health/ping gives `pong`.",
    WRAPPER_DOCS,
    on=REST,
    wrapper=True,
)
def test_ping(harness_client: Client) -> None:
    response = harness_client.accepted(harness_client.send(harness_client.get("/health/ping")))
    require_equal(b"pong", response.body.strip(), "the ping got another reply")


_STATUS_ROUTES = {"internal": "/health/status", "external": "/api/v1.0/health/status"}


@check(
    "seldon.health.status",
    "required",
    "A server that predicts reports its status as a SeldonMessage, with success.",
    WRAPPER_DOCS,
    on=REST,
    cases=tuple(_STATUS_ROUTES),
    wrapper=True,
)
def test_status(harness_client: Client, harness_case: str) -> None:
    fetch(harness_client, harness_client.get(_STATUS_ROUTES[harness_case]))


def _metadata(client: Client) -> Any:
    response = client.accepted(client.send(speaking(client).metadata_request()))
    return parse(client, response.body, seldon.SeldonModelMetadata)


@check(
    "seldon.metadata.model",
    "required",
    "Metadata is a SeldonModelMetadata, and names the model where the target declares it.",
    PROTO,
    on=BOTH,
    wrapper=True,
)
def test_metadata(harness_client: Client, harness_notes: Notes) -> None:
    is_declared = harness_client.target.seldon.metadata
    if is_declared:
        harness_notes.level = "required"
    if not _metadata(harness_client).name and is_declared:
        raise Violation("the metadata has no name, though [seldon] says metadata = true")


@check(
    "seldon.metadata.agreement",
    "recommended",
    "REST and gRPC give the same metadata.",
    on=REST,
    wrapper=True,  # an executor describes the graph on REST, and one model on gRPC
)
def test_metadata_agrees(harness_bench: Bench, harness_client: Client) -> None:
    clients = (harness_client, other_transport(harness_bench, harness_client))
    rest, grpc = (json_format.MessageToDict(_metadata(client)) for client in clients)
    require_equal(rest, grpc, "the metadata on gRPC is not that on REST")


@check("seldon.metadata.graph", "observed", "Whether GraphMetadata is served.", PROTO, on=GRPC)
def test_graph_metadata(harness_client: Client, harness_notes: Notes) -> None:
    method, empty = "seldon.protos.Seldon/GraphMetadata", seldon.SeldonModelMetadataRequest()
    graph = harness_client.fetch(harness_client.call(method, empty, seldon.SeldonGraphMetadata))
    harness_notes.message = f"the graph {graph.name!r} has the models {sorted(graph.models)}"
