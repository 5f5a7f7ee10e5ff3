"""MLflow's scoring server: JSON with a fixed route and a key for each layout."""

import re
from typing import ClassVar

from harness.clients.json import JsonClient
from harness.clients.transport.exchange import Response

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
