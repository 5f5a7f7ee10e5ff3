"""Does the target's own model answer in Seldon's terms, however it is asked?"""

import numpy as np

from harness.clients import Client
from harness.suite.check import Notes, Unsupported, Violation, check
from harness.suite.kit.session import Bench
from harness.suite.seldon.messages import (
    BOTH,
    INTERNAL_API,
    PROTO,
    REST,
    WRAPPER,
    WRAPPER_DOCS,
    as_form,
    as_multipart,
    as_query,
    fetch,
    kind_of,
    payload_of,
    speaking,
)
from harness.suite.seldon.rows import first_row, require_usual_answer
from harness.target import Endpoint, Target

_LONGEST_URL = 4000  # gunicorn's default limit on the request line is 4,094


@check(
    "seldon.reply.message",
    "required",
    "A prediction is a SeldonMessage with one payload, and a tensor has the size of its shape.",
    PROTO,
    on=BOTH,
)
def test_reply_is_a_message(harness_bench: Bench, harness_client: Client) -> None:
    row = first_row(harness_bench, harness_client)
    reply = fetch(harness_client, harness_client.prepare(row.data, row.encoding))
    if kind_of(reply) != "customData":
        payload_of(reply)


@check(
    "seldon.reply.names",
    "recommended",
    "A reply's `names`, if it has any, are as many as its columns.",
    on=BOTH,
)
def test_reply_names_its_columns(
    harness_bench: Bench, harness_client: Client, harness_notes: Notes
) -> None:
    row = first_row(harness_bench, harness_client)
    request = harness_client.prepare(row.data, row.encoding)
    prediction = harness_client.decode(harness_client.send(request), 1)
    if not (names := prediction.column_names):
        harness_notes.level, harness_notes.message = "observed", "the reply has no names"
        return
    shape = np.shape(next(iter(prediction.outputs.values())))
    if len(names) not in (*shape[1:2], *shape[-1:]):
        raise Violation(f"the names do not fit the shape {list(shape)}", received=names)


@check("seldon.reply.content_type", "recommended", "A reply says that it is JSON.", on=REST)
def test_reply_is_labelled_json(harness_bench: Bench, harness_client: Client) -> None:
    row = first_row(harness_bench, harness_client)
    response = harness_client.send(harness_client.prepare(row.data, row.encoding))
    content_type = harness_client.accepted(response).headers.get("content-type", "none")
    if not content_type.partition(";")[0].strip().lower().endswith(("/json", "+json")):
        raise Violation("wrong content type", expected="application/json", received=content_type)


@check(
    "seldon.reply.metrics",
    "required",
    "Replies carry the model's metrics, or leave them out, as the target declares.",
    WRAPPER_DOCS,
    on=BOTH,
)
def test_metrics_in_replies(harness_bench: Bench, harness_client: Client) -> None:
    wanted = harness_client.target.seldon.metrics_in_replies
    if wanted is None:
        raise Unsupported("[seldon] does not set `metrics_in_replies`")
    row = first_row(harness_bench, harness_client)
    reply = fetch(harness_client, harness_client.prepare(row.data, row.encoding))
    keys = [metric.key for metric in reply.meta.metrics]
    if bool(keys) != wanted:
        problem = "the reply has no metrics" if wanted else "the reply has metrics"
        raise Violation(problem, expected="some" if wanted else "none", received=keys)


def _services(target: Target, endpoint: Endpoint) -> list[str]:
    return ["Seldon", "Model"] + ["Seldon-v0.1"] * (not endpoint.is_grpc)


@check(
    "seldon.predict.services",
    "required",
    "Predict gives the same answer through the `Seldon` and the `Model` service or their routes.",
    INTERNAL_API,
    on=BOTH,
    cases=_services,
    wrapper=True,
)
def test_every_service(harness_bench: Bench, harness_client: Client, harness_case: str) -> None:
    client, row = speaking(harness_client), first_row(harness_bench, harness_client)
    if harness_case == "Seldon-v0.1":
        request = client.post("/api/v0.1/predictions", row.message)
    else:
        request = client.request("predict", row.message, harness_case)
    require_usual_answer(harness_bench, client, row, request)


@check(
    "seldon.predict.forms",
    "required",
    "A message sent as a form field, a query or multipart gets the answer that JSON gets.",
    WRAPPER,
    on=REST,
    cases=("form", "query", "multipart"),
    wrapper=True,
)
def test_forms(harness_bench: Bench, harness_client: Client, harness_case: str) -> None:
    client, row = speaking(harness_client), first_row(harness_bench, harness_client)
    request = client.request("predict", row.message)
    if harness_case == "form":
        request = as_form(request)
    elif harness_case == "multipart":
        request = as_multipart(request, row.message)
    else:
        request = as_query(client.request("predict", row.message, "Model"))
        if len(request.path) > _LONGEST_URL:
            raise Unsupported("a row is too long for a URL")
    require_usual_answer(harness_bench, client, row, request)


@check(
    "seldon.predict.layouts",
    "required",
    "A row without `names`, or as a rank-1 array, gets its usual answer where that is declared.",
    PROTO,
    on=BOTH,
    cases=("unnamed", "rank-1"),
)
def test_layouts(harness_bench: Bench, harness_client: Client, harness_case: str) -> None:
    if harness_case not in harness_client.target.seldon.layouts:
        raise Unsupported(f"`layouts` in [seldon] has no {harness_case!r}")
    row = first_row(harness_bench, harness_client, "tensor", "ndarray")
    data = dict(row.message["data"])
    if harness_case == "unnamed":
        del data["names"]
    elif row.encoding == "tensor":
        data["tensor"] = data["tensor"] | {"shape": [len(data["tensor"]["values"])]}
    else:
        data["ndarray"] = data["ndarray"][0]
    request = speaking(harness_client).request("predict", {"data": data})
    require_usual_answer(harness_bench, harness_client, row, request)
