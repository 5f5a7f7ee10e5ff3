"""A Seldon server for the fake model. It shares no codec with the harness.

Its flags start with `seldon_`. With `seldon_probes` it hosts each probe model under a path prefix.
"""

import email
import json
from base64 import b64encode
from urllib.parse import parse_qs

import numpy as np
from google.protobuf import json_format
from google.protobuf.message import DecodeError

from harness.protos import seldon
from tests.support.fakes.model import BadInput
from tests.support.fakes.seldon_payloads import read_payload, write_payload
from tests.support.fakes.seldon_probes import KINDS, Probe
from tests.support.fakes.serving import Reply, json_reply

_RPCS = {
    "Predict": ("predict", "SeldonMessage", "Seldon Model"),
    "SendFeedback": ("send-feedback", "Feedback", "Seldon Model Router Generic"),
    "Route": ("route", "SeldonMessage", "Router Generic"),
    "Aggregate": ("aggregate", "SeldonMessageList", "Combiner Generic"),
    "TransformInput": ("transform-input", "SeldonMessage", "Transformer Generic"),
    "TransformOutput": ("transform-output", "SeldonMessage", "OutputTransformer Generic"),
}
_ROUTES = {f"/{method}": method for method, _, _ in _RPCS.values()} | {
    "/api/v1.0/predictions": "predict",
    "/api/v0.1/predictions": "predict",
    "/api/v1.0/feedback": "send-feedback",
}
_ONLY_IN_THE_WRAPPER = ("/predict", "/send-feedback", "/health/", "/api/v0.1", "/api/v1.0/health")


