"""Do the models of one server stay apart?"""

from dataclasses import replace
from itertools import count
from urllib.parse import urlsplit

from harness._util.polling import wait_until
from harness.answers.compare import compare
from harness.answers.evidence import one_answer
from harness.asking.choosing import Sample
from harness.clients import Client
from harness.errors import CallError, HarnessError
from harness.reasons import Reason
from harness.rows import take
from harness.suite.check import Context, Inconclusive, Need, Notes, NothingToJudge, check, needs
from harness.suite.kit.attempts import Attempts, require_enough_answered, valid_requests
from harness.suite.kit.callers import Callers
from harness.target import Endpoint, Target

_CALLS = 24
_LONGEST_S = 20.0


def _choice(target: Target, endpoint: Endpoint) -> object:
    """All that a server may choose a model by."""
    keys = {"url", "authority", "headers", "auth", "request_fields"}
    return target.model, target.version, target.parameters, endpoint.model_dump(include=keys)


def _neighbours(ctx: Context[Client]) -> list[Context[Client]]:
    """The other targets' models at this endpoint's host and port."""
    ours = ctx.endpoint
    return [
        replace(ctx, target=target, endpoint=endpoint, notes=Notes())
        for target in ctx.run.targets
        if target.data and target.deterministic
        for endpoint in target.endpoints
        if (endpoint.protocol, urlsplit(endpoint.url).netloc)
        == (ours.protocol, urlsplit(ours.url).netloc)
        and _choice(target, endpoint) != _choice(ctx.target, ours)
    ]


def _answer_alike(ctx: Context[Client], ours: Sample, theirs: Sample) -> bool:
    shared = slice(min(len(ours.data), len(theirs.data)))
    here, there = (take(sample.data.expected or {}, shared) for sample in (ours, theirs))
    return here.keys() == there.keys() and compare(here, there, ctx.target.tolerance).same


def _ask_beside(ctx: Context[Client], neighbour: Context[Client]) -> Attempts:
    """This model has a single caller, so that only the neighbour's answers can get in its way."""
    requests, theirs = valid_requests(ctx), valid_requests(neighbour)
    attempts, numbers = Attempts(), count()

    def ask(client: Client) -> None:
        while (number := next(numbers)) < _CALLS and not callers.stopping.is_set():
            callers.heed(attempts.add(requests[number].attempt(client)))

    with Callers() as callers:
        beside = callers.add_steady_load(neighbour.client, theirs)
        wait_until(lambda: beside.sent, neighbour.target.timeout)
        callers.add(ctx.client, ask)
        wait_until(lambda: attempts.sent >= _CALLS or callers.stopping.is_set(), _LONGEST_S)
    when = f"while {neighbour.target.name} was being asked"
    attempts.require_all_answered(when)
    require_enough_answered(beside.counts["answered"] + beside.counts["wrong"], beside.sent, when)
    return attempts


@check(
    "isolation.models",
    "required",
    needs=[needs.data, needs.deterministic, Need("another target on the same server", _neighbours)],
    any_answers=True,
    alone=True,
)
def test_answers_do_not_cross(ctx: Context[Client]) -> None:
    """Where several targets share a server, each gets its own model's answers while the others are
    being asked."""
    ours, compared, alike = ctx.sample(), {}, []
    for neighbour in _neighbours(ctx):
        try:
            theirs = neighbour.sample()
        except (CallError, HarnessError, Inconclusive):
            continue  # its own checks say why
        if _answer_alike(ctx, ours, theirs):
            alike.append(neighbour.target.name)
        else:
            compared[neighbour.target.name] = _ask_beside(ctx, neighbour).counts["answered"]
    if compared:
        ctx.note(
            Reason("apart", f"stays apart from {', '.join(compared)}"),
            answered=sum(compared.values()),
        )
    elif not alike:
        sentence = "no other model on this server gives answers to tell its own from"
        raise NothingToJudge(Reason("no-neighbour", sentence))
    elif ours.telling:
        sentence = f"{alike[0]} gives the same answers, so none could be seen to cross"
        raise NothingToJudge(Reason("twins", sentence))
    else:
        raise Inconclusive(one_answer(len(ours.data)))
