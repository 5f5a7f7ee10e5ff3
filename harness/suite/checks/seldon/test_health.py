"""Does the server say that it is well, and what it serves?"""

from typing import Any

from google.protobuf import json_format

from harness.clients.seldon import SeldonClient
from harness.clients.status import accepted
from harness.protos import seldon
from harness.suite.check import Context, NothingToJudge, Violation, check, needs
from harness.suite.checks.seldon.messages import GRPC, REST, fetch, parse, require_equal
from harness.suite.checks.seldon.sources import PROTO, WRAPPER_DOCS


@check("seldon.health.ping", "required", source=WRAPPER_DOCS, on=REST, wrapper=True)
def test_ping(ctx: Context[SeldonClient]) -> None:
    """GET /health/ping gives `pong`."""
    response = accepted(ctx.client.send(ctx.client.get("/health/ping")))
    require_equal(b"pong", response.body.strip(), "the reply to the ping is not `pong`")


_STATUS_ROUTES = {"internal": "/health/status", "external": "/api/v1.0/health/status"}


@check(
    "seldon.health.status",
    "required",
    source=WRAPPER_DOCS,
    on=REST,
    cases=tuple(_STATUS_ROUTES),
    wrapper=True,
)
def test_status(ctx: Context[SeldonClient]) -> None:
    """A server that predicts reports its status as a SeldonMessage, with success."""
    fetch(ctx.client, ctx.client.get(_STATUS_ROUTES[ctx.case]))


def _metadata(client: SeldonClient) -> Any:
    response = accepted(client.send(client.codec.metadata_request()))
    return parse(client, response.body, seldon.SeldonModelMetadata)


@check("seldon.metadata.model", "required", source=PROTO, wrapper=True)
def test_metadata(ctx: Context[SeldonClient]) -> None:
    """Metadata is a SeldonModelMetadata, and names the model where the target declares it."""
    is_declared = ctx.target.seldon.metadata
    if is_declared:
        ctx.set_level("required")
    metadata = _metadata(ctx.client)
    if not metadata.name and is_declared:
        raise Violation("the metadata has no name, though [seldon] says metadata = true")
    if not metadata.ByteSize():
        raise NothingToJudge("the metadata is empty")


# An executor describes the graph on REST and one model on gRPC, so only the wrapper is bound.
@check(
    "seldon.metadata.agreement", "recommended", on=REST, wrapper=True, needs=[needs.both_transports]
)
def test_metadata_agrees(ctx: Context[SeldonClient]) -> None:
    """REST and gRPC give the same metadata."""
    clients = (ctx.client, ctx.other_transport().client)
    rest, grpc = (json_format.MessageToDict(_metadata(client)) for client in clients)
    require_equal(rest, grpc, "gRPC and REST give different metadata")
    if not rest:
        raise NothingToJudge("the metadata is empty")


@check("seldon.metadata.graph", "observed", source=PROTO, on=GRPC)
def test_graph_metadata(ctx: Context[SeldonClient]) -> None:
    """Whether GraphMetadata is served."""
    method, empty = "seldon.protos.Seldon/GraphMetadata", seldon.SeldonModelMetadataRequest()
    graph = ctx.client.fetch(ctx.client.codec.call(method, empty, seldon.SeldonGraphMetadata))
    ctx.note(f"the graph {graph.name!r} has the models {sorted(graph.models)}")
