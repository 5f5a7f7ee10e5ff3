"""The probe models: each row's answer is its `value`, after its `pause`, unless it says `fail`."""

from collections.abc import Sequence
from typing import Any

from harness.clients import Request
from harness.clients.json.dataframe_client import DataFrameClient
from harness.codecs.outputs import Prediction
from harness.rows import Rows, cells
from harness.suite.check import Violation
from harness.suite.checks.dataframe.contract import frame

ECHO = "dataframe-echo"
STREAM = "dataframe-stream"


def probe_request(
    client: DataFrameClient,
    values: Sequence[Any],
    *,
    pauses: Sequence[float] | None = None,
    failing: int | None = None,
) -> Request:
    rows = Rows(
        {
            "value": values,
            "pause": pauses or [0.0] * len(values),
            "fail": [row == failing for row in range(len(values))],
        }
    )
    return frame(client, rows)


def require_echoed(prediction: Prediction, values: Sequence[Any]) -> list[Any]:
    """The values as they came back."""
    echoed = cells(next(iter(prediction.outputs.values())).ravel())
    if echoed != list(values):
        raise Violation("the probe's values came back changed", expected=values, received=echoed)
    return echoed
