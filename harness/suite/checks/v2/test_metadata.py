"""Server and model metadata, and whether replies keep to it."""

from typing import Any

from harness.clients.status import NO_SUCH_CALL, has_status
from harness.clients.v2 import V2Client
from harness.codecs.strict_json import expect, optional
from harness.codecs.tensors import DATATYPES
from harness.errors import MalformedReply, Refused
from harness.suite.check import Context, NothingToJudge, Violation, check, needs
from harness.suite.checks.v2.calls import (
    UNKNOWN,
    checked_client,
    json_body,
    model_metadata,
    require_error_body,
    server_metadata,
)
from harness.suite.checks.v2.inference import valid_request
from harness.suite.checks.v2.sources import REST, rest
from harness.suite.kit.bad_requests import require_client_error

_MODEL = rest("Model Metadata Response JSON Object")
_SIDES = ("inputs", "outputs")
_PLATFORMS = {
    "tensorrt_plan",
    "tensorflow_graphdef",
    "tensorflow_savedmodel",
    "onnx_onnxv1",
    "pytorch_torchscript",
    "mxnet_mxnet",
    "caffe2_netdef",
}


def _require_strings(values: list[Any], what: str) -> None:
    for value in values:
        expect(value, str, f"an entry of {what}")


def _if_offered(ctx: Context[V2Client]) -> dict[str, Any]:
    """The model's metadata. A server that lacks the call is blamed for that only once."""
    try:
        return model_metadata(ctx)
    except Refused as refusal:
        if has_status(refusal, NO_SUCH_CALL):
            raise NothingToJudge("there is no model metadata (see v2.metadata.model)") from None
        raise


def _declared(metadata: dict[str, Any], side: str) -> dict[str, tuple[str, list[int]]]:
    """Each tensor's datatype and shape, by name."""
    tensors = {}
    for entry in optional(metadata.get(side), list, f"`{side}`"):
        name = expect(expect(entry, dict, f"an entry of `{side}`").get("name"), str, "its `name`")
        datatype = expect(entry.get("datatype"), str, f"`datatype` of {name!r}")
        shape = expect(entry.get("shape"), list, f"`shape` of {name!r}")
        if datatype not in (*DATATYPES, "BF16"):  # the specification's prose names BF16
            raise MalformedReply.because(f"{name!r} has the unknown datatype {datatype!r}")
        if not all(type(size) is int and size >= -1 for size in shape):
            raise MalformedReply.because(
                f"{name!r} has the shape {shape}; a dimension of any size must be -1"
            )
        tensors[name] = datatype, shape
    return tensors


@check("v2.metadata.server", "required", source=rest("Server Metadata Response JSON Object"))
def test_server(ctx: Context[V2Client]) -> None:
    """Server metadata has a string `name`, a string `version` and a list of `extensions`."""
    metadata = server_metadata(ctx)
    for key in ("name", "version"):
        ctx.note(**{key: expect(metadata.get(key), str, f"`{key}`")})
    if not metadata["name"]:  # over gRPC, an absent name reads as empty
        raise Violation("the metadata names no server")
    _require_strings(expect(metadata.get("extensions"), list, "`extensions`"), "`extensions`")
    ctx.note(extensions=", ".join(metadata["extensions"]))


@check("v2.metadata.model", "required", source=_MODEL)
def test_model(ctx: Context[V2Client]) -> None:
    """Model metadata has a `name` and a string `platform`; `versions`, if given, lists strings."""
    metadata = model_metadata(ctx)
    if not expect(metadata.get("name"), str, "`name`"):
        raise Violation("the metadata names no model", expected=ctx.target.model)
    expect(metadata.get("platform"), str, "`platform`")
    _require_strings(optional(metadata.get("versions"), list, "`versions`"), "`versions`")


@check("v2.metadata.tensors", "required", source=_MODEL)
def test_tensors(ctx: Context[V2Client]) -> None:
    """Each declared tensor has a `name`, a known `datatype` and a `shape`, with -1 for a dimension
    of any size."""
    metadata = _if_offered(ctx)
    inputs, outputs = (_declared(metadata, side) for side in _SIDES)
    if not inputs and not outputs:
        raise NothingToJudge("the metadata declares no tensor")


