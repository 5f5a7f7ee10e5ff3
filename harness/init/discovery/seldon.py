"""How `init` finds a Seldon server, and the inputs that its metadata describes."""

import re
from typing import Any

from harness.clients.seldon import SeldonClient
from harness.clients.seldon.executor import GuardedClient
from harness.codecs.tensors import DATATYPES
from harness.init.discovery.base import (
    Description,
    Discovery,
    Feature,
    Inquiry,
    Match,
    Route,
    text_at,
)

_OWN_ROUTE = re.compile(r"/api/v(?:1\.0|0\.1)(?:/predictions|/metadata)?$")
_METADATA_KEYS = {"inputs", "graphinputs", "platform", "versions"}


class SeldonDiscovery(Discovery):
    client: SeldonClient

    def describe(self, inquiry: Inquiry) -> Description | None:
        metadata = inquiry.ask(self.client, self.client.codec.metadata_request())
        if not _METADATA_KEYS & metadata.keys():
            # The executor refuses a name that is not in its graph, which still shows the protocol.
            is_executor = isinstance(self.client, GuardedClient) and self.client.has_met_executor
            return Description() if is_executor else None
        return Description(text_at(metadata, "name"), features=_features(metadata))


class SeldonRestDiscovery(SeldonDiscovery):
    @classmethod
    def routes(cls, path: str) -> list[Route]:
        path = path.rstrip("/")
        own = _OWN_ROUTE.search(path)
        return [
            Route(path[: own.start()], Match.OWN_ROUTE) if own else Route(path),
            Route(path.removesuffix("/predict"), Match.LAST_RESORT, {"service": "Model"}),
        ]


class SeldonGrpcDiscovery(SeldonDiscovery):
    @classmethod
    def routes(cls, path: str) -> list[Route]:
        path = path.rstrip("/")
        return [Route(path), Route(path, Match.LAST_RESORT, {"service": "Model"})]


def _features(metadata: dict[str, Any]) -> list[Feature]:
    """Empty unless the metadata, whose form is largely free, describes an array."""
    try:
        (spec,) = metadata.get("graphinputs") or metadata["inputs"]
        schema = spec.get("schema") or spec
        if spec.get("messagetype", "") not in ("", "ndarray", "tensor", "tftensor", "array"):
            return []
        if isinstance(names := schema.get("names"), list) and names:
            return [Feature(str(name)) for name in names]
        shape = tuple(int(size) for size in schema["shape"])
        datatype = spec["datatype"] if spec.get("datatype") in DATATYPES else "FP64"
    except (KeyError, ValueError, TypeError, AttributeError):
        return []
    has_batch = len(shape) > 1 and shape[0] in (-1, 1)
    return [Feature("input", datatype, shape[has_batch:])] if shape else []
