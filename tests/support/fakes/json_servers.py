"""MLflow, V1 and an app with a JSON shape of its own. They share no codec with the harness.

Flags plant faults; tests/proof/test_json_servers.py says which check catches each.
"""

import json
import re

from tests.support.fakes.model import BadInput
from tests.support.fakes.serving import Reply, json_reply

_UNREADABLE = (BadInput, ValueError, TypeError, LookupError, AttributeError)


class _Server:
    def __init__(self, model):
        self.model, self.has = model, model.has

    def declares(self, urls):
        return {"tags": None}

    def _scores(self, rows):
        """For rows that are objects or lists."""
        names = self.model.columns
        rows = [r if isinstance(r, dict) else dict(zip(names, r, strict=True)) for r in rows]
        return self.model.predict({name: [row[name] for row in rows] for name in rows[0]})

    def _column_scores(self, inputs):
        if isinstance(inputs, list):
            return self._scores(inputs)
        return self.model.predict(inputs)

    def _refusal(self, reason, status=400):
        if self.has("text_errors"):
            return Reply(status, reason.encode(), {"content-type": "text/plain"})
        status = 200 if self.has("errors_succeed") else 500 if self.has("errors_crash") else status
        return json_reply({"error": reason}, status)


class Mlflow(_Server):
    def rest(self, call):
        if call.method == "GET":
            pages = {"/ping": b"\n", "/health": b"\n", "/version": b"3.1.0"}
            if call.path not in pages or self.has(f"no_{call.path[1:]}"):
                return Reply(405 if call.path == "/invocations" else 404)
            return Reply(200, b"" if self.has("blank_version") else pages[call.path])
        if call.path != "/invocations":
            return Reply(404)
        try:
            body = json.loads(call.body)
            body.pop("params", None)
            ((key, value),) = body.items()
            if key == "dataframe_split":
                value = [dict(zip(value["columns"], row, strict=True)) for row in value["data"]]
            elif key not in ("dataframe_records", "instances", "inputs"):
                raise BadInput(f"no such format: {key}")
            scores = self._column_scores(value)
        except _UNREADABLE as error:
            return self._refusal(repr(error))
        if key == "dataframe_records" and self.has("reverses_records"):
            scores.reverse()
        return json_reply({"predictions": scores})


class V1(_Server):
    """KServe's form, or TensorFlow Serving's with the flag `tensorflow`."""

    def declares(self, urls):
        if not self.has("tensorflow"):
            return super().declares(urls)
        encodings = ["instances", "inputs", "values", "records"]
        endpoint = {"protocol": "v1-rest", "url": urls["v1-rest"], "encodings": encodings}
        return super().declares(urls) | {"endpoints": [endpoint]}

    def rest(self, call):
        route = call.path.partition(":")[0]
        if route == "/v1/models" and not self.has("tensorflow"):
            return json_reply({"models": ["other" if self.has("unlisted") else "risk"]})
        is_known = re.fullmatch(r"/v1/models/risk(/versions/[13])?", route)
        if not (is_known or (self.has("any_model") and route.startswith("/v1/models/"))):
            return self._refusal("no such model", 404)
        if call.method == "GET":
            return self._status()
        try:
            body = json.loads(call.body)
            if "inputs" in body and self.has("tensorflow"):
                key = "predictions" if self.has("one_reply_key") else "outputs"
                return json_reply({key: self._column_scores(body["inputs"])})
            scores = self._scores(body["instances"])
        except _UNREADABLE as error:
            return self._refusal(repr(error))
        return json_reply(scores if self.has("bare_reply") else {"predictions": scores})

    def _status(self):
        if self.has("empty_status"):
            return json_reply({})
        if self.has("tensorflow"):
            state = "LOADING" if self.has("never_ready") else "AVAILABLE"
            return json_reply({"model_version_status": [{"version": "3", "state": state}]})
        return json_reply({"name": "risk", "ready": not self.has("never_ready")})


class App(_Server):
    """Takes one record under `features`, as a FastAPI app might."""

    def declares(self, urls):
        own = {"encodings": ["record"], "request_path": "features", "ready_path": "/ready"}
        endpoints = [
            {"protocol": protocol, "url": f"{url}/score"} | own
            if protocol == "json"
            else {"protocol": protocol, "url": url}
            for protocol, url in urls.items()
        ]
        return {"endpoints": endpoints, "tags": {"expected": {"model_version": "7"}}}

    def rest(self, call):
        if call.method == "GET":
            return Reply(200 if call.path == "/ready" else 404)
        try:
            (score,) = self._scores([json.loads(call.body)["features"]])
        except _UNREADABLE as error:
            return self._refusal(repr(error), 422)
        return json_reply({"score": score, "model_version": "6" if self.has("stale") else "7"})