class Seldon:
    def __init__(self, model):
        self.model = model
        self.probes = {kind: Probe(kind, self.has) for kind in KINDS}
        self._stuck = set()  # as in the wrapper, each transport has a worker of its own

    def has(self, flag):
        return self.model.has(f"seldon_{flag}")

    def declares(self, urls):
        """Keys to add to the target file, given the url of each protocol served."""
        if not self.has("probes"):
            return {}
        return {"probes": [self._probe_table(kind, urls) for kind in KINDS]}

    def _probe_table(self, kind, urls):
        encodings = ["ndarray", "tensor", "tftensor"]
        metrics = {"counter": "probe_calls", "exclusive": True, "wait": 0.1, "settle": 0.01}
        metrics |= {"wait": 10} if self.has("exports_late") else {}
        return {
            "kind": f"seldon-{kind}",
            "endpoints": [
                {"protocol": protocol, "url": f"{urls[protocol]}/{kind}", "encodings": encodings}
                for protocol in ("seldon-rest", "seldon-grpc")
            ],
            "metrics": metrics | {"urls": [f"{urls['seldon-rest']}/{kind}/metrics"]},
        }

    def _addressed(self, path):
        """The probe that a path names, if any, and the rest of the path."""
        _, first, rest = [*path.split("/", 2), "", ""][:3]
        return (self.probes[first], f"/{rest}") if first in self.probes else (None, path)

    def _answer(self, transport, probe, method, read):
        """A SeldonMessage as JSON, whose `status` holds any failure."""
        try:
            if transport in self._stuck:
                raise RuntimeError("an earlier request broke the worker")
            return probe.answer(method, read()) if probe else self._own_answer(method, read())
        except (BadInput, json.JSONDecodeError, UnicodeDecodeError) as error:
            if self.has("stuck_after_error"):
                self._stuck.add(transport)
            code, info = 500 if self.has("blames_itself") else 400, str(error)
        except RuntimeError as error:
            code, info = 500, str(error)
        flag = 1 if self.has("numeric_enums") else "FAILURE"
        return {"status": {"status": flag, "code": code, "info": info}}

    def _own_answer(self, method, message):
        has = self.has
        if method == "predict":
            return self._predict(message)
        if method == "send-feedback":
            if has("refuses_no_reward") and not message.get("reward"):
                raise BadInput("there is no reward")
            return {}
        if method == "route":
            return {"data": {"ndarray": [[0.5 if has("fractional_branch") else 1]]}}
        return message["seldonMessages"][0] if method == "aggregate" else message

    def _predict(self, message):
        has, table = self.has, read_payload(message, self.has)
        if not isinstance(table, np.ndarray):
            raise BadInput("send an array")
        table, names = np.atleast_2d(table), message["data"].get("names")
        names = names or self.model.columns[:: -1 if has("unnamed_reversed") else 1]
        if table.shape[1] != len(names):
            raise BadInput("the names do not fit the columns")
        columns = dict(zip(names, table.T.tolist(), strict=True))
        if has("fills_columns"):
            columns = {name: [0] * len(table) for name in self.model.columns} | columns
        scores = np.array(self.model.predict(columns)).reshape(-1, 1)
        reply = write_payload(scores, {"data": {"ndarray": []}}, has)
        if has("short_tensor"):
            reply = {"data": {"tensor": {"shape": [len(scores), 2], "values": [*scores.flat]}}}
        if has("echoes_names"):
            reply["data"]["names"] = list(names)
        meta = {"tags": self.model.tags(message.get("meta", {}).get("tags", {}))}
        if has("metrics_in_replies"):
            meta["metrics"] = [{"key": "risk_requests", "value": 1}]
        return reply | {"meta": meta}

    def _metadata(self, transport):
        if self.model.has("silent"):
            return {}
        version = "2" if self.has("stale_grpc_metadata") and transport == "grpc" else "1"
        name = "" if self.has("nameless") else "risk"
        return {"name": name, "versions": [version], "inputs": [{"name": "x", "shape": [-1, 2]}]}

    def rest(self, call):
        has, (path, _, query) = self.has, call.path.partition("?")
        probe, path = self._addressed(path)
        if has("external_api_only") and path.startswith(_ONLY_IN_THE_WRAPPER) and not probe:
            return Reply(404)
        if path == "/metrics" and probe:
            return Reply(200, probe.registry.page())
        if path == "/health/ping":
            return Reply(200, b"<html>" if has("no_pong") else b"pong")
        if path.endswith("/health/status"):
            return json_reply({"strData": "fine"}, 503 if has("unhealthy") else 200)
        if path in ("/metadata", "/api/v1.0/metadata"):
            return json_reply(self._metadata("rest"))
        if path not in _ROUTES or (
            has("no_model_service") and path in ("/predict", "/send-feedback")
        ):
            return Reply(500 if has("unknown_is_internal") else 404)
        return self._as_http(
            self._answer("rest", probe, _ROUTES[path], lambda: self._read(call, query))
        )

    def _read(self, call, query):
        content_type = call.headers.get("content-type", "")
        if self.has("json_only") or content_type.startswith("application/json"):
            return json.loads(call.body)
        if not content_type.startswith("multipart/"):
            return json.loads(parse_qs(call.body.decode() or query).get("json", [""])[0])
        form = email.message_from_bytes(
            f"content-type: {content_type}\r\n\r\n".encode() + call.body
        )
        readers = {"strData": bytes.decode, "binData": lambda part: b64encode(part).decode()}
        parts = {
            part.get_param("name", header="content-disposition"): part
            for part in form.get_payload()
        }
        return {
            name: readers.get(name, json.loads)(part.get_payload(decode=True))
            for name, part in parts.items()
        }

    def _as_http(self, message):
        has, status = self.has, message.get("status", {}).get("code", 200)
        status = 422 if status == 400 and has("unprocessable") else status
        if status != 200 and has("html_errors"):
            return Reply(status, b"<h1>Error</h1>")
        if has("spells_everything_out"):
            success = {"code": 200, "info": "", "reason": "", "status": "SUCCESS"}
            message = {"status": success, "customData": None, "servedBy": "fake"} | message
        reply = json_reply(message, 200 if has("errors_as_success") else status)
        if has("spells_everything_out"):
            return Reply(
                reply.status,
                iter([reply.body]),
                {"content-type": "Application/JSON; charset=UTF-8"},
            )
        return Reply(reply.status, reply.body) if has("no_content_type") else reply

    def grpc(self, call):
        has, (probe, path) = self.has, self._addressed(call.path)
        service, _, name = path.removeprefix("/seldon.protos.").partition("/")
        if (
            (service == "Model" and has("no_model_service"))
            or (service == "Generic" and has("no_generic_service"))
            or (service != "Seldon" and has("external_api_only") and not probe)
        ):
            return Reply("UNIMPLEMENTED")
        if (service, name) in (("Seldon", "ModelMetadata"), ("Model", "Metadata")):
            return _proto_reply(self._metadata("grpc"), seldon.SeldonModelMetadata)
        if name not in _RPCS or service not in _RPCS[name][2].split():
            return Reply("INTERNAL" if has("unknown_is_internal") else "UNIMPLEMENTED")
        method, request_name, _ = _RPCS[name]
        try:
            request = getattr(seldon, request_name).FromString(call.body)
        except DecodeError:
            return Reply("INTERNAL", b"the request does not parse")
        return self._as_grpc(self._answer("grpc", probe, method, lambda: _as_json(request)))

    def _as_grpc(self, message):
        if "status" not in message or self.has("failure_in_message"):
            return _proto_reply(message, seldon.SeldonMessage)
        code = "INVALID_ARGUMENT" if message["status"]["code"] == 400 else "INTERNAL"
        code = "UNKNOWN" if self.has("always_unknown") else code
        return Reply(code, message["status"]["info"].encode())


def _as_json(message):
    try:
        return json_format.MessageToDict(message)
    except (ValueError, json_format.Error) as error:  # NaN in an ndarray has no JSON form
        raise BadInput(str(error)) from None


def _proto_reply(document, message_class):
    return Reply("OK", json_format.ParseDict(document, message_class()).SerializeToString())
