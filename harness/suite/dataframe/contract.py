"""What the DataFrame checks share: their source, the routes, and rows with known answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from harness.clients import Client, Request, Response
from harness.clients.dataframe import DataFrameClient, Labels
from harness.data import Dataset
from harness.errors import MalformedReply
from harness.rows import Answers, Rows
from harness.suite.check import Inconclusive, check
from harness.suite.kit.answers import batch_limit, encodable, require_same, sample
from harness.suite.kit.session import Bench
from harness.target import Endpoint, Target

CONTRACT = "the DataFrame JSON contract"
LABELLED_ORIENTS = ("dict", "split", "index")

frame_check = partial(check, source=CONTRACT, on=("dataframe",))


def each_orient(target: Target, endpoint: Endpoint) -> tuple[str, ...]:
    return endpoint.encodings


def as_frame_client(client: Client) -> DataFrameClient:
    assert isinstance(client, DataFrameClient)
    return client


@dataclass(frozen=True)
class Frames:
    """One endpoint's routes, and the rows to send there."""

    bench: Bench
    client: DataFrameClient

    @property
    def orient(self) -> str:
        return self.client.endpoint.encodings[0]

    @property
    def paths(self) -> list[str]:
        """The routes that answer in one piece."""
        return [self.client.path, *self.client.target.dataframe.other_paths]

    @property
    def all_paths(self) -> list[str]:
        return [*self.paths, *filter(None, [self.client.target.dataframe.stream_path])]

    @property
    def data(self) -> Dataset:
        return encodable(self.bench, self.client, self._data_name).data

    @property
    def _data_name(self) -> str:
        return self.bench.data(self.client.target).name

    def one_batch(self, data: Dataset) -> Dataset:
        return data.take(slice(batch_limit(self.client, data)))

    def known(self) -> Dataset:
        """A batch of rows, each with its answer when sent alone as `expected`."""
        drawn = sample(self.bench, self.client, self._data_name)
        if not drawn.repeatable:
            raise Inconclusive("the same row gets different answers; see consistency.repeat")
        return self.one_batch(drawn.data)

    def requests(self, rows: Rows, orient: str | None = None) -> Iterator[Request]:
        """These rows, for each route that answers in one piece."""
        return (self.client.frame(rows, orient or self.orient, path=path) for path in self.paths)

    def ask(
        self, rows: Rows, orient: str, path: str | None = None, labels: Labels | None = None
    ) -> Answers:
        client = self.client
        request = client.frame(rows, orient, labels=labels, path=path)
        labels = range(len(rows)) if labels is None else labels
        if path and path == client.target.dataframe.stream_path:
            return client.read_lines(list(client.lines(request)), labels).outputs
        return client.read_labelled(client.send(request), labels).outputs

    def is_empty(self, response: Response) -> bool:
        """Whether this is the reply to a frame without rows."""
        try:
            return not any(
                output.size for output in self.client.decode(response, 0).outputs.values()
            )
        except MalformedReply:
            return False

    def require_answers(
        self, data: Dataset, orient: str, path: str, what: str, labels: Labels | None = None
    ) -> None:
        """Each row gets its `expected` answer on this route."""
        answers = self.ask(data.rows, orient, path, labels)
        require_same(self.client, data, answers, f"{what} on {path}")
