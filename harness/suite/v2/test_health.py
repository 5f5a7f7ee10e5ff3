"""Liveness and readiness."""

from harness.clients import Response
from harness.suite.check import Inconclusive, Violation, check
from harness.suite.v2.caller import UNKNOWN, Caller, Observed, require_200
from harness.suite.v2.echo import UNREADY
from harness.suite.v2.sources import BOTH, REST, rest

_DEFINITIONS = rest("API Definitions")
_NOT_AN_ANSWER = (*range(300, 400), 401, 403, 404, 405, 501)
"""Statuses that say the call is absent or barred. Any other may mean "not ready"."""


def _server_live(caller: Caller) -> Response:
    return caller.server_call("/v2/health/live", "ServerLive")


def _server_ready(caller: Caller) -> Response:
    return caller.server_call("/v2/health/ready", "ServerReady")


def _model_ready(caller: Caller) -> Response:
    return caller.model_call("ModelReady", caller.target.model, caller.target.version)


_CALLS = {"live": _server_live, "ready": _server_ready, "model_ready": _model_ready}


def _require_yes(caller: Caller, response: Response, method: str, problem: str) -> None:
    require_200(response)
    if not caller.says_yes(response, method):
        received = "false" if response.ok else response.status
        expected = "200" if caller.is_rest and not response.ok else "true"
        raise Violation(problem, expected=expected, received=received)


@check("v2.health.live", "required", "A running server says it is live.", _DEFINITIONS, on=BOTH)
def test_live(caller: Caller) -> None:
    _require_yes(caller, _server_live(caller), "ServerLive", "the server does not say it is live")


@check(
    "v2.health.ready",
    "required",
    "A server whose models are all ready says it is ready.",
    _DEFINITIONS,
    on=BOTH,
)
def test_ready(caller: Caller) -> None:
    response = _server_ready(caller)
    is_answer = response.status not in _NOT_AN_ANSWER if caller.is_rest else response.ok
    if is_answer and not caller.says_yes(response, "ServerReady"):
        raise Inconclusive(
            "the server says it is not ready, which is right only if one of its models is not"
        )
    _require_yes(caller, response, "ServerReady", "the readiness call fails")


@check(
    "v2.health.model_ready",
    "required",
    "A model that is being served is reported ready.",
    rest("Model Ready"),
    on=BOTH,
)
def test_model_ready(caller: Caller) -> None:
    _require_yes(caller, _model_ready(caller), "ModelReady", "the model is not reported ready")


@check(
    "v2.health.body",
    "recommended",
    "A health reply's JSON body, which may be absent, agrees with its status.",
    rest("Server Ready"),
    on=REST,
    cases=tuple(_CALLS),
)
def test_body(caller: Caller, harness_case: str) -> None:
    response = _CALLS[harness_case](caller)
    body = caller.json_object(response) or {}
    flags = {key: body[key] for key in ("live", "ready") if key in body}
    if not flags:
        raise Observed("no JSON `live` or `ready`; the prose has one, the OpenAPI file does not")
    # The prose gives the ready reply the key `live`, so that counts only when it stands alone.
    said = flags.get("live" if harness_case == "live" else "ready", next(iter(flags.values())))
    if said is not response.ok and (response.ok or "ready" in flags):
        raise Violation(
            f"the body contradicts the status {response.status}",
            expected=str(response.ok).lower(),
            received=body,
        )


@check("v2.health.unknown_model", "recommended", "An unknown model is not ready.", on=BOTH)
def test_unknown_model(caller: Caller) -> None:
    if caller.says_yes(caller.model_call("ModelReady", UNKNOWN, None), "ModelReady"):
        raise Violation("a model that does not exist is reported ready")


@check(
    "v2.health.unready_model",
    "required",
    "A model that cannot serve is not reported ready. Any error status may say so.",
    rest("Model Ready"),
    on=BOTH,
    probe=UNREADY,
)
def test_unready_model(caller: Caller) -> None:
    if caller.says_yes(_model_ready(caller), "ModelReady"):
        raise Violation("a model that never became ready is reported ready")


@check(
    "v2.health.unready_server",
    "required",
    "A server is not ready while one of its models is not.",
    _DEFINITIONS,
    on=REST,
    probe=UNREADY,
)
def test_unready_server(caller: Caller) -> None:
    response = _server_ready(caller)
    if caller.says_yes(response, "ServerReady"):
        raise Violation(
            f"the server says it is ready, though its model {caller.target.model!r} is not",
            expected="an error status",
            received=response.status,
        )
