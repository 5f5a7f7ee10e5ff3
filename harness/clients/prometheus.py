"""Reads a target's Prometheus pages."""

from collections.abc import Callable, Iterable, Mapping
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from harness._util.text import sanitize
from harness.clients.status import accepted
from harness.clients.transport.address import Address
from harness.clients.transport.auth import secret_headers
from harness.clients.transport.http import RestTransport
from harness.clients.transport.proxy import Proxy
from harness.errors import HarnessError, MalformedReply, Unreachable
from harness.exchange import Exchange, Request
from harness.target import Target
from harness.target.access import Auth
from harness.target.model import Metrics


class Scraper:
    def __init__(
        self,
        target: Target,
        metrics: Metrics,
        on_exchange: Callable[[Exchange | None], None] = lambda _: None,
    ) -> None:
        self.metrics, self._on_exchange = metrics, on_exchange
        headers = secret_headers(Auth(bearer_env=metrics.bearer_env)) if metrics.bearer_env else {}
        tls = next((endpoint.tls for endpoint in target.endpoints if endpoint.tls), None)
        self._pages = []
        for url in metrics.urls:
            address = Address(url, "[metrics]", tls=tls, headers=headers)
            # A page on a model's own host is reached as the model is.
            beside = (e for e in target.endpoints if urlsplit(e.url).hostname == address.host)
            address.proxy = next((Proxy(e.proxy) for e in beside if e.proxy), None)
            request = Request(address.whole_route, method="GET")
            self._pages.append((RestTransport(address, target.timeout, target.limits), request))

    def samples(self, *prefixes: str) -> list[Sample]:
        """Of all pages. Naming prefixes saves parsing the rest, which can be a megabyte."""
        samples = []
        for transport, request in self._pages:
            try:
                response = transport.send(request)
            except Unreachable as error:
                raise HarnessError(
                    error.reason.within("", advice="check `urls` in [metrics]")
                ) from None
            finally:
                transport.close()
            self._on_exchange(response.exchange)
            lines = accepted(response).body.decode(errors="replace").split("\n")
            text = "\n".join(line for line in lines if line.startswith(prefixes or ""))
            try:
                for family in text_string_to_metric_families(text):
                    samples += family.samples
            except (ValueError, IndexError) as error:
                fault = MalformedReply.because("the metrics do not parse", sanitize(str(error)))
                fault.exchange = response.exchange
                raise fault from None
        return samples

    def total(self, samples: Iterable[Sample], *names: str) -> float | None:
        """The sum of the series with one of these names and the target's labels, if any exist."""
        values = series(samples, names, self.metrics.labels)
        return sum(values) if values else None

    def memory_bytes(self) -> float | None:
        """A process seldom labels its memory with a model's name, so then all series count."""
        samples = self.samples(name := self.metrics.memory)
        return self.total(samples, name) or sum(series(samples, [name], {})) or None

    def counts(self) -> dict[str, float | None]:
        """The declared `counter`, and the count of the declared `timer`."""
        counter, timer = self.metrics.counter, self.metrics.timer
        names = {"counter": counter and counter.removesuffix("_total")}
        names["timer"] = timer and timer.removesuffix("_count")
        endings = {"counter": ("", "_total"), "timer": ("_count",)}
        samples = self.samples(*filter(None, names.values()))
        return {
            kind: self.total(samples, *(name + ending for ending in endings[kind]))
            for kind, name in names.items()
            if name
        }


def series(
    samples: Iterable[Sample], names: Iterable[str], labels: Mapping[str, str]
) -> list[float]:
    """The value of each series that has one of these names and all of these labels."""
    names = set(names)
    return [s.value for s in samples if s.name in names and labels.items() <= s.labels.items()]
