"""What several checks want to know from the health and metadata calls, and from any reply."""

from dataclasses import replace
from typing import Any

from harness.clients import Response, status
from harness.clients.seldon.executor import NO_SUCH_MODEL
from harness.clients.v2 import V2Client
from harness.codecs import binary_data, strict_json
from harness.codecs.binary_data import EXTENSION
from harness.codecs.strict_json import expect, optional
from harness.errors import HarnessError, MalformedReply, Refused
from harness.reasons import Reason
from harness.suite.check import Context, Need, Violation, needs

UNKNOWN = NO_SUCH_MODEL
NO_SUCH_ROUTE = status.NO_SUCH_CALL | {501}

_VERSION = replace(
    needs.key("version"), otherwise="the server gives metadata only by version; add `version`"
)


def checked_client(ctx: Context[V2Client]) -> V2Client:
    """The client, after seeing that the model's name is not mistyped."""
    client = ctx.client

    def lacks_model() -> bool:
        if client.ask("ModelMetadata").status not in status.NOT_FOUND:
            return False
        ready = client.ask("ModelReady")
        return ready.status not in status.BUSY and not client.bare_codec.says_yes(
            ready, "ModelReady"
        )

    # Where the target has rows, the first prediction has already tried the name.
    if not ctx.target.data and ctx.once("lacks model", lacks_model):
        raise HarnessError(
            Reason(
                "no-such-model",
                f"{ctx.endpoint.name} knows no model {ctx.target.model!r}",
                advice="check `model`, `version` and `url` in the target file",
            )
        )
    return client


def server_metadata(ctx: Context[V2Client]) -> dict[str, Any]:
    response = checked_client(ctx).ask("ServerMetadata")
    require_200(response)
    return ctx.client.bare_codec.document(response, "ServerMetadata")


def model_metadata(ctx: Context[V2Client]) -> dict[str, Any]:
    response = checked_client(ctx).ask("ModelMetadata")
    if response.status == 400 and b"version" in response.body.lower():
        ctx.require(_VERSION)
    require_200(response)
    return ctx.client.bare_codec.document(response, "ModelMetadata")


def listed_versions(ctx: Context[V2Client]) -> list[str]:
    """Empty where the metadata is faulty, which is for the metadata checks to report."""
    try:
        listed = optional(model_metadata(ctx).get("versions"), list, "`versions`")
    except (Refused, MalformedReply):
        return []
    return [version for version in listed if version and isinstance(version, str)]


def _offers_binary(ctx: Context[V2Client]) -> bool:
    if "binary" in ctx.endpoint.encodings:
        return True
    # On a probe model, `ctx.target` is the probe, and the target of the same name declares it.
    if any(p.binary for t in ctx.run.targets if t.name == ctx.target.name for p in t.probes):
        return True
    try:
        return EXTENSION in optional(server_metadata(ctx).get("extensions"), list, "`extensions`")
    except (Refused, MalformedReply):
        return False


binary_extension = Need(
    "the binary extension", _offers_binary, f"the server does not list the {EXTENSION} extension"
)


def json_body(ctx: Context[V2Client], response: Response) -> dict[str, Any]:
    """Empty unless the body is a JSON object."""
    try:
        head = binary_data.split(response.body, response.headers)[0]
        return expect(strict_json.parse(head, ctx.target.limits), dict, "the body")
    except MalformedReply:
        return {}


def require_error_body(ctx: Context[V2Client], response: Response) -> None:
    if not isinstance(json_body(ctx, response).get("error"), str):
        raise Violation(
            f"the body of the {response.status} reply has no `error` string",
            expected='{"error": "..."}',
            received=response.body[:300].decode(errors="replace") or "no body",
            exchange=response.exchange,
        )


def require_200(response: Response) -> None:
    if response.ok and response.status not in (200, "OK"):
        raise Violation(
            "a successful reply has a status other than 200",
            expected=200,
            received=response.status,
            exchange=response.exchange,
        )
