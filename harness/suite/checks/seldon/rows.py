"""A row of the target's own data, as a message that a check can reshape."""

from dataclasses import dataclass

from harness import payloads
from harness.clients import Request
from harness.clients.batching import stacked
from harness.clients.seldon import SeldonClient
from harness.data import Dataset
from harness.errors import CannotEncode
from harness.suite.check import Context, needs
from harness.suite.checks.seldon.messages import Json
from harness.suite.kit.cases import each_data


@dataclass(frozen=True)
class Row:
    data: Dataset
    encoding: str
    message: Json


def first_row(ctx: Context[SeldonClient], *encodings: str, telling: bool = False) -> Row:
    """A row in the first of these encodings, or of the endpoint's, that can represent one.

    A check that compares answers asks for a `telling` row, whose answer is not the usual one.
    """
    offered = ctx.endpoint.encodings
    ctx.require(needs.encoding(*encodings or offered))
    for encoding in (encoding for encoding in encodings or offered if encoding in offered):
        for name in each_data(ctx.target, ctx.endpoint):
            try:
                data = ctx.rows(name, encoding).data
                data = (ctx.telling_first(name, encoding) if telling else data).take([0])
                rows, batch_axis = stacked(data).rows, ctx.target.batch_axis
                return Row(
                    data, encoding, payloads.seldon_json(rows, encoding, batch_axis=batch_axis)
                )
            except CannotEncode as error:
                failure = error
    raise failure


def prediction_request(ctx: Context[SeldonClient]) -> Request:
    row = first_row(ctx)
    return ctx.client.prepare(row.data, row.encoding)


def require_usual_answer(ctx: Context[SeldonClient], row: Row, request: Request) -> None:
    """`request` holds a telling row in another form, and gets what an ordinary request gets."""
    answers = ctx.client.codec.read(ctx.client.send(request), 1).outputs
    if not ctx.target.deterministic:
        ctx.note("only the reply's form was checked, as the model is not deterministic")
        return
    ctx.require_same(row.data, answers, "differ from the answer to an ordinary request")
