"""A V2 server for the fake model. It shares no codec with the harness.

The model's flags plant faults, switch on unusual but legal habits, and add parts: `v2_probes`,
`two_outputs`, `columns` (inputs of shape [N, 1]), `versions` and `binary`.
"""

import math
import random
import re
import struct
import uuid

from harness.protos import inference
from tests.support.fakes import v2_wire
from tests.support.fakes.model import BadInput
from tests.support.fakes.serving import Hangup, Reply, json_reply
from tests.support.fakes.v2_echo import Crash, declared_inputs, echo
from tests.support.fakes.v2_wire import Message, Tensor

_ROUTE = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?(/ready|/infer)?")
_UNREADABLE = (ValueError, KeyError, TypeError, OverflowError, struct.error)
# Below this prefix is a second server, whose one model never becomes ready.
_UNREADY = "/unready"


class NotFound(Exception):
    pass


class V2:
    def __init__(self, model):
        self.model, self.has = model, model.has
        self._last_id, self._poisoned = None, False

    def declares(self, urls):
        """Keys to add to the target file, given the url of each protocol served."""
        keys = {"outputs": ["score"]} if self.has("two_outputs") else {}
        if self.has("v2_probes"):
            own = {protocol: url for protocol, url in urls.items() if protocol.startswith("v2")}
            keys["probes"] = [
                {
                    "kind": f"v2-{model}",
                    "model": model,
                    "endpoints": [{"protocol": p, "url": url + prefix} for p, url in own.items()],
                }
                for model, prefix in (("echo", ""), ("unready", _UNREADY))
            ]
        return keys

    def rest(self, call):
        try:
            return self._rest(call)
        except (NotFound, BadInput, Crash) as error:
            status = {NotFound: 404, BadInput: 422 if self.has("odd_codes") else 400, Crash: 500}
            return self._rest_error(status[type(error)], str(error))

    def _rest_error(self, status, text):
        if status == 400 and self.has("hangs_up"):
            raise Hangup
        if status == 400 and self.has("blames_itself"):
            status = 500
        if self.has("html_errors"):
            return Reply(status, b"<h1>Error</h1>")
        key = "detail" if self.has("detail_errors") else "error"
        return json_reply({key: text}, 200 if self.has("errors_as_success") else status)

    def _rest(self, call):
        path = call.path.removeprefix(_UNREADY)
        is_unready = path != call.path
        if path == "/v2/health/live":
            return self._health("live", not self.has("never_live"))
        if path == "/v2/health/ready" and not self.has("no_ready_call"):
            return self._health("ready", self._server_is_ready(is_unready))
        if path == ("/v2/" if self.has("slash_metadata") else "/v2"):
            return json_reply(self._server_metadata())
        if not (match := _ROUTE.fullmatch(path)):
            raise NotFound("no such route")
        model, version, action = match.groups()
        if version and self.has("no_version_routes"):
            return Reply(404, b"404 page not found")
        if action == "/ready":
            return self._health("ready", self._model_is_ready(model, version))
        if action is None:
            return json_reply(self._metadata(model, version))
        if self.has("needs_version") and not version:
            raise BadInput("name a version")
        request = self._read(v2_wire.read_rest, call)
        request.model, request.version = model, version
        return v2_wire.write_rest(self._infer(request), request, self.has)

    def _health(self, key, value):
        if self.has("health_bodies"):
            return json_reply({key: value}, 200 if value else 503)
        if self.has("health_by_body") or self.has("unready_by_body"):
            return json_reply({key: value})
        if self.has("health_body_lies"):
            return json_reply({key: not value}, 200 if value else 503)
        return Reply(200 if value else 500 if self.has("unready_as_500") else 400)

    def grpc(self, call):
        try:
            return self._grpc(call)
        except (NotFound, BadInput, Crash) as error:
            if self.has("errors_as_success"):
                return Reply("OK")
            bad = "FAILED_PRECONDITION" if self.has("odd_codes") else "INVALID_ARGUMENT"
            if self.has("blames_itself") or self.has("grpc_blames_itself"):
                bad = "INTERNAL"
            code = {NotFound: "NOT_FOUND", BadInput: bad, Crash: "INTERNAL"}[type(error)]
            return Reply(code, str(error).encode())

    def _grpc(self, call):
        service, _, method = call.path.removeprefix(_UNREADY).rpartition("/")
        if service != "/inference.GRPCInferenceService":
            return Reply("UNIMPLEMENTED")
        if method == "ModelInfer":
            request = self._read(v2_wire.read_grpc, call.body)
            if self.has("no_default_version") and not request.version:
                raise NotFound("name a version")
            return v2_wire.write_grpc(self._infer(request), request, self.has)
        if method == "ServerLive":
            fields = {"live": not self.has("never_live")}
        elif method == "ServerReady" and not self.has("no_ready_call"):
            fields = {"ready": self._server_is_ready(call.path.startswith(_UNREADY))}
        elif method == "ServerMetadata" and not self.has("no_extensions"):
            fields = self._server_metadata()
        elif method == "ModelReady":
            asked = inference.ModelReadyRequest.FromString(call.body)
            fields = {"ready": self._model_is_ready(asked.name, asked.version)}
        elif method == "ModelMetadata":
            asked = inference.ModelMetadataRequest.FromString(call.body)
            fields = self._metadata(asked.name, asked.version)
            if self.has("grpc_declares_less"):
                del fields["outputs"]
        else:
            return Reply("UNIMPLEMENTED")
        return Reply("OK", getattr(inference, f"{method}Response")(**fields).SerializeToString())

    def _read(self, reader, source):
        try:
            return reader(source, self.has)
        except _UNREADABLE as error:
            raise BadInput(f"unreadable request: {error!r}") from None

    def _server_is_ready(self, is_unready):
        return self.has("always_ready") or not (is_unready or self.has("other_model_unready"))

    def _model_is_ready(self, model, version):
        if self.has("always_ready"):
            return True
        if model == "unready" or (self.has("health_by_body") and model not in ("risk", "echo")):
            return False
        self._find(model, version)
        return not self.has("model_never_ready")

    def _find(self, model, version):
        if model not in ("risk", "echo", "unready") and not self.has("any_model"):
            raise NotFound(f"no model {model}")
        served = ("1", "2") if self.has("versions") and not self.has("lists_lost_version") else ()
        if version and version not in served and not self.has("ignores_version"):
            raise NotFound(f"no version {version}")

    def _server_metadata(self):
        metadata = {"name": "" if self.has("nameless") else "fake", "version": "1"}
        extensions = ["binary_tensor_data"] if self.has("binary") else []
        return metadata if self.has("no_extensions") else metadata | {"extensions": extensions}

    def _metadata(self, model, version):
        self._find(model, version)
        has = self.has
        if model == "unready" and has("unloaded_has_no_metadata"):
            raise NotFound("the model is not loaded")
        if model == "echo" and (inputs := declared_inputs(has)):
            return {"name": model, "platform": "fake", "inputs": inputs}
        kinds = {"size": "FP64", "age": "FP64", "city": "BYTES"}
        shape = [-1, 1] if has("columns") else [-1]
        shape = [-2] if has("impossible_input") else shape
        datatype = "FLOAT" if has("unknown_datatype") else "FP32" if has("lying_type") else "FP64"
        datatype = "BF16" if has("bf16") else datatype
        score = {"name": "score", "datatype": datatype, "shape": [-1, 1][: 2 - has("lying_rank")]}
        label = {"name": "label", "datatype": "BOOL", "shape": [-1]}
        metadata = {"name": "" if has("nameless") else model, "platform": "fake"}
        if has("versions") or has("null_fields"):
            metadata["versions"] = ["1", "2"] if has("versions") else None
        if not has("no_signature"):
            columns = self.model.columns
            metadata["inputs"] = [
                {"name": n, "datatype": kinds[n], "shape": shape} for n in columns
            ]
            metadata["outputs"] = [score, label] if has("two_outputs") else [score]
        return metadata

    def _infer(self, request):
        if self._poisoned:
            raise Crash("broken by an earlier request")
        self._find(request.model, request.version)
        try:
            self._validate(request)
            reply = echo(request, self.has) if request.model == "echo" else self._predict(request)
        except BadInput:
            self._poisoned = self.has("poisoned_by_bad_input")
            raise
        reply.id, reply.tensors = self._reply_id(request.id), self._selected(request, reply.tensors)
        return reply

    def _validate(self, request):
        if len({tensor.name for tensor in request.tensors}) < len(request.tensors):
            raise BadInput("an input is named twice")
        for tensor in () if self.has("ignores_shape") else request.tensors:
            if min(tensor.shape, default=0) < 0 or math.prod(tensor.shape) != len(tensor.values):
                raise BadInput(f"the data of {tensor.name} does not fit its shape")
        places = [request, *request.tensors]
        if self.has("refuses_parameters") and (
            any(place.parameters for place in places) or any(request.wanted.values())
        ):
            raise BadInput("unknown parameter")

    def _predict(self, request):
        has, columns = self.has, {}
        for tensor in request.tensors:
            if tensor.shape[1:] not in ([], [1]):
                raise BadInput(f"{tensor.name} is not a column")
            values = [v.decode() if isinstance(v, bytes) else v for v in tensor.values]
            is_misread = has("misreads_columns") and len(tensor.shape) == 2
            columns[tensor.name] = values[::-1] if is_misread else values
        scores = self.model.predict(columns)
        if has("output_depends_on_request") and len(request.wanted) == 1:
            scores = [round(score) * 1.0 for score in scores]
        rows = -1 if has("negative_shape") else len(scores) + has("miscounts")
        tensors = [Tensor("score", "BF16" if has("bf16") else "FP64", [rows, 1], scores)]
        if has("two_outputs"):
            tensors.append(Tensor("label", "BOOL", [len(scores)], [s > 0.5 for s in scores]))
        if has("timing_output"):
            tensors.append(Tensor("took", "FP64", [1], [random.random()]))
        if has("returns_inputs"):
            tensors = request.tensors
        sent = {k: v for k, v in request.parameters.items() if k != "binary_data_output"}
        tags = self.model.tags(sent) | ({"nested": {"a": 1}} if has("nested_parameter") else {})
        name = "" if has("nameless") else "risk_7" if has("routed_name") else "risk"
        return Message(tensors, name, self._reply_version(request.version), parameters=tags)

    def _reply_version(self, asked):
        if self.has("silent"):
            return None
        if self.has("numeric_version"):
            return 1
        if self.has("phantom_version") or self.has("ignores_version"):
            return "9"
        return (asked or "2") if self.has("versions") else None

    def _reply_id(self, sent):
        if self.has("silent"):
            return None
        if sent and self.has("ascii_ids") and not sent.isascii():
            raise Crash("cannot encode the id")
        if sent and self.has("one_line_ids"):
            return sent.splitlines()[0]
        if self.has("sticky_id"):
            sent = self._last_id = sent or self._last_id
        if self.has("own_ids") or (self.has("generates_ids") and not sent):
            return uuid.uuid4().hex
        return sent

    def _selected(self, request, tensors):
        by_name = {tensor.name: tensor for tensor in tensors}
        if unknown := request.wanted.keys() - by_name.keys():
            raise BadInput(f"no output {unknown}")
        if self.has("first_output_only"):
            return tensors[:1]
        if request.wanted and not self.has("ignores_outputs"):
            tensors = [by_name[name] for name in request.wanted]
        return tensors[::-1] if self.has("reversed_outputs") else tensors
