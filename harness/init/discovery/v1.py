"""How `init` finds a V1 server and its model."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from harness._util.text import sanitize
from harness.clients.json.v1 import WHOLE_ROUTES, V1Codec, listed_models, says_ready
from harness.codecs import envelope
from harness.errors import HarnessError
from harness.init.discovery.base import (
    Description,
    Discovery,
    Feature,
    Inquiry,
    Match,
    Route,
)
from harness.reasons import Reason

_OWN_ROUTE = re.compile(
    r"/v1/models(?:/(?P<model>[^/:]+)"
    r"(?:/(?:versions/|(?=labels/))(?P<version>(?:labels/)?[^/:]+))?(?::predict|/metadata)?)?$"
)
_DATATYPES = {"DT_FLOAT": "FP32", "DT_DOUBLE": "FP64", "DT_HALF": "FP16", "DT_STRING": "BYTES"}
_DATATYPES |= {f"DT_{name}": name for name in ("BOOL", "INT8", "UINT8", "INT16", "INT32", "INT64")}


class V1Discovery(Discovery):
    has_usual_encoding = False

    @classmethod
    def routes(cls, path: str) -> list[Route]:
        path = path.rstrip("/")
        if not (own := _OWN_ROUTE.search(path)):
            if not path.endswith(WHOLE_ROUTES):
                return [Route(path)]
            model = unquote(path.rpartition("/")[2].rpartition(":")[0])
            return [Route(path, Match.OWN_ROUTE, target_keys={"model": model})]
        named = {key: unquote(part) for key, part in own.groupdict().items() if part}
        return [Route(path[: own.start()], Match.OWN_ROUTE, target_keys=named)]

    def describe(self, inquiry: Inquiry) -> Description | None:
        codec = self.client.bare_codec
        assert isinstance(codec, V1Codec)
        if codec.only_predicts:
            return None
        models = (
            [inquiry.model]
            if inquiry.model
            else listed_models(inquiry.ask(self.client, self.client.get("/v1/models")))
        )
        if not models:
            return None
        route = codec.model_route(None if inquiry.model else models[0])
        if says_ready(status := inquiry.ask(self.client, self.client.get(route))) is None:
            return None
        if len(models) > 1:
            hosted = sanitize(", ".join(models))
            raise HarnessError(
                Reason(
                    "which-model",
                    f"{inquiry.url} speaks V1 and hosts {hosted}",
                    advice="name one with --model",
                )
            )
        if "model_version_status" not in status:
            return Description(models[0])
        metadata = inquiry.ask(self.client, self.client.get(f"{route}/metadata"))
        name = self.endpoint.request_fields.get("signature_name", "serving_default")
        inputs = envelope.find(metadata, f"metadata.signature_def.signature_def.{name}.inputs")
        features = list(_features(inputs)) if isinstance(inputs, dict) else []
        # A signature that was understood only in part would make up rows that cannot work.
        return Description(
            models[0], features=features if features and len(features) == len(inputs) else []
        )


def _features(inputs: dict[str, Any]) -> Iterator[Feature]:
    """From TensorFlow Serving's signature, in which sizes are strings and the first counts rows."""
    for name, tensor in inputs.items():
        match tensor:
            case {"dtype": str(dtype), "tensor_shape": {"dim": [_, *axes]}} if dtype in _DATATYPES:
                sizes = [str(envelope.find(axis, "size")) for axis in axes]
                if all(re.fullmatch("-1|[0-9]{1,9}", size) for size in sizes):
                    yield Feature(name, _DATATYPES[dtype], tuple(map(int, sizes)))
