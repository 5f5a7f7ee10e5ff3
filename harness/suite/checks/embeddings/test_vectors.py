"""An input gets its own vector, in whichever form it is sent or asked for."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from harness._util.text import glimpse
from harness.answers.compare import compare
from harness.clients import Client, Response
from harness.clients.batching import largest_group
from harness.clients.json.retrieval import EMBEDDING, INDEX, EmbeddingsCodec, indexes_of
from harness.data import Dataset
from harness.reasons import Reason
from harness.rows import row_bytes
from harness.suite.check import Context, Inconclusive, Unsupported, Violation, check, needs
from harness.suite.kit.replies import require_offered
from harness.target.model import Tolerance

_OPENAI = (
    "OpenAI, Embeddings: https://github.com/openai/openai-python/blob/"
    "2dc397628a7e13734086a5fe703f0e7d0c891e90/src/openai/types/embedding_create_params.py"
)
_OPENAI_REPLY = (
    "OpenAI, The embedding object: https://platform.openai.com/docs/api-reference/embeddings"
)
_REPEATABLE = [needs.data, needs.deterministic]
_ROWS = 4


def _codec(ctx: Context[Client]) -> EmbeddingsCodec:
    return cast(EmbeddingsCodec, ctx.client.codec)


def _vectors(ctx: Context[Client], response: Response, row_count: int) -> Any:
    decoded = _codec(ctx).decode(response, row_count)
    return _codec(ctx).select(decoded, {EMBEDDING: EMBEDDING}, row_count)[EMBEDDING]


def _alone(ctx: Context[Client], data: Dataset) -> list[Any]:
    def ask(row: Dataset) -> Any:
        return _vectors(ctx, ctx.client.send(ctx.client.prepare(row)), 1)[0]

    return ctx.for_reference(lambda: [ask(data.take([place])) for place in range(len(data))])


@check("embeddings.index", "required", source=_OPENAI_REPLY, needs=[*_REPEATABLE, needs.rowwise])
def test_index(ctx: Context[Client]) -> None:
    """Each vector's `index` is the place of its input."""
    data = ctx.sample(stackable=True).data
    data = largest_group(data).take(slice(min(2 * _ROWS, ctx.client.max_batch(data))))
    response = ctx.client.send(ctx.client.prepare(data))
    entries = _codec(ctx).entries(response)
    if not any(isinstance(entry, dict) and INDEX in entry for entry in entries):
        raise Unsupported(Reason("no-index", "the reply has no `index`, so only its order counts"))
    if len(entries) != len(data) or indexes_of(entries) is None:
        raise Violation(
            Reason("bad-index", f"the indexes do not name each of the {len(data)} inputs once"),
            expected=list(range(len(data))),
            received=glimpse([e.get(INDEX) if isinstance(e, dict) else None for e in entries]),
        )
    if len(data) < 2:
        raise Unsupported(Reason("needs", "the model takes one row at a time"))
    ctx.rely_on(data)
    alone, together = _alone(ctx, data), _vectors(ctx, response, len(data))
    if len({np.shape(vector) for vector in (*alone, *together)}) > 1:
        raise Inconclusive(
            Reason("uneven", "the vectors differ in length (see embeddings.dimension)")
        )
    # Any other change in a batch is for the consistency checks to report.
    own = np.array(alone, float)
    differs = compare({EMBEDDING: own}, {EMBEDDING: together}, _bounds(ctx)).differs
    for place in np.flatnonzero(differs).tolist():
        gaps = np.linalg.norm(own - np.array(together[place], float), axis=1)
        if 2 * gaps.min() < gaps[place]:
            why = f"the vector with index {place} is that of input {gaps.argmin()}"
            raise Violation(Reason("wrong-index", why), exchange=response.exchange)


def _bounds(ctx: Context[Client]) -> Tolerance:
    bounds = ctx.target.tolerance.of(EMBEDDING)
    return Tolerance(rtol=bounds.rtol, atol=bounds.atol)


def _require_same_in_other_form(
    ctx: Context[Client], what: str, send: Callable[[Any], Response]
) -> None:
    data = ctx.telling_first().take(slice(_ROWS))
    for place in range(len(data)):
        response = send(_codec(ctx).inputs(row := data.take([place]))[0])
        ctx.require_same(row, _codec(ctx).read(response, 1).outputs, what, response.exchange)


@check(
    "embeddings.base64", "required", source=_OPENAI, needs=[*_REPEATABLE, needs.encoding("input")]
)
def test_base64(ctx: Context[Client]) -> None:
    """A vector in Base64, as little-endian float32, equals the same vector as a list."""
    codec = _codec(ctx)
    is_usual = ctx.endpoint.request_fields.get("encoding_format") == "base64"
    other = "float" if is_usual else "base64"

    def send(value: Any) -> Response:
        response = ctx.client.send(codec.request({"input": [value], "encoding_format": other}))
        entries = codec.entries(require_offered(response, f"`encoding_format` {other}"))
        vectors = (e.get(EMBEDDING) if isinstance(e, dict) else e for e in entries)
        if any(isinstance(vector, str) == is_usual for vector in vectors):
            raise Unsupported(Reason("not-offered", "the server ignores `encoding_format`"))
        return response

    _require_same_in_other_form(ctx, f"get another vector as {other}", send)


@check("embeddings.single", "required", source=_OPENAI, needs=_REPEATABLE)
def test_single_input(ctx: Context[Client]) -> None:
    """One string gets the same vector as a list that holds only that string."""

    def send(value: Any) -> Response:
        request = _codec(ctx).request({ctx.rows().encoding: value})
        return require_offered(ctx.client.send(request), "an input outside a list")

    _require_same_in_other_form(ctx, "get another vector outside a list", send)


@check("embeddings.dimension", "required", source=_OPENAI_REPLY, needs=_REPEATABLE)
def test_dimension(ctx: Context[Client]) -> None:
    """Every vector has the same length, whatever its input."""
    data = ctx.sample().data
    order = np.argsort(row_bytes(data.rows.columns), kind="stable")
    data = data.take(np.unique(np.r_[order[:_ROWS], order[-_ROWS:]]))
    vectors = _alone(ctx, data)
    if any(np.ndim(vector) > 1 for vector in vectors):
        raise Unsupported(Reason("not-pooled", "the server gives a vector for each token"))
    lengths = [np.size(vector) for vector in vectors]
    if len(set(lengths)) > 1 or not lengths[0]:
        odd = next((n for n, length in enumerate(lengths) if length != lengths[0]), 0)
        ctx.client.send(ctx.client.prepare(data.take([odd])))  # The result then quotes this row.
        why = f"the vectors have the lengths {', '.join(map(str, sorted(set(lengths))))}"
        raise Violation(Reason("uneven", why), expected=lengths[0], received=lengths[odd])
    ctx.note(dimension=lengths[0])
