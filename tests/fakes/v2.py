"""A V2 server for the fake model. It shares no codec with the harness."""

import json
import struct

from harness.protos import inference
from tests.fakes.model import BadInput
from tests.fakes.serving import Reply, json_reply


class V2:
    def __init__(self, model):
        self.model = model

    def declares(self, urls):
        """Keys to add to the target file, given the url of each protocol served."""
        return {}

    def _metadata(self):
        kinds = {"size": "FP64", "age": "FP64", "city": "BYTES"}
        return {
            "name": "risk",
            "platform": "fake",
            "inputs": [
                {"name": n, "datatype": kinds[n], "shape": [-1]} for n in self.model.columns
            ],
            "outputs": [{"name": "score", "datatype": "FP64", "shape": [-1, 1]}],
        }

    def rest(self, call):
        if call.path == "/v2/models/risk":
            return json_reply(self._metadata())
        if call.path == "/v2/models/risk/ready":
            return Reply(200)
        if call.path != "/v2/models/risk/infer":
            return json_reply({"error": "not found"}, 404)
        request = json.loads(call.body)
        try:
            scores = self.model.predict({i["name"]: i["data"] for i in request["inputs"]})
        except BadInput as error:
            return json_reply({"error": str(error)}, 400)
        output = {"name": "score", "datatype": "FP64", "shape": [len(scores), 1], "data": scores}
        tags = self.model.tags(request.get("parameters", {}))
        return json_reply({"model_name": "risk", "outputs": [output], "parameters": tags})

    def grpc(self, call):
        method = call.path.removeprefix("/inference.GRPCInferenceService/")
        if method == "ModelMetadata":
            reply = inference.ModelMetadataResponse(**self._metadata())
        elif method == "ModelReady":
            reply = inference.ModelReadyResponse(ready=True)
        elif method == "ModelInfer":
            try:
                reply = self._infer(inference.ModelInferRequest.FromString(call.body))
            except BadInput as error:
                return Reply("INVALID_ARGUMENT", str(error).encode())
        else:
            return Reply("UNIMPLEMENTED")
        return Reply("OK", reply.SerializeToString())

    def _infer(self, request):
        raws = request.raw_input_contents or [None] * len(request.inputs)
        columns = {i.name: _values(i, raw) for i, raw in zip(request.inputs, raws, strict=True)}
        scores = self.model.predict(columns)
        reply = inference.ModelInferResponse(model_name="risk", id=request.id)
        output = reply.outputs.add(name="score", datatype="FP64", shape=[len(scores), 1])
        output.contents.fp64_contents.extend(scores)
        sent = {key: value.ListFields()[0][1] for key, value in request.parameters.items()}
        for key, value in self.model.tags(sent).items():
            field = {str: "string_param", int: "int64_param", bool: "bool_param"}[type(value)]
            setattr(reply.parameters[key], field, value)
        return reply


def _values(tensor, raw):
    if raw is None:
        return [*tensor.contents.fp64_contents, *map(bytes.decode, tensor.contents.bytes_contents)]
    if tensor.datatype == "FP64":
        return list(struct.unpack(f"<{len(raw) // 8}d", raw))
    texts = []
    while raw:
        end = 4 + int.from_bytes(raw[:4], "little")
        texts.append(raw[4:end].decode())
        raw = raw[end:]
    return texts
