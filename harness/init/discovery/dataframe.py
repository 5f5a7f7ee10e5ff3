"""A DataFrame app has no metadata, so `init` can only send rows to the given route."""

from harness.init.discovery.base import Discovery, Match, Route


class DataFrameDiscovery(Discovery):
    has_usual_encoding = False

    @classmethod
    def routes(cls, path: str) -> list[Route]:
        return [Route(path, Match.WHOLE_PATH)]
