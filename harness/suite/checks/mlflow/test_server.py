"""The routes and input formats that MLflow documents."""

from harness.asking.choosing import batch_size
from harness.clients import Client
from harness.clients.batching import largest_group
from harness.clients.json.mlflow import is_hidden, version_in
from harness.clients.status import accepted
from harness.exchange import Response
from harness.reasons import Reason
from harness.suite.check import Context, Unsupported, Violation, check, needs

_PAGE = (
    "https://github.com/mlflow/mlflow/blob/8ecbf194cb403393059bd9dff553a00429fe5193/"
    "docs/docs/classic-ml/deployment/deploy-model-locally/index.mdx"
)
_ENDPOINTS = f"MLflow, Endpoints: {_PAGE}#endpoints"
_JSON_INPUT = f"MLflow, JSON Input: {_PAGE}#json-input"


def _get(ctx: Context[Client], route: str) -> Response:
    """A server that lacks one of its routes is at fault. A host hides them all."""
    client = ctx.client
    response = client.send(client.get(route))
    others = (client.get(other) for other in ("/ping", "/health", "/version") if other != route)
    if is_hidden(response) and all(is_hidden(client.send(request)) for request in others):
        raise Unsupported(Reason("hosted", "the host passes on no route but `/invocations`"))
    ctx.quote(response.exchange)
    return accepted(response)


@check("mlflow.health", "required", source=_ENDPOINTS, cases=("ping", "health"))
def test_health(ctx: Context[Client]) -> None:
    """`/ping` and `/health` each give a success status."""
    _get(ctx, f"/{ctx.case}")


@check("mlflow.version", "recommended", source=_ENDPOINTS)
def test_version(ctx: Context[Client]) -> None:
    """`/version` gives MLflow's version."""
    response = _get(ctx, "/version")
    if not (version := version_in(response)):
        raise Violation(
            "the reply is not a version number", expected="like 3.1.0", received=response.body
        )
    ctx.note(f"MLflow {version}")


# MLflow warns that records may lose the order of their columns, so the model must go by name.
@check(
    "mlflow.records",
    "recommended",
    source=_JSON_INPUT,
    needs=[needs.data, needs.deterministic, needs.named_columns, needs.encoding("dataframe_split")],
)
def test_records_agree_with_split(ctx: Context[Client]) -> None:
    """Rows get the same answers as `dataframe_records` that they get as `dataframe_split`."""
    data = largest_group(ctx.sample(encoding="dataframe_split", stackable=True).data)
    data = data.take(slice(batch_size(ctx.client, data)))
    ctx.rely_on(data)
    answers = ctx.client.predict(data, "dataframe_records").outputs
    ctx.require_same(data, answers, "change as `dataframe_records`")
