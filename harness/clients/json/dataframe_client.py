"""The client of a DataFrame app, which may stream its reply as lines."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from harness.clients.base import Client
from harness.clients.json.dataframe import DataFrameCodec
from harness.clients.status import accepted, answered
from harness.codecs import json_lines
from harness.errors import telling_failure
from harness.exchange import Request


class DataFrameClient(Client):
    codec: DataFrameCodec

    def lines(self, request: Request) -> Iterator[Any]:
        """Each line of a streamed reply, as it arrives."""
        with ExitStack() as stack:
            with telling_failure(self._tell):
                exchange, head, chunks = stack.enter_context(self.transport.stream(request))
            self._tell(exchange)
            if not head.ok:
                accepted(answered(exchange, head.status, head.headers, b"".join(chunks)))
            yield from json_lines.parse(chunks, self.target.limits)
