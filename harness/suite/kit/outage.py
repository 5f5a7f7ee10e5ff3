"""The record of an endpoint that stopped predicting, or never did."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from harness.clients.status import CREDENTIALS_REFUSED, TRANSIENT, has_status
from harness.errors import CallError, HarnessError, Refused
from harness.exchange import Exchange
from harness.reasons import UNSORTED, Reason
from harness.target import Endpoint, Target


@dataclass(eq=False)
class Outage:
    target: Target
    endpoint: Endpoint
    error: CallError | HarnessError
    """What a valid request got. A HarnessError is a fault of the set-up, not of the server."""
    exchange: Exchange | None
    has_predicted: bool
    """Whether the endpoint had answered that same request earlier in the run."""
    during: str
    """The last check to use the endpoint, with its case."""
    ready: bool | None = None
    """What the readiness call said right then. None if there is none, or the set-up is at fault."""
    ready_exchange: Exchange | None = None
    is_reported: bool = False
    """Whether a result has carried it, so that no other result may."""

    @property
    def is_servers_fault(self) -> bool:
        return isinstance(self.error, CallError)

    @property
    def summary(self) -> Reason:
        """What happened, in words that quote nothing."""
        if not self.is_servers_fault:
            return Reason("set-up", "the endpoint cannot be used as it is set up")
        request = "streamed request" if self.target.streams else "request"
        if self.has_predicted:
            return Reason("stopped", f"the server stopped answering valid {request}s")
        return Reason("never-answered", f"the server fails the first valid {request}")

    @property
    def reason(self) -> Reason:
        cause = self.error.reason
        return cause.within(self.summary) if self.is_servers_fault else cause

    def shares_cause_with(self, other: "Outage") -> bool:
        """Whether the same kind of thing happened to the same server, or to the same target."""
        ours, theirs = urlsplit(self.endpoint.url), urlsplit(other.endpoint.url)
        is_same_model = (self.target.name, self.target.model) == (
            other.target.name,
            other.target.model,
        )
        if self.is_servers_fault and other.is_servers_fault:
            is_same_host = is_same_model and ours.hostname == theirs.hostname
            is_same_port = ours.netloc == theirs.netloc
            # A server that went down during the run fails the first request to its other models.
            # A server that is down sends no error of its own, though a proxy may.
            is_up = isinstance(self.error, Refused) and not has_status(self.error, TRANSIENT)
            is_unrelated = is_up and not isinstance(other.error, Refused)
            return is_same_host or (is_same_port and other.has_predicted and not is_unrelated)
        return is_same_model and _remedy(self) == _remedy(other)


def _remedy(outage: Outage) -> object:
    """Faults of the set-up are one if they have the same advice or, without any, the same kind."""
    if outage.exchange and has_status(outage.exchange.response, CREDENTIALS_REFUSED):
        return "credentials"  # Another endpoint may first be called after they have expired.
    error, reason = outage.error, outage.error.reason
    kind = type(error.__cause__ or error) if reason.code == UNSORTED else reason.code
    return {each.advice for each in reason.statements if each.advice} or kind


class NotRun(HarnessError):
    """A check asked for an endpoint that is out."""

    def __init__(self, outage: Outage) -> None:
        super().__init__(outage.reason)
        self.outage = outage
