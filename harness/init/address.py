"""The endpoints that an address could be. All of them are on its host and port."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

from harness.errors import HarnessError
from harness.target.base import suggestion
from harness.target.endpoint import PROTOCOLS

Table = dict[str, Any]
"""Keys and values, as in a target file."""

_V2_ROUTE = re.compile(
    r"/v2(?:/health/\w+|/models(?:/([^/]+)(?:/versions/([^/]+))?(?:/infer|/ready)?)?)?$"
)
_SELDON_ROUTE = re.compile(r"/api/v(?:1\.0|0\.1)(?:/predictions|/metadata)?$")


@dataclass(frozen=True)
class Address:
    url: str
    """Without its query, to show."""
    candidates: list[Table]
    model: str | None
    version: str | None


def read_address(text: str, protocol: str | None, access: Mapping[str, Any]) -> Address:
    """`access` holds the keys that every candidate needs to get through the ingress."""
    if protocol and protocol not in PROTOCOLS:
        raise HarnessError(f"--protocol: there is no such one; {suggestion(protocol, PROTOCOLS)}")
    try:
        url = urlsplit(text if "://" in text else f"http{'s' * ('tls' in access)}://{text}")
        is_valid = url.scheme in ("http", "https", "grpc", "grpcs") and url.port != 0
    except ValueError:
        is_valid = False
    if not (is_valid and url.hostname):
        raise HarnessError("write the address like http://host:8080 or grpc://host:8081")
    if "@" in url.netloc:
        raise HarnessError("keep credentials out of the address; see --bearer-env and --header-env")

    path, secure = url.path.rstrip("/"), "s" * url.scheme.endswith("s")
    query = f"?{url.query}" if url.query else ""
    v2, seldon = _V2_ROUTE.search(path), _SELDON_ROUTE.search(path)
    # A path that ends like a protocol's own route is tried as such first. It may still be a prefix.
    routes = [("v2-rest", path[: v2.start()], "")] if v2 else []
    routes += [("seldon-rest", path[: seldon.start()], "")] if seldon else []
    routes += [] if v2 and v2[0] != "/v2" else [("v2-rest", path, "")]
    routes += [] if seldon else [("seldon-rest", path, "")]
    routes += [("dataframe", url.path, ""), ("seldon-rest", path.removesuffix("/predict"), "Model")]
    if url.scheme.startswith("grpc"):
        routes = []
    if not (v2 or seldon):
        routes += [("v2-grpc", path, ""), ("seldon-grpc", path, ""), ("seldon-grpc", path, "Model")]

    candidates = []
    for name, route, service in routes:
        scheme, ending = ("grpc", "") if name.endswith("grpc") else ("http", query)
        table = {"protocol": name, "url": f"{scheme}{secure}://{url.netloc}{route}{ending}"}
        if protocol in (None, name) and not (name == "dataframe" and "gateway" in access):
            candidates.append(table | ({"service": service} if service else {}) | dict(access))
    shown_url = f"{url.scheme}://{url.netloc}{url.path}"
    if not candidates:
        raise HarnessError(f"{shown_url} cannot be {protocol or 'an'} endpoint; check the address")
    model, version = (part and unquote(part) for part in (v2.groups() if v2 else (None, None)))
    return Address(shown_url, candidates, model, version)
