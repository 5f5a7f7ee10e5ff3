"""How `init` finds a V1 server and its model."""

import re
from urllib.parse import unquote

from harness._util.text import sanitize
from harness.clients.json.v1 import V1Codec, listed_models, says_ready
from harness.errors import HarnessError
from harness.init.discovery.base import (
    Description,
    Discovery,
    Inquiry,
    Match,
    Route,
)
from harness.reasons import Reason

_OWN_ROUTE = re.compile(
    r"/v1/models(?:/(?P<model>[^/:]+)(?:/versions/(?P<version>[^/:]+))?(?::predict)?)?$"
)


class V1Discovery(Discovery):
    has_usual_encoding = False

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
            else listed_models(inquiry.ask(self.client, self.client.get("/v1/models")))
        )
        if not models:
            return None
        codec = self.client.codec
        assert isinstance(codec, V1Codec)
        route = codec.model_route(None if inquiry.model else models[0])
        if says_ready(inquiry.ask(self.client, self.client.get(route))) is None:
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
        return Description(models[0])
