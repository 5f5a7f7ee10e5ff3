"""How `init` finds the shape of the requests that any JSON server takes."""

import re
from collections.abc import Iterator

from harness.codecs import strict_json
from harness.data import Dataset
from harness.errors import MalformedReply
from harness.exchange import Request, Response
from harness.init.discovery import json_shapes
from harness.init.discovery.base import Description, Discovery, Draft, Inquiry, Match, Route

_BESIDE_PING = re.compile(r"/(invocations|predictions/.+)$")
"""The routes of SageMaker's containers and of TorchServe."""


class JsonDiscovery(Discovery):
    has_usual_encoding = False

    @property
    def _path(self) -> str:
        return self.client.address.path or "/"

    @classmethod
    def routes(cls, path: str) -> list[Route]:
        return [Route(path, Match.LAST_RESORT)]

    def guesses(self, about: Description, data: Dataset) -> Iterator[Draft]:
        page = self._openapi()
        ready = self._ready(page)
        names = data.rows.names
        # Another shape than the example's would lack its constant fields, and ask something else.
        known = about.example.shapes(data.rows) if about.example else ()
        shapes = [*page.shapes(self._path, names), *json_shapes.usual(names)]
        listed = " ".join(page.bodies(self._path))
        if listed and not (about.example or re.search(r"json|\*", listed)):
            return
        for guess in [Draft(endpoint=keys) for keys in known] or map(_draft, shapes):
            yield guess | ready

    def _ready(self, page: json_shapes.OpenApi) -> Draft:
        ping = _BESIDE_PING.sub("/ping", self._path) if _BESIDE_PING.search(self._path) else None
        route = page.ready_route() or ping
        is_ready = route and self.client.send(Request(route, method="GET")).ok
        return Draft(endpoint={"ready_path": route} if is_ready else {})

    def guesses_after(self, refusal: Response, data: Dataset) -> Iterator[Draft]:
        try:
            document = strict_json.parse(refusal.body, self.target.limits)
        except MalformedReply:
            return
        yield from map(_draft, json_shapes.from_validation_error(document, data.rows.names))

    def other_routes(self) -> list[str]:
        routes = self._openapi().routes("post")
        return [] if self._path in routes else routes

    def _openapi(self) -> json_shapes.OpenApi:
        """The page nearest to the route, since an ingress may have put a prefix before both."""
        inquiry, prefix = Inquiry("", ""), self.client.address.prefix
        while True:
            request = Request(f"{prefix}/openapi.json{self.client.address.query}", method="GET")
            if (
                page := json_shapes.OpenApi(inquiry.ask(self.client, request), prefix)
            ) or not prefix:
                return page
            prefix = prefix.rpartition("/")[0]


def _draft(shape: json_shapes.Shape) -> Draft:
    path = {"request_path": shape.request_path} if shape.request_path else {}
    return Draft(endpoint={"encodings": [shape.encoding]} | path)
