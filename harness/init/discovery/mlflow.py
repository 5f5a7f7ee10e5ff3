"""How `init` finds MLflow's scoring server."""

from contextlib import suppress

from harness.clients.json.mlflow import version_in
from harness.errors import MalformedReply
from harness.init.discovery.base import Description, Discovery, Inquiry, Match, Route


class MlflowDiscovery(Discovery):
    has_usual_encoding = False

    @classmethod
    def routes(cls, path: str) -> list[Route]:
        path = path.rstrip("/")
        if path.endswith("/invocations"):
            return [Route(path.removesuffix("/invocations"), Match.OWN_ROUTE)]
        return [Route(path, Match.LAST_RESORT)]

    def describe(self, inquiry: Inquiry) -> Description | None:
        with suppress(MalformedReply):
            version = version_in(self.client.send(self.client.get("/version")))
            # Many apps have a version. A 405 shows that the route exists, without predicting.
            if version and self.client.send(self.client.get("/invocations")).status == 405:
                return Description(server=f"MLflow {version}")
        return None
