"""Sends a bad request between two good ones, and judges what it got."""

from collections.abc import Callable
from dataclasses import dataclass

from harness._util.text import sanitize
from harness.asking.preflight import why_no_answer
from harness.clients import Client, Request, Response
from harness.clients.status import blame
from harness.errors import CallError
from harness.reasons import Reason
from harness.suite.kit.context import Context
from harness.suite.kit.endings import Inconclusive, NothingToJudge, Violation


@dataclass(frozen=True)
class BadRequest:
    """What became of one bad request."""

    outcome: Response | CallError
    harm: Violation | None
    """What went wrong with the good request that followed."""

    def require_reply(self) -> Response:
        """The reply, for the one check that holds its absence against the server."""
        if isinstance(self.outcome, CallError):
            raise self.outcome
        return self.outcome

    @property
    def response(self) -> Response:
        """The reply, for the checks that only judge its form."""
        if isinstance(self.outcome, CallError):
            raise NothingToJudge(self.outcome.reason.within("there is no reply to judge"))
        return self.outcome

    def require_recovery(self) -> None:
        if self.harm:
            raise self.harm

    def require_reply_and_recovery(self) -> Response:
        """The reply, for a request that only one check sends."""
        self.require_recovery()
        return self.require_reply()


def send_bad(
    ctx: Context[Client], request: Request, good: Callable[[], object] | None = None
) -> BadRequest:
    """Send the request once in a run, however many checks judge it.

    A good request goes before and after it: the target's first row, or else `good`, which raises
    if it fails.
    """

    def send() -> BadRequest:
        # Otherwise the bad request would be blamed for a fault that was there before it.
        if problem := _why_good_request_fails(ctx, good):
            raise Inconclusive(
                Reason.of(problem).within("not sent, since a good request fails already")
            )
        outcome: Response | CallError
        try:
            outcome = ctx.client.send(request)
        except CallError as error:
            outcome = error
        harm = None
        if problem := _why_good_request_fails(ctx, good):
            harm = Violation(
                Reason.of(problem).within("a good request fails after the bad one"),
                exchange=getattr(problem, "exchange", None) or ctx.journal.last(),
                level="required",
            )
            harm.__cause__ = problem
        return BadRequest(outcome, harm)

    sent = ctx.once((request.method, request.path, request.body, *request.headers.items()), send)
    ctx.quote(sent.outcome.exchange)
    return sent


def _why_good_request_fails(
    ctx: Context[Client], good: Callable[[], object] | None
) -> Exception | None:
    if good is None:
        if not ctx.target.data:
            return None
        return why_no_answer(ctx.client, ctx.rows().data, ctx.rows().encoding, must_be_right=True)
    try:
        good()
    except (CallError, Violation) as error:
        return error
    return None


def require_refused(response: Response, what: str) -> None:
    if response.status == 429:
        sentence = f"{what} met a rate limit, so it was never read"
        raise Inconclusive(Reason("rate-limit", sentence, advice="raise that limit"))
    if response.ok:
        raise Violation(
            f"{what} was accepted",
            expected="an error status",
            received=response.status,
            exchange=response.exchange,
        )


def require_client_error(response: Response, what: str) -> None:
    """The request was refused, and as the caller's fault."""
    require_refused(response, what)
    if blame(response) != "client error":
        raise Violation(
            f"{what} was reported as the server's own fault",
            expected="a 4xx status, or a gRPC code such as INVALID_ARGUMENT",
            received=f"{response.status} {sanitize(response.body, 200)}",
            exchange=response.exchange,
        )


def require_same_blame(rest: Response, grpc: Response, what: str) -> None:
    if blame(rest) != blame(grpc):
        raise Violation(
            f"REST and gRPC disagree on {what}",
            expected="the same kind of outcome on both",
            received=f"REST: {blame(rest)} ({rest.status}); gRPC: {blame(grpc)} ({grpc.status})",
            exchange=rest.exchange,
        )
