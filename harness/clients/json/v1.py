"""KServe's V1 protocol, which is TensorFlow Serving's REST API."""

import base64
import json
from dataclasses import dataclass
from typing import Any, ClassVar
from urllib.parse import quote

import numpy as np
import orjson

from harness import payloads
from harness._util.text import glimpse
from harness.clients.json.codec import JsonCodec, Labels
from harness.codecs.outputs import Prediction
from harness.codecs.tensors import as_text_array, refuse_where
from harness.errors import MalformedReply, shown_by
from harness.exchange import Request, Response
from harness.rows import Array, Rows, missing

WHOLE_ROUTES = (":predict", ":rawPredict")


@dataclass(frozen=True)
class V1Codec(JsonCodec):
    is_tensorflow: bool = False
    """TensorFlow Serving takes a bare NaN and refuses null. KServe does the opposite."""

    presets: ClassVar = {
        "instances": ("instances", "instances"),
        "values": ("instances", "values"),
        "records": ("instances", "records"),
        "inputs": ("inputs", "inputs"),
    }
    reads_nan = True

    def model_route(self, model: str | None = None) -> str:
        """The route of the target's model and version, or of another model."""
        version = None if model else self.target.version
        route = f"/v1/models/{quote(model or self.target.model, safe='')}"
        if not version:
            return route
        kind = "labels" if version.startswith("labels/") else "versions"
        return f"{route}/{kind}/{quote(version.removeprefix('labels/'), safe='')}"

    @property
    def only_predicts(self) -> bool:
        """Whether the url is the whole route, as on Vertex AI, so that no other is known."""
        return self.url_path.endswith(WHOLE_ROUTES)

    @property
    def path(self) -> str:
        return self.url_path if self.only_predicts else f"{self.prefix}{self.model_route()}:predict"

    def _document(self, response: Response, row_count: int) -> Any:
        document = super()._document(response, row_count)
        with shown_by(response.exchange):
            return _with_bytes(document) if b'"b64"' in response.body else document

    def _spell_bytes(self, rows: Rows) -> Rows:
        if self.is_tensorflow:
            rows = Rows({name: self._without_null(name, c) for name, c in rows.columns.items()})
        return payloads.with_bytes_as(rows, lambda raw: {"b64": base64.b64encode(raw).decode()})

    def _without_null(self, name: str, column: Array) -> Array:
        is_float, stand_ins = column.dtype.kind == "f", self.target.missing
        if not (unfit := ~np.isfinite(column) if is_float else missing(column)).any():
            return column
        spelled, kind = np.ma.getdata(column).astype(object), column.dtype.kind
        if is_float:
            spelled[unfit] = [orjson.Fragment(json.dumps(v)) for v in column[unfit].tolist()]
        elif kind in "iu":  # A file cannot tell whole floats from integers.
            stand_in = stand_ins.integer
            spelled[unfit] = orjson.Fragment("NaN") if stand_in is None else stand_in
        elif kind == "O" and stand_ins.text is not None:
            spelled[unfit] = stand_ins.text
        else:
            refuse_where(unfit, name, column, "which TensorFlow Serving cannot take")
        return spelled

    def _answers(self, document: Any, labels: Labels, path: str | None) -> Prediction:
        if path is None and isinstance(document, dict) and "outputs" in document:
            # The column form's answers get the row form's name, so that the two can be compared.
            beside = {key: value for key, value in document.items() if key != "outputs"}
            document = {"predictions": document["outputs"]} | beside
        return super()._answers(document, labels, path)

    def readiness_requests(self, call: str) -> list[Request]:
        return [] if self.only_predicts else [self.get(self.model_route())]

    def says_ready(self, response: Response, call: str) -> bool:
        try:
            return response.ok and says_ready(self.document(response)) is not False
        except MalformedReply:
            return True  # Without a body that says otherwise, the status decides.


def listed_models(listing: Any) -> list[str]:
    """The names in a reply from `/v1/models`."""
    names = listing.get("models") if isinstance(listing, dict) else None
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def says_ready(status: Any) -> bool | None:
    """What a model's status says, in KServe's form or TensorFlow Serving's. None if in neither."""
    match status:
        case {"ready": bool() | "True" | "False" as ready}:
            return ready in (True, "True")
        case {"model_version_status": list(versions)}:
            return any(isinstance(v, dict) and v.get("state") == "AVAILABLE" for v in versions)
    return None


def _with_bytes(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_bytes(inner) for inner in value]
    if not isinstance(value, dict):
        return value
    if value.keys() != {"b64"}:
        return {key: _with_bytes(inner) for key, inner in value.items()}
    try:
        return as_text_array([base64.b64decode(value["b64"], validate=True)])[0]
    except (ValueError, TypeError):
        raise MalformedReply.because("a `b64` value is not Base64", glimpse(value["b64"])) from None
