"""KServe's V1 protocol, which is TensorFlow Serving's REST API."""

import base64
import re
from typing import Any, ClassVar
from urllib.parse import quote, unquote

from harness import payloads
from harness._util.text import glimpse, sanitize
from harness.clients.discovery import Description, Inquiry, Match, Route
from harness.clients.json import JsonClient, Labels
from harness.clients.transport.exchange import Response
from harness.codecs.outputs import Prediction
from harness.codecs.tensors import as_text_array
from harness.errors import HarnessError, MalformedReply
from harness.rows import Rows

_OWN_ROUTE = re.compile(
    r"/v1/models(?:/(?P<model>[^/:]+)(?:/versions/(?P<version>[^/:]+))?(?::predict)?)?$"
)


class V1RestClient(JsonClient):
    presets: ClassVar = {
        "instances": ("instances", "instances"),
        "values": ("instances", "values"),
        "records": ("instances", "records"),
        "inputs": ("inputs", "inputs"),
    }
    reads_nan = True

    @classmethod
    def routes(cls, path: str) -> list[Route]:
        path = path.rstrip("/")
        if not (own := _OWN_ROUTE.search(path)):
            return [Route(path)]
        named = {key: unquote(part) for key, part in own.groupdict().items() if part}
        return [Route(path[: own.start()], Match.OWN_ROUTE, target_keys=named)]

    def describe(self, inquiry: Inquiry) -> Description | None:
        models = (
            [inquiry.model]
            if inquiry.model
            else listed_models(inquiry.ask(self, self.get("/v1/models")))
        )
        if not models:
            return None
        route = self.model_route(None if inquiry.model else models[0])
        if says_ready(inquiry.ask(self, self.get(route))) is None:
            return None
        if len(models) > 1:
            hosted = sanitize(", ".join(models))
            raise HarnessError(f"{inquiry.url} speaks V1 and hosts {hosted}; name one with --model")
        return Description(models[0])

    def model_route(self, model: str | None = None) -> str:
        """The route of the target's model and version, or of another model."""
        version = None if model else self.target.version
        route = f"/v1/models/{quote(model or self.target.model, safe='')}"
        return f"{route}/versions/{quote(version, safe='')}" if version else route

    @property
    def path(self) -> str:
        return f"{self.address.prefix}{self.model_route()}:predict"

    def document(self, response: Response) -> Any:
        document = super().document(response)
        return _with_bytes(document) if b'"b64"' in response.body else document

    def _spell_bytes(self, rows: Rows) -> Rows:
        return payloads.with_bytes_as(rows, lambda raw: {"b64": base64.b64encode(raw).decode()})

    def _answers(self, document: Any, labels: Labels, path: str | None) -> Prediction:
        if path is None and isinstance(document, dict) and "outputs" in document:
            # The column form's answers get the row form's name, so that the two can be compared.
            document = {"predictions": document["outputs"]} | document
        return super()._answers(document, labels, path)

    def _ready(self, timeout: float | None, call: str) -> bool:
        response = self.send(self.get(self.model_route()), timeout)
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
        raise MalformedReply(f"a `b64` value is not Base64: {glimpse(value['b64'])}") from None
