"""A Seldon server for the fake model. It shares no codec with the harness."""

import json

from google.protobuf import json_format

from harness.protos import seldon
from tests.fakes.model import BadInput
from tests.fakes.serving import Reply, json_reply


class Seldon:
    def __init__(self, model):
        self.model = model

    def declares(self, urls):
        """Keys to add to the target file, given the url of each protocol served."""
        return {}

    def _predict(self, message):
        data = message["data"]
        if "tensor" in data:
            values, width = data["tensor"]["values"], data["tensor"]["shape"][1]
            rows = [values[start : start + width] for start in range(0, len(values), width)]
        else:
            rows = data["ndarray"]
        scores = self.model.predict(dict(zip(data["names"], zip(*rows, strict=True), strict=True)))
        return {
            "data": {"names": ["t:0"], "ndarray": [[score] for score in scores]},
            "meta": {"tags": self.model.tags(message.get("meta", {}).get("tags", {}))},
        }

    def rest(self, call):
        if call.path == "/health/ping":
            return Reply(200, b"pong")
        if call.path != "/api/v1.0/predictions":
            return Reply(404)
        try:
            return json_reply(self._predict(json.loads(call.body)))
        except BadInput as error:
            return json_reply({"status": {"status": "FAILURE", "info": str(error)}}, 400)

    def grpc(self, call):
        if call.path == "/seldon.protos.Seldon/ModelMetadata":
            return Reply("OK")
        if call.path != "/seldon.protos.Seldon/Predict":
            return Reply("UNIMPLEMENTED")
        try:
            reply = self._predict(
                json_format.MessageToDict(seldon.SeldonMessage.FromString(call.body))
            )
        except BadInput as error:
            return Reply("INVALID_ARGUMENT", str(error).encode())
        return Reply("OK", json_format.ParseDict(reply, seldon.SeldonMessage()).SerializeToString())
