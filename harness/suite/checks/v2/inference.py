"""Builds inference requests that the client would not send, and reads all of their replies."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from harness import payloads, replies
from harness.answers.compare import compare
from harness.answers.worst import brief_answers
from harness.asking.choosing import batch_size
from harness.clients import Request, Response
from harness.clients.batching import largest_group
from harness.clients.status import accepted
from harness.clients.v2 import V2Client, V2GrpcClient, V2RestClient
from harness.clients.v2.rest import V2RestCodec
from harness.codecs import binary_data, strict_json
from harness.codecs.outputs import Prediction
from harness.codecs.strict_json import optional
from harness.codecs.tensors import Tensor
from harness.errors import shown_by
from harness.payloads import Tags
from harness.protos import inference
from harness.rows import Array
from harness.suite.check import Context, NothingToJudge, Violation, needs

_ROWS = 3
_ROWS_TO_CHOOSE_FROM = 64


@dataclass(frozen=True)
class Reply:
    prediction: Prediction
    output_parameters: dict[str, dict[str, Any]]
    message: Any
    """The JSON document or the protobuf message."""


@dataclass(frozen=True)
class InferRequest:
    """An inference request. Each method's `changes` replace fields for that call alone."""

    client: V2Client
    inputs: Sequence[Tensor]
    encoding: str
    """One of json, binary, typed and raw."""
    model: str
    version: str | None = None
    outputs: Sequence[str] = ()
    id: str | None = None
    parameters: Tags = field(default_factory=dict)
    input_parameters: Tags = field(default_factory=dict)
    output_parameters: Tags = field(default_factory=dict)
    edit: Callable[[Any], object] | None = None
    """Changes the JSON document or the protobuf message just before it is sent."""
    row_count: int = 1
    needed_parameters: Tags = field(default_factory=dict)
    """Those of the target and its rows, which `parameters` are added to."""
    binary_inputs: Sequence[str] = ()
    """The inputs that travel as binary data even in the encoding json."""
    binary_outputs: bool = False

    def encoded(self, **changes: Any) -> Request:
        client, infer = self.client, replace(self, **changes)
        if isinstance(client, V2GrpcClient):
            return client.bare_codec.rpc("ModelInfer", _as_message(infer))
        assert isinstance(client, V2RestClient)
        route = f"{client.bare_codec.model_route(infer.model, infer.version)}/infer"
        return Request(client.get(route).path, *binary_data.join(*_as_document(infer)))

    def send(self, **changes: Any) -> Response:
        return self.client.send(self.encoded(**changes))

    def ask(self, **changes: Any) -> Reply:
        return read_reply(self.client, self.send(**changes))

    def ask_unless_refused(self, **changes: Any) -> Reply:
        """For a request that a server is free to refuse."""
        response = self.send(**changes)
        if not response.ok:
            raise NothingToJudge(f"refused with {response.status}")
        return read_reply(self.client, response)


def valid_request(
    ctx: Context[V2Client], encoding: str | None = None, *, telling: bool = False
) -> InferRequest:
    """A few of the target's rows, as any prediction would send them.

    A check that compares answers asks for `telling` rows, whose answers are not all the usual one.
    """
    ctx.require(needs.plain_call)
    client, target, rows = ctx.client, ctx.target, ctx.rows(encoding=encoding)
    data = ctx.telling_first(encoding=encoding) if telling else rows.data
    data = largest_group(data.take(slice(_ROWS_TO_CHOOSE_FROM)))
    data = data.take(slice(min(_ROWS, batch_size(client, data))))
    valid = InferRequest(
        client,
        client.codec.tensors(data, rows.encoding),
        rows.encoding,
        target.model,
        target.version,
        client.codec.wanted_outputs(),
        row_count=len(data),
        needed_parameters=client.codec.parameters(data),
    )
    if not isinstance(codec := client.codec, V2RestCodec):
        return valid
    return replace(
        valid,
        binary_inputs=codec.binary_inputs(valid.inputs, "json"),
        binary_outputs=codec.wants_binary_outputs(rows.encoding),
    )


def read_reply(client: V2Client, response: Response) -> Reply:
    """Raises Refused or MalformedReply unless this is an inference response."""
    with shown_by(response.exchange):
        reply = _decoded(client, accepted(response))
    reply.prediction.exchange = response.exchange
    return reply


def _decoded(client: V2Client, response: Response) -> Reply:
    if client.endpoint.is_grpc:
        message = replies.parse_proto(inference.ModelInferResponse, response.body)
        parameters = {o.name: replies.read_parameters(o.parameters) for o in message.outputs}
        return Reply(replies.v2_proto(message), parameters, message)
    head, raw = binary_data.split(response.body, response.headers)
    document = strict_json.parse(head, client.target.limits)
    prediction = replies.v2_json(document, raw)
    parameters = {
        output["name"]: optional(output.get("parameters"), dict, "an output's `parameters`")
        for output in document["outputs"]
    }
    return Reply(prediction, parameters, document)


def require_same_answer(
    ctx: Context[V2Client], plain: InferRequest, outputs: Mapping[str, Array], what: str
) -> None:
    """`outputs` are those that `plain` gets, unless the model's answers vary anyway."""

    def flat(arrays: Mapping[str, Array]) -> dict[str, Array]:
        return {name: arrays[name].reshape(1, -1) for name in outputs if name in arrays}

    def answer() -> dict[str, Array]:
        return flat(ctx.for_reference(plain.ask).prediction.outputs)

    if not outputs:
        raise Violation(f"{what} got a reply without outputs")
    if not ctx.target.deterministic:
        ctx.note("only the reply's form was checked, as the model is not deterministic")
        return
    expected, tolerance = answer(), ctx.target.tolerance
    differs = not expected or not compare(expected, flat(outputs), tolerance).same
    if differs and (not expected or compare(expected, answer(), tolerance).same):
        before, after = brief_answers(expected, flat(outputs))
        raise Violation(f"{what} changed the answer", expected=before, received=after)


def _as_document(infer: InferRequest) -> tuple[dict[str, Any], list[bytes]]:
    every_input = [tensor.name for tensor in infer.inputs]
    document, raws = payloads.v2_rest(
        infer.inputs,
        outputs=infer.outputs,
        request_id=infer.id,
        tags={**infer.needed_parameters, **infer.parameters},
        binary_inputs=every_input if infer.encoding == "binary" else infer.binary_inputs,
        binary_outputs=infer.binary_outputs,
    )
    for side, values in (("inputs", infer.input_parameters), ("outputs", infer.output_parameters)):
        for entry in document.get(side, ()) if values else ():
            entry.setdefault("parameters", {}).update(values)
    if infer.edit:
        infer.edit(document)
    return document, raws


def _as_message(infer: InferRequest) -> Any:
    message = payloads.v2_proto(
        infer.inputs,
        infer.model,
        raw=infer.encoding == "raw",
        version=infer.version,
        outputs=infer.outputs,
        request_id=infer.id,
        tags={**infer.needed_parameters, **infer.parameters},
    )
    for entry in message.inputs:
        payloads.set_parameters(entry.parameters, infer.input_parameters)
    for entry in message.outputs:
        payloads.set_parameters(entry.parameters, infer.output_parameters)
    if infer.edit:
        infer.edit(message)
    return message
