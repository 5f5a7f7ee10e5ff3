"""Asks an address what it is, with read-only calls."""

from collections.abc import Iterator
from contextlib import suppress

from harness.asking.preflight import wants_credentials
from harness.clients import connect
from harness.clients.retries import Retries
from harness.errors import CallError, HarnessError, TimedOut, Unreachable
from harness.init.address import Candidates, Keys
from harness.init.discovery import discovery_for
from harness.init.discovery.base import Description, Inquiry
from harness.protocols import TRAITS
from harness.reasons import Reason
from harness.target import make_target

_GIVE_CREDENTIALS = (
    "it wants credentials, or other ones; see --bearer-env, --api-key-env, --oauth-url and --cert"
)

Found = tuple[Keys, Description]
"""An endpoint, and what its metadata says."""


def needs_credentials(url: str, refusal: CallError) -> Reason:
    return Reason("needs-credentials", f"{url} answered", refusal, advice=_GIVE_CREDENTIALS)


class Finder:
    """Finds the protocol that is spoken at one address."""

    def __init__(
        self, candidates: Candidates, model: str, version: str | None, timeout: str
    ) -> None:
        self.url, self._endpoints = candidates.url, candidates.endpoints
        self._target = {
            "name": "init",
            "model": model or "unknown",
            "version": version,
            "timeout": timeout,
        }
        self._inquiry = Inquiry(self.url, model)
        self.refusals = self._inquiry.refusals
        self._retries = Retries()
        self._silent: dict[str, CallError] = {}
        """The transports on which nothing answers, each with the reason."""

    def candidates(self) -> Iterator[Keys]:
        """The endpoints whose transport may still answer."""
        return (each for each in self._endpoints if _transport(each) not in self._silent)

    def identify(self, besides: str = "") -> Found | None:
        """The first candidate that answers with its protocol's metadata, `besides` one protocol."""
        for endpoint in (each for each in self.candidates() if each["protocol"] != besides):
            try:
                target = make_target(self._target | {"endpoints": [endpoint]})
                with connect(target, retries=self._retries) as client:
                    if description := discovery_for(client).describe(self._inquiry):
                        return endpoint, description
            except (Unreachable, TimedOut) as error:
                self._silent[_transport(endpoint)] = error
            while self._inquiry.malformed:
                if wants_credentials(reply := self._inquiry.malformed.pop()):
                    self._silent.setdefault(_transport(endpoint), reply)
        if not any(self.candidates()):
            raise self.failure("")
        return None

    def other_routes(self) -> list[str]:
        """They are only named, since a POST to a route that was not given could do anything."""
        routes: list[str] = []
        for endpoint in self.candidates():
            target = make_target(self._target | {"endpoints": [endpoint]})
            with suppress(CallError), connect(target, retries=self._retries) as client:
                routes += discovery_for(client).other_routes()
        return routes

    def failure(self, otherwise: str) -> HarnessError:
        """The likeliest reason that no protocol was found."""
        for refusal in (*self.refusals.values(), *self._silent.values()):
            if wants_credentials(refusal):
                return HarnessError(needs_credentials(self.url, refusal))
        first = self._silent.get(_transport(self._endpoints[0]))
        if first and not self.refusals:
            advice = "see --ca, --authority" if first.reason.code == "not-trusted" else ""
            return HarnessError(first.reason.within("", advice=advice))
        moved = [r for r in self.refusals.values() if r.detail.startswith("redirects to")]
        hint = f"; it {moved[0].detail}, and redirects are not followed" if moved else otherwise
        return HarnessError(Reason("no-server", f"found no model server at {self.url}{hint}"))


def _transport(endpoint: Keys) -> str:
    return TRAITS[endpoint["protocol"]].transport