@check("v2.metadata.signature", "recommended", source=_MODEL)
def test_signature(ctx: Context[V2Client]) -> None:
    """Model metadata declares inputs and outputs. The OpenAPI file makes them optional."""
    metadata = _if_offered(ctx)
    if absent := [side for side in _SIDES if not metadata.get(side)]:
        raise Violation(f"the metadata declares no {' and no '.join(absent)}")


@check("v2.metadata.platform", "observed", source=rest("Platforms"))
def test_platform(ctx: Context[V2Client]) -> None:
    """Which `platform` the metadata names. The specification lists seven, for information only."""
    platform = str(_if_offered(ctx).get("platform"))
    ctx.note(f"the platform is {platform!r}", platform=platform, listed=platform in _PLATFORMS)


@check("v2.metadata.replies", "recommended", source=_MODEL, needs=[needs.data])
def test_replies_agree(ctx: Context[V2Client]) -> None:
    """Each output of a reply has the name, datatype and shape that the metadata declares."""
    declared = _declared(_if_offered(ctx), "outputs")
    if not declared:
        raise NothingToJudge("the metadata declares no output")
    reply = valid_request(ctx).ask()
    # The datatypes are taken from the message, since BF16 values are decoded as FP32.
    if ctx.endpoint.is_grpc:
        datatypes = {output.name: output.datatype for output in reply.message.outputs}
    else:
        datatypes = {output["name"]: output["datatype"] for output in reply.message["outputs"]}
    for name, values in reply.prediction.outputs.items():
        if name not in declared:
            raise Violation(
                "the reply has an output that the metadata does not declare",
                expected=list(declared),
                received=name,
            )
        datatype, shape = declared[name]
        fits = len(shape) == values.ndim and all(
            size in (-1, actual) for size, actual in zip(shape, values.shape, strict=True)
        )
        if not fits or datatype != datatypes[name]:
            raise Violation(
                f"output {name!r} is not as declared",
                expected=f"{datatype} {shape}",
                received=f"{datatypes[name]} {list(values.shape)}",
            )


@check("v2.metadata.transports", "recommended", on=REST, once=True, needs=[needs.both_transports])
def test_transports_agree(ctx: Context[V2Client]) -> None:
    """REST and gRPC declare the same inputs and outputs."""

    def declared_on(transport: Context[V2Client]) -> list[object]:
        metadata = _if_offered(transport)
        return [_declared(metadata, side) for side in _SIDES]

    on_rest, on_grpc = declared_on(ctx), declared_on(ctx.other_transport())
    for side, over_rest, over_grpc in zip(_SIDES, on_rest, on_grpc, strict=True):
        if over_rest != over_grpc:
            raise Violation(
                f"REST and gRPC declare different {side}",
                expected=f"as over REST: {over_rest}",
                received=over_grpc,
            )
    if not any(on_rest):
        raise NothingToJudge("the metadata declares no tensor")


@check("v2.metadata.unknown_model", "recommended")
def test_unknown_model(ctx: Context[V2Client]) -> None:
    """Asking for an unknown model's metadata is the caller's error."""
    require_client_error(checked_client(ctx).ask("ModelMetadata", UNKNOWN), "an unknown model")
    if not ctx.for_reference(lambda: ctx.client.ask("ModelMetadata")).ok:
        raise NothingToJudge(
            "the target's own model gets no metadata either, so the reply for an unknown model "
            "proves nothing"
        )


@check(
    "v2.metadata.error",
    "required",
    source=rest("Model Metadata Response JSON Error Object"),
    on=REST,
)
def test_error(ctx: Context[V2Client]) -> None:
    """A failed metadata call has an error status and a JSON body with a string `error`."""
    response = checked_client(ctx).ask("ModelMetadata", UNKNOWN)
    if not response.ok:
        require_error_body(ctx, response)
    elif json_body(ctx, response).get("error"):
        raise Violation("an error came with a success status", received=response.status)
    else:
        raise NothingToJudge("the call did not fail")


@check("v2.metadata.nulls", "recommended", source=_MODEL, on=REST)
def test_nulls(ctx: Context[V2Client]) -> None:
    """An optional field of the metadata is left out rather than null."""
    metadata = _if_offered(ctx)
    if nulls := [key for key in ("versions", *_SIDES) if metadata.get(key, "") is None]:
        raise Violation(f"`{nulls[0]}` is null, which the schema does not allow")
