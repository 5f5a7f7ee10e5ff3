"""Logged calls of a JSON service, whose rows and answers may stand under any keys."""

from collections.abc import Mapping
from typing import Any

from harness import replies
from harness.codecs import envelope, fields
from harness.data.formats.bodies import rows_in
from harness.data.formats.log.shapes.base import LoggedShape, Row, without_ids
from harness.data.formats.tensor_files import V2Requests
from harness.rows import Array
from harness.target.data import Data

_SAVED_AS = {"split": "dataframe_split", "list": "inputs"}


class JsonShape(LoggedShape):
    def rows(self, body: Any, spec: Data, tensors: V2Requests) -> list[Row]:
        held = envelope.find(body, self.request_path)
        if held is envelope.ABSENT:
            return rows_in(without_ids(body), spec)
        if self.request_path:
            around = envelope.wrap(held, self.request_path, self.request_fields)
            if body != around and without_ids(body) != without_ids(around):
                raise ValueError("its other fields differ, and may bear on the answer")
        match self.encoding:
            case "record":
                return [held | {}]
            case "row" | "value":
                return rows_in({"instances": [held]}, spec)
            case "index":
                held = list(held.values())
            case "dict":
                held = [{n: held[n][label] for n in held} for label in next(iter(held.values()))]
        return rows_in({_SAVED_AS.get(self.encoding, "instances"): held}, spec)

    def _outputs(self, reply: Any, count: int, spec: Data) -> Mapping[str, Array]:
        replies.refuse_error_object(reply)
        if self.is_bare:
            return replies.one_row_json(reply, self.reply_path).outputs
        return replies.dataframe_json(reply, list(map(str, range(count))), self.reply_path).outputs

    def beside(self, reply: Any) -> list[str]:
        if not isinstance(reply, dict):
            return []
        usual = "predictions" if "predictions" in reply else ""
        place = usual if self.reply_path is None else self.reply_path
        return [path for path in fields.leaves(reply) if not path.startswith(place)]
