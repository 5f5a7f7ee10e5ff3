"""Logged calls of the Open Inference Protocol."""

from collections.abc import Mapping
from typing import Any

from harness import replies
from harness.data.formats.log.shapes.base import LoggedShape, Row
from harness.data.formats.tensor_files import V2Requests, is_v2_request
from harness.rows import Array
from harness.target.data import Data


class V2Shape(LoggedShape):
    has_tensors = True

    def rows(self, body: Any, spec: Data, tensors: V2Requests) -> list[Row]:
        return tensors.rows(body)

    def _outputs(self, reply: Any, count: int, spec: Data) -> Mapping[str, Array]:
        return self._by_row(replies.v2_json(reply), spec)


def shape_of(request: Any) -> V2Shape | None:
    return V2Shape("v2-rest", "json") if is_v2_request(request) else None
