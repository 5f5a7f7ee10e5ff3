"""The endpoints that an address could be. All of them are on its host and port."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from harness.errors import HarnessError
from harness.init.discovery import discovery_class
from harness.init.discovery.base import Match
from harness.protocols import PROTOCOLS, TRAITS
from harness.reasons import Reason
from harness.target.base import suggestion

Keys = dict[str, Any]
"""Keys and values, as in a target file."""


@dataclass(frozen=True)
class Candidates:
    url: str
    """The address without its query, which may hold a secret."""
    endpoints: list[Keys]
    """The likeliest comes first."""
    target_keys: Keys
    """What the address itself gives, such as `model`."""


def read_address(text: str, protocol: str | None, access: Mapping[str, Any]) -> Candidates:
    """`access` holds the keys that every candidate needs to get through the ingress."""
    if protocol and protocol not in PROTOCOLS:
        raise HarnessError(
            Reason(
                "no-such-protocol",
                "--protocol: there is no such one",
                advice=f"{suggestion(protocol, PROTOCOLS)}",
            )
        )
    try:
        scheme = "https" if "tls" in access else "http"
        url = urlsplit(text if "://" in text else f"{scheme}://{text}")
        is_valid = url.scheme in ("http", "https", "grpc", "grpcs") and url.port != 0
    except ValueError:
        is_valid = False
    if not (is_valid and url.hostname):
        raise HarnessError(
            Reason("bad-address", "write the address like http://host:8080 or grpc://host:8081")
        )
    if "@" in url.netloc:
        raise HarnessError(
            Reason(
                "bad-address",
                "keep credentials out of the address",
                advice="see --bearer-env and --header-env",
            )
        )

    routes = [
        (name, route) for name in PROTOCOLS for route in discovery_class(name).routes(url.path)
    ]
    routes.sort(key=lambda pair: (TRAITS[pair[0]].transport == "grpc", pair[1].match))
    transports = {"grpc"} if url.scheme.startswith("grpc") else {"http", "grpc"}
    if any(route.match == Match.OWN_ROUTE for _, route in routes):
        transports.remove("grpc")  # The path ends like the route of an HTTP protocol.

    secure, endpoints = "s" if url.scheme.endswith("s") else "", []
    for name, route in routes:
        traits = TRAITS[name]
        is_possible = traits.transport in transports and (
            traits.takes_gateway or "gateway" not in access
        )
        if is_possible and protocol in (None, name):
            query = f"?{url.query}" if url.query and traits.transport == "http" else ""
            whole = f"{traits.transport}{secure}://{url.netloc}{route.path}{query}"
            endpoints.append({"protocol": name, "url": whole, **route.endpoint_keys, **access})
    shown_url = f"{url.scheme}://{url.netloc}{url.path}"
    if not endpoints:
        raise HarnessError(
            Reason(
                "bad-address",
                f"{shown_url} cannot be {protocol or 'an'} endpoint",
                advice="check the address",
            )
        )
    return Candidates(shown_url, endpoints, routes[0][1].target_keys)
