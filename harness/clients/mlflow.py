"""MLflow's scoring server: JSON with a fixed route and a key for each layout."""

import re
from contextlib import suppress
from typing import ClassVar

from harness.clients.discovery import Description, Inquiry, Match, Route
from harness.clients.json import JsonClient
from harness.clients.transport.exchange import Response
from harness.errors import MalformedReply

_VERSION = re.compile(rb'"?([0-9]+\.[0-9][-+.\w]{0,40})"?')


class MlflowClient(JsonClient):
    presets: ClassVar = {
        "dataframe_split": ("dataframe_split", "split"),
        "dataframe_records": ("dataframe_records", "records"),
        "instances": ("instances", "instances"),
        "inputs": ("inputs", "inputs"),
        "values": ("inputs", "values"),
    }
    reads_nan = True  # It writes replies with Python's `json`, and its own client reads them so.

    @classmethod
    def routes(cls, path: str) -> list[Route]:
        path = path.rstrip("/")
        if path.endswith("/invocations"):
            return [Route(path.removesuffix("/invocations"), Match.OWN_ROUTE)]
        return [Route(path, Match.LAST_RESORT)]

    def describe(self, inquiry: Inquiry) -> Description | None:
        with suppress(MalformedReply):
            version = self.version_in(self.send(self.get("/version")))
            # Many apps have a version. A 405 shows that the route exists, without predicting.
            if version and self.send(self.get("/invocations")).status == 405:
                return Description(server=f"MLflow {version}")
        return None

    @property
    def path(self) -> str:
        return f"{self.address.prefix}/invocations"

    @staticmethod
    def version_in(response: Response) -> str:
        """The version in a reply from `/version`. Empty if it holds none."""
        found = _VERSION.fullmatch(response.body.strip())
        return found[1].decode() if found and response.ok else ""

    def _ready(self, timeout: float | None, call: str) -> bool:
        return self.send(self.get("/ping"), timeout).ok
