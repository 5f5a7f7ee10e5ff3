"""Rules about a reply that hold in every protocol."""

from collections.abc import Mapping

from harness.clients import Response
from harness.clients.status import NOT_ABOUT_THE_ROWS, has_status
from harness.reasons import Reason
from harness.suite.kit.endings import Unsupported, Violation


def require_json_type(response: Response) -> None:
    declared = response.headers.get("content-type", "none")
    if not declared.partition(";")[0].strip().lower().endswith(("/json", "+json")):
        raise Violation(
            "the reply is not labelled as JSON",
            expected="application/json",
            received=declared,
            exchange=response.exchange,
        )


def require_offered(response: Response, feature: str) -> Response:
    """The reply to a request that differs from a working one only by an optional feature."""
    if not (response.ok or has_status(response, NOT_ABOUT_THE_ROWS)):
        why = f"the server does not take {feature}, and answers {response.status}"
        raise Unsupported(Reason("not-offered", why))
    return response


def require_values(wanted: Mapping[str, object], received: Mapping[str, object], what: str) -> None:
    """Each wanted key has its value. 1 equals 1.0, but not True."""
    for key, value in wanted.items():
        if received.get(key) != value or isinstance(received[key], bool) != isinstance(value, bool):
            how = "changed" if key in received else "missing"
            raise Violation(f"{what} {key!r} is {how}", expected=wanted, received=received)
