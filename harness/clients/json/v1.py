"""KServe's V1 protocol, which is TensorFlow Serving's REST API."""

import base64
from typing import Any, ClassVar
from urllib.parse import quote

from harness import payloads
from harness._util.text import glimpse
from harness.clients.json.codec import JsonCodec, Labels
from harness.codecs.outputs import Prediction
from harness.codecs.tensors import as_text_array
from harness.errors import MalformedReply, shown_by
from harness.exchange import Request, Response
from harness.rows import Rows


class V1Codec(JsonCodec):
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
        return f"{route}/versions/{quote(version, safe='')}" if version else route

    @property
    def path(self) -> str:
        return f"{self.prefix}{self.model_route()}:predict"

    def document(self, response: Response) -> Any:
        document = super().document(response)
        with shown_by(response.exchange):
            return _with_bytes(document) if b'"b64"' in response.body else document

    def _spell_bytes(self, rows: Rows) -> Rows:
        return payloads.with_bytes_as(rows, lambda raw: {"b64": base64.b64encode(raw).decode()})

    def _answers(self, document: Any, labels: Labels, path: str | None) -> Prediction:
        if path is None and isinstance(document, dict) and "outputs" in document:
            # The column form's answers get the row form's name, so that the two can be compared.
            beside = {key: value for key, value in document.items() if key != "outputs"}
            document = {"predictions": document["outputs"]} | beside
        return super()._answers(document, labels, path)

    def readiness_requests(self, call: str) -> list[Request]:
        return [self.get(self.model_route())]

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
