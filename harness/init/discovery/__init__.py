"""What `harness init` knows of each protocol. The table of protocols names the classes."""

import pkgutil

from harness.clients import Client
from harness.init.discovery.base import Discovery
from harness.protocols import TRAITS, Protocol


def discovery_class(protocol: Protocol) -> type[Discovery]:
    found: type[Discovery] = pkgutil.resolve_name(TRAITS[protocol].discovery)
    return found


def discovery_for(client: Client) -> Discovery:
    return discovery_class(client.endpoint.protocol)(client)
