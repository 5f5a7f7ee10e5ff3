"""A row of the target's own data, as a message that a check can reshape."""

from dataclasses import dataclass, replace

from harness import payloads
from harness.clients import Client, Request
from harness.data import Dataset
from harness.errors import CannotEncode
from harness.suite.check import Unsupported
from harness.suite.kit.answers import each_data, encodable, require_same, sample
from harness.suite.kit.session import Bench
from harness.suite.seldon.messages import Json


@dataclass(frozen=True)
class Row:
    data: Dataset
    encoding: str
    message: Json


def first_row(bench: Bench, client: Client, *encodings: str) -> Row:
    """The first row that the first possible of these encodings, or of the endpoint's, carries."""
    offered = client.endpoint.encodings
    why = f"the endpoint's `encodings` have no {' or '.join(encodings)}"
    for encoding in (encoding for encoding in encodings or offered if encoding in offered):
        for name in each_data(client.target, client.endpoint):
            try:
                data = encodable(bench, client, name, encoding).data.take([0])
                return Row(data, encoding, payloads.seldon_json(data.rows, encoding))
            except CannotEncode as error:
                why = str(error)
    raise Unsupported(why)


def require_usual_answer(bench: Bench, client: Client, row: Row, request: Request) -> None:
    """`request` holds the row in another form, and gets what an ordinary request gets."""
    has_one_answer = (
        client.target.deterministic
        and sample(bench, client, row.data.name, row.encoding).repeatable
    )
    usual = replace(row.data, expected=client.predict(row.data, row.encoding).outputs)
    answers = client.read(client.send(request), 1).outputs
    if has_one_answer:
        require_same(client, usual, answers, "differ from the answer to an ordinary request")
