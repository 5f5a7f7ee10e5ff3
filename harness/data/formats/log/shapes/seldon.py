"""Logged calls of Seldon's protocol."""

from collections.abc import Mapping
from typing import Any

from harness import replies
from harness.data.formats.bodies import rows_in, rows_key
from harness.data.formats.log.shapes.base import LoggedShape, Row, without_ids
from harness.data.formats.tensor_files import V2Requests
from harness.protocols import WHOLE_MESSAGES
from harness.rows import Array
from harness.target.data import Data


class SeldonShape(LoggedShape):
    def rows(self, body: Any, spec: Data, tensors: V2Requests) -> list[Row]:
        return rows_in(without_ids(body), spec)

    def _outputs(self, reply: Any, count: int, spec: Data) -> Mapping[str, Array]:
        return self._by_row(replies.seldon_json(reply), spec)


def shape_of(request: Any) -> SeldonShape | None:
    if (key := rows_key(without_ids(request))) not in ("data", *WHOLE_MESSAGES):
        return None
    encoding = key if key != "data" else "tensor" if "tensor" in request[key] else "ndarray"
    return SeldonShape("seldon-rest", encoding)
