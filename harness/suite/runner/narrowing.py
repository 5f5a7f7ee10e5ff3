"""A target as `--endpoint` leaves it. What a check cannot see, it cannot touch."""

from collections.abc import Collection, Sequence
from urllib.parse import urlsplit

from harness.target import Endpoint, Target
from harness.target.model import Metrics


def narrowed(target: Target, wanted: Collection[str]) -> Target:
    """With only the endpoints of these names or protocols, or with all if none is given."""
    if not wanted:
        return target

    def chosen(endpoints: Sequence[Endpoint]) -> tuple[Endpoint, ...]:
        return tuple(e for e in endpoints if e.name in wanted or e.protocol in wanted)

    endpoints = chosen(target.endpoints)
    probes = []
    for probe in target.probes:
        own = probe.endpoints or target.endpoints
        if chosen(own):
            metrics = _own_pages(probe.metrics, chosen(own), own)
            update = {"endpoints": chosen(probe.endpoints), "metrics": metrics}
            probes.append(probe.model_copy(update=update))
    metrics = _own_pages(target.metrics, endpoints, target.endpoints)
    return target.model_copy(
        update={"endpoints": endpoints, "probes": tuple(probes), "metrics": metrics}
    )


def _own_pages(
    metrics: Metrics | None, kept: Sequence[Endpoint], every: Sequence[Endpoint]
) -> Metrics | None:
    """Without the pages that are on the host, or at the port, of a left-out endpoint alone."""

    def places(*urls: str) -> set[str | None]:
        return {place for url in map(urlsplit, urls) for place in (url.hostname, url.netloc)}

    foreign = places(*(e.url for e in every)) - places(*(e.url for e in kept))
    urls = tuple(url for url in metrics.urls if not places(url) & foreign) if metrics else ()
    return metrics.model_copy(update={"urls": urls}) if metrics and urls else None
