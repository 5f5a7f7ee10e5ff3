"""Server and model metadata, and whether replies keep to it."""

from typing import Any

from harness.clients.v2 import V2Client
from harness.codecs.strict_json import expect, optional
from harness.codecs.tensors import DATATYPES
from harness.errors import MalformedReply
from harness.suite.check import Notes, Violation, check
from harness.suite.kit.bad_requests import other_transport, require_blames_client
from harness.suite.kit.session import Bench
from harness.suite.v2.caller import UNKNOWN, Caller, Infer, Observed
from harness.suite.v2.sources import BOTH, REST, rest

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


def _declared(metadata: dict[str, Any], side: str) -> dict[str, tuple[str, list[int]]]:
    """Each tensor's datatype and shape, by name."""
    tensors = {}
    for entry in optional(metadata.get(side), list, f"`{side}`"):
        name = expect(expect(entry, dict, f"an entry of `{side}`").get("name"), str, "its `name`")
        datatype = expect(entry.get("datatype"), str, f"`datatype` of {name!r}")
        shape = expect(entry.get("shape"), list, f"`shape` of {name!r}")
        if datatype not in (*DATATYPES, "BF16"):  # named in the prose, though in no table
            raise MalformedReply(f"{name!r} has the unknown datatype {datatype!r}")
        if not all(type(size) is int and size >= -1 for size in shape):
            raise MalformedReply(f"{name!r} has the shape {shape}; a free dimension is -1")
        tensors[name] = datatype, shape
    return tensors


@check(
    "v2.metadata.server",
    "required",
    "Server metadata has a string `name`, a string `version` and a list of `extensions`.",
    rest("Server Metadata Response JSON Object"),
    on=BOTH,
)
def test_server(caller: Caller, harness_notes: Notes) -> None:
    metadata = caller.server_metadata()
    for key in ("name", "version"):
        harness_notes.measured[key] = expect(metadata.get(key), str, f"`{key}`")
    if not metadata["name"]:  # over gRPC, an absent name reads as empty
        raise Violation("the metadata names no server")
    _require_strings(expect(metadata.get("extensions"), list, "`extensions`"), "`extensions`")
    harness_notes.measured["extensions"] = ", ".join(metadata["extensions"])


@check(
    "v2.metadata.model",
    "required",
    "Model metadata has a `name` and a string `platform`; `versions`, if given, lists strings.",
    _MODEL,
    on=BOTH,
)
def test_model(caller: Caller) -> None:
    metadata = caller.metadata()
    if not expect(metadata.get("name"), str, "`name`"):
        raise Violation("the metadata names no model", expected=caller.target.model)
    expect(metadata.get("platform"), str, "`platform`")
    _require_strings(optional(metadata.get("versions"), list, "`versions`"), "`versions`")


@check(
    "v2.metadata.tensors",
    "required",
    "Each declared tensor has a `name`, a known `datatype` and a `shape`, with -1 where free.",
    _MODEL,
    on=BOTH,
)
def test_tensors(caller: Caller) -> None:
    metadata = caller.metadata()
    inputs, outputs = (_declared(metadata, side) for side in _SIDES)
    if not inputs and not outputs:
        raise Observed("the metadata declares no tensor")


@check(
    "v2.metadata.signature",
    "recommended",
    "Model metadata declares inputs and outputs. The OpenAPI file makes them optional.",
    _MODEL,
    on=BOTH,
)
def test_signature(caller: Caller) -> None:
    metadata = caller.metadata()
    if absent := [side for side in _SIDES if not metadata.get(side)]:
        raise Violation(f"the metadata declares no {' and no '.join(absent)}")


@check(
    "v2.metadata.platform",
    "observed",
    "`platform` is one of seven names, but is for information only.",
    rest("Platforms"),
    on=BOTH,
)
def test_platform(caller: Caller, harness_notes: Notes) -> None:
    platform = str(caller.metadata().get("platform"))
    harness_notes.measured |= {"platform": platform, "listed": platform in _PLATFORMS}
    harness_notes.message = f"the platform is {platform!r}"


@check(
    "v2.metadata.replies",
    "recommended",
    "Each output of a reply has the name, datatype and shape that the metadata declares.",
    _MODEL,
    on=BOTH,
)
def test_replies_agree(caller: Caller, valid: Infer) -> None:
    declared = _declared(caller.metadata(), "outputs")
    if not declared:
        raise Observed("the metadata declares no output")
    reply = caller.ask(valid)
    # From the message, since BF16 values are read as FP32.
    if caller.is_rest:
        datatypes = {output["name"]: output["datatype"] for output in reply.message["outputs"]}
    else:
        datatypes = {output.name: output.datatype for output in reply.message.outputs}
    for name, values in reply.prediction.outputs.items():
        if name not in declared:
            raise Violation("an output is not declared", expected=list(declared), received=name)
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


@check(
    "v2.metadata.transports",
    "recommended",
    "REST and gRPC declare the same inputs and outputs.",
    on=REST,
    once=True,
)
def test_transports_agree(caller: Caller, harness_bench: Bench) -> None:
    other = other_transport(harness_bench, caller.client)
    assert isinstance(other, V2Client)
    documents = caller.metadata(), Caller(other).metadata()
    for side in _SIDES:
        over_rest, over_grpc = (_declared(document, side) for document in documents)
        if over_rest != over_grpc:
            raise Violation(
                f"REST and gRPC declare different {side}",
                expected=f"as over REST: {over_rest}",
                received=over_grpc,
            )


@check(
    "v2.metadata.unknown_model",
    "recommended",
    "Asking for an unknown model's metadata is the caller's error.",
    on=BOTH,
)
def test_unknown_model(caller: Caller) -> None:
    require_blames_client(caller.model_call("ModelMetadata", UNKNOWN, None), "an unknown model")


@check(
    "v2.metadata.error",
    "required",
    "A failed metadata call has an error status and a JSON body with a string `error`.",
    rest("Model Metadata Response JSON Error Object"),
    on=REST,
)
def test_error(caller: Caller) -> None:
    response = caller.model_call("ModelMetadata", UNKNOWN, None)
    if not response.ok:
        caller.require_error_body(response)
    elif (caller.json_object(response) or {}).get("error"):
        raise Violation("an error came with a success status", received=response.status)
    else:
        raise Observed("the call did not fail")


@check(
    "v2.metadata.nulls",
    "recommended",
    "An optional field of the metadata is left out rather than null.",
    _MODEL,
    on=REST,
)
def test_nulls(caller: Caller) -> None:
    metadata = caller.metadata()
    if nulls := [key for key in ("versions", *_SIDES) if metadata.get(key, "") is None]:
        raise Violation(f"`{nulls[0]}` is null, which the schema does not allow")
