"""Rules about a reply that hold in every protocol."""

from harness.clients import Response
from harness.suite.kit.endings import Violation


def require_json_type(response: Response) -> None:
    declared = response.headers.get("content-type", "none")
    if not declared.partition(";")[0].strip().lower().endswith(("/json", "+json")):
        raise Violation(
            "the reply is not labelled as JSON",
            expected="application/json",
            received=declared,
            exchange=response.exchange,
        )
