"""MLflow's scoring server: JSON with a fixed route and a key for each layout."""

import re
from typing import ClassVar

from harness.clients.json.codec import JsonCodec
from harness.clients.status import NO_SUCH_CALL, has_status
from harness.exchange import Request, Response

_VERSION = re.compile(rb'"?([0-9]+\.[0-9][-+.\w]{0,40})"?')


class MlflowCodec(JsonCodec):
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
        return f"{self.prefix}/invocations"

    def readiness_requests(self, call: str) -> list[Request]:
        return [self.get("/ping")]

    def says_ready(self, response: Response, call: str) -> bool | None:
        return None if is_hidden(response) else response.ok


def is_hidden(response: Response) -> bool:
    """Whether a host, such as SageMaker or Databricks, may have kept this GET from the server."""
    return has_status(response, NO_SUCH_CALL | {400, 403})


def version_in(response: Response) -> str:
    """The version in a reply from `/version`. Empty if it holds none."""
    found = _VERSION.fullmatch(response.body.strip())
    return found[1].decode() if found and response.ok else ""
