"""What the DataFrame checks share: their source, the routes, and rows with known answers."""

from harness.asking.choosing import batch_size
from harness.clients import Request, Response
from harness.clients.batching import largest_group
from harness.clients.json.codec import Labels
from harness.clients.json.dataframe_client import DataFrameClient
from harness.data import Dataset
from harness.errors import MalformedReply
from harness.rows import Answers, Rows
from harness.suite.check import Context, needs

CONTRACT = "the DataFrame JSON contract"
REPEATABLE = [needs.data, needs.deterministic]


def paths(client: DataFrameClient) -> list[str]:
    """The routes that do not stream."""
    return [client.codec.path, *client.target.dataframe.other_paths]


def all_paths(client: DataFrameClient) -> list[str]:
    return [*paths(client), *filter(None, [client.target.dataframe.stream_path])]


def frame(client: DataFrameClient, rows: Rows, path: str | None = None) -> Request:
    """A request in the endpoint's first orient."""
    return client.codec.frame(rows, client.endpoint.encodings[0], path=path)


def first_row(ctx: Context[DataFrameClient]) -> Rows:
    return ctx.rows().data.rows.take([0])


def one_batch(client: DataFrameClient, data: Dataset) -> Dataset:
    return largest_group(data).take(slice(batch_size(client, data)))


def sample_batch(ctx: Context[DataFrameClient]) -> Dataset:
    """A batch of rows, each with its answer when sent alone as `expected`."""
    return one_batch(ctx.client, ctx.sample().data)


def ask(
    client: DataFrameClient,
    rows: Rows,
    orient: str = "",
    path: str | None = None,
    labels: Labels | None = None,
) -> Answers:
    request = client.codec.frame(
        rows, orient or client.endpoint.encodings[0], labels=labels, path=path
    )
    labels = range(len(rows)) if labels is None else labels
    if path and path == client.target.dataframe.stream_path:
        return client.codec.read_lines(list(client.lines(request)), labels).outputs
    return client.codec.read_labelled(client.send(request), labels).outputs


def require_answers(
    ctx: Context[DataFrameClient], data: Dataset, path: str, what: str, labels: Labels | None = None
) -> None:
    """Each row gets its `expected` answer on this route, in the orient that the case names."""
    ctx.require_same(data, ask(ctx.client, data.rows, ctx.case, path, labels), f"{what} on {path}")


def is_empty(client: DataFrameClient, response: Response) -> bool:
    """Whether this is the reply to a frame without rows."""
    try:
        return not any(output.size for output in client.codec.decode(response, 0).outputs.values())
    except MalformedReply:
        return False
