"""What the log reader needs to know about the bodies of any protocol."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from harness.codecs import fields, outputs
from harness.data.formats.tensor_files import V2Requests
from harness.protocols import Protocol
from harness.rows import Array, cells
from harness.target.data import Data

Row = dict[str, Any]


@dataclass(frozen=True)
class LoggedShape(ABC):
    """The keys of an endpoint that would send such requests and read such replies."""

    protocol: Protocol
    encoding: str
    request_path: str = ""
    request_fields: dict[str, Any] = field(default_factory=dict)
    reply_path: str | None = None
    is_bare: bool = False
    """Whether a reply is one row's answer, with no list around it."""
    has_tensors: ClassVar[bool] = False
    """Whether a row holds typed arrays, and not JSON values."""

    @abstractmethod
    def rows(self, body: Any, spec: Data, tensors: V2Requests) -> list[Row]: ...

    @abstractmethod
    def _outputs(self, reply: Any, count: int, spec: Data) -> Mapping[str, Array]: ...

    def answers(self, reply: Any, count: int, spec: Data) -> list[Row]:
        """For each of `count` rows, the outputs that have an entry for every row."""
        found = self._outputs(reply, count, spec)
        columns = {name: cells(a) for name, a in found.items() if a.shape[:1] == (count,)}
        if not columns:
            raise ValueError("it has no answer for each row")
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def beside(self, reply: Any) -> list[str]:
        """The fields of a reply that are outside the place of the answers."""
        return []

    def _by_row(self, prediction: outputs.Prediction, spec: Data) -> Mapping[str, Array]:
        if not self.is_bare:
            return prediction.outputs
        return outputs.select(prediction, {}, 1, unbatched=True, batch_axis=spec.batch_axis)


def without_ids(body: Any) -> Any:
    if not isinstance(body, dict):
        return body
    return {key: value for key, value in body.items() if not fields.names_a_call(key)}
