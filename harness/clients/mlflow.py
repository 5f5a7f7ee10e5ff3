"""MLflow's scoring server: JSON with a fixed route and a key for each layout."""

from typing import ClassVar

from harness.clients.json import JsonClient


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

    def _ready(self, timeout: float | None, call: str) -> bool:
        return self.send(self.get("/ping"), timeout).ok
