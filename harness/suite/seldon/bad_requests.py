"""Bad requests, each made by spoiling a row of the target's own data in one way."""

from dataclasses import replace

from harness.clients import Client, Request, Response
from harness.suite.check import Unsupported
from harness.suite.kit.bad_requests import send_bad
from harness.suite.kit.session import Bench
from harness.suite.seldon.messages import Json, speaking, with_true_status
from harness.suite.seldon.rows import first_row

MALFORMED = ("tensor-too-long", "tensor-too-short", "no-payload", "cut-short")
"""Wrong for any model."""
UNFIT = ("missing-column", "wrong-type", "ragged")
"""Well-formed, so a model is free to answer them."""
CASES = MALFORMED + UNFIT


def _spoiled_tensor(data: Json, case: str) -> Json:
    values = data["tensor"]["values"]
    values = [*values, 1.0] if case == "tensor-too-long" else values[:-1]
    return {"data": data | {"tensor": data["tensor"] | {"values": values}}}


def _spoiled_ndarray(data: Json, case: str) -> Json:
    names, row = data["names"], data["ndarray"][0]
    if case == "missing-column":
        return {"data": {"names": names[:-1], "ndarray": [row[:-1]]}}
    if case == "ragged":
        return {"data": {"names": names, "ndarray": [row, row[:-1]]}}
    if all(isinstance(cell, str) for cell in row):
        raise Unsupported("the rows hold only text")
    return {"data": {"names": names, "ndarray": [["not a number"] * len(row)]}}


def bad_request(bench: Bench, client: Client, case: str) -> Request:
    client = speaking(client)
    if case == "cut-short":
        row = first_row(bench, client)
        whole = client.prepare(row.data, row.encoding)
        return replace(whole, body=whole.body[:-3])
    if case == "no-payload":
        message: Json = {"meta": {"puid": "no-payload"}}
    elif case in MALFORMED:
        message = _spoiled_tensor(first_row(bench, client, "tensor").message["data"], case)
    else:
        message = _spoiled_ndarray(first_row(bench, client, "ndarray").message["data"], case)
    return client.request("predict", message)


def reply_to_bad(bench: Bench, client: Client, case: str) -> Response:
    return with_true_status(client, send_bad(bench, client, bad_request(bench, client, case)))
