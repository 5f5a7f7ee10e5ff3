"""How a V2 model streams its answers."""

from typing import Literal

from harness.target.base import Section
from harness.target.model import Outputs

Dialect = Literal["mlserver", "triton"]


class Stream(Section):
    """A streamed request holds one row. That row's answer is, for each output, the elements of all
    its events in order, as one flat list that may be empty. Its `expected` is flattened to match.
    `timeout` and `[limits]` apply to the whole stream."""

    dialect: Dialect
    """`mlserver`: `/infer_stream`, and gRPC replies that are plain inference responses. `triton`:
    `/generate_stream` with flat JSON, and gRPC replies that wrap a response or an error."""
    only: bool = False
    """The model answers only on a stream, as a decoupled Triton model does. Every command then
    gets its predictions from the stream, and the checks of the plain call are `unsupported`."""
    model: str | None = None
    """The name of the model that streams, if it is not the target's own `model`."""
    version: str | None = None
    """The version of `model` in this table. The server picks, if left out."""
    data: str | None = None
    """The name of the `[[data]]` to stream, if it is not the first. Use one of its own where the
    streamed answers are not the plain ones, such as tokens in place of a whole text."""
    outputs: Outputs | None = None
    """The streamed outputs to judge, if they are not the target's own `outputs`."""
    join_text: bool = False
    """Whether the pieces of a text output are joined, with nothing between them, into one text,
    which is then the row's answer. Set it where `expected` is the whole text, or where the server
    may put several tokens in one piece."""
    multiplex: bool = True
    """Whether several requests on one gRPC call each get their own answer. Set it to false for a
    model that reads a call as one input, such as the chunks of a recording."""

    @property
    def matches_by_id(self) -> bool:
        """Whether a reply has its request's id. Otherwise a call's replies come in order."""
        return self.dialect == "triton"
