"""Results name their documents, come best first, and can be cut. Near ties may swap."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple, cast

import numpy as np

from harness.answers.compare import compare
from harness.clients import Client, Response
from harness.clients.json.retrieval import INDEX, SCORE, RerankCodec
from harness.reasons import Reason
from harness.rows import Array
from harness.suite.check import (
    Context,
    Inconclusive,
    NothingToJudge,
    Unsupported,
    Violation,
    check,
    needs,
)
from harness.suite.kit.replies import require_offered
from harness.target.model import Tolerance

_RESULTS = (
    "Cohere, Rerank: https://github.com/cohere-ai/cohere-python/blob/"
    "1cdd09135f370236b8bdd8d031cd05d28ff363d0/src/cohere/types/rerank_response.py"
)
_REFERENCE = "Cohere, Rerank API: https://docs.cohere.com/reference/rerank"
_REPEATABLE = [needs.data, needs.deterministic]
_ROWS = 4
_FAR = 10
_NOISE = 0.01
"""A score that moves by less than this share of the scores' range is still its document's."""


class _Ranked(NamedTuple):
    query: Any
    documents: list[Any]
    places: Array
    scores: Array
    response: Response

    @property
    def falling(self) -> Array:
        return -np.sort(-self.scores)

    def scores_of(self, places: Array) -> Array:
        """A document that the server cut off scores no more than the last one that it kept."""
        known = dict(zip(self.places.tolist(), self.scores.tolist(), strict=True))
        return np.array([known.get(place, self.scores.min()) for place in places.tolist()])


def _rank(ctx: Context[Client], query: Any, documents: list[Any], top_n: int = 0) -> _Ranked:
    codec = cast(RerankCodec, ctx.client.codec)
    asked = {"query": query, ctx.rows().encoding: documents, "top_n": top_n or None}
    response = ctx.client.send(codec.request(asked))
    outputs = codec.decode(require_offered(response, "`top_n`") if top_n else response, 1).outputs
    return _Ranked(query, documents, outputs[INDEX][0], outputs[SCORE][0], response)


def _differ(ctx: Context[Client], ours: Array, theirs: Array) -> bool:
    """Each score is judged alone, since a rule for whole vectors could excuse another order."""
    bounds = ctx.target.tolerance.of(SCORE)
    return not compare(
        {SCORE: ours}, {SCORE: theirs}, Tolerance(rtol=bounds.rtol, atol=bounds.atol)
    ).same


def _both_ways(ctx: Context[Client]) -> Iterator[tuple[_Ranked, _Ranked]]:
    """The whole rankings of a few rows whose scores differ, and of their documents reversed."""
    data, told = ctx.sample().data, 0
    for place in range(len(data)):
        query, documents = cast(RerankCodec, ctx.client.codec).question(data.take([place]))
        first = _rank(ctx, query, documents)
        if np.isfinite(first.scores).all() and _differ(ctx, first.falling, first.falling[::-1]):
            yield first, _rank(ctx, query, documents[::-1])
            if (told := told + 1) == _ROWS:
                break
    ctx.note(telling_rows=told)
    if not told:
        why = "no row has two documents with different scores"
        raise Inconclusive(Reason("tied-scores", why, advice="add such rows"))


@check("rerank.index", "required", source=_REFERENCE, needs=_REPEATABLE)
def test_index(ctx: Context[Client]) -> None:
    """A result's `index` is the place of its document, so it follows the document if that moves."""
    for first, turned in _both_ways(ctx):
        last = len(first.documents) - 1
        for each in (first, turned):
            if len(set(each.places)) < len(each.places) or each.places.max(initial=0) > last:
                raise Violation(
                    Reason("bad-index", f"an index is repeated, or is not in 0 to {last}"),
                    received=each.places.tolist(),
                    exchange=each.response.exchange,
                )
        moved = first.scores_of(last - turned.places)
        if len(moved) != len(first.scores) or not _differ(ctx, moved, turned.scores):
            continue
        # A model may score a list as a whole. Only the same scores on other documents are wrong.
        change = np.abs(moved - turned.scores).max()
        if _FAR * np.abs(first.falling - turned.falling).max() < change:
            raise Violation(
                Reason(
                    "wrong-index", "with the documents reversed, the same scores go to other ones"
                ),
                expected=moved.tolist(),
                received=turned.scores.tolist(),
                exchange=turned.response.exchange,
            )
        if change > _NOISE * np.ptp(first.scores):
            why = "the scores depend on the order of the documents"
            raise NothingToJudge(Reason("listwise", why))


@check("rerank.sorted", "required", source=_RESULTS, needs=_REPEATABLE)
def test_sorted(ctx: Context[Client]) -> None:
    """The results come best first."""
    for ranked in chain.from_iterable(_both_ways(ctx)):
        if _differ(ctx, ranked.falling, ranked.scores):
            raise Violation(
                Reason("unsorted", "the results are not sorted by falling score"),
                expected=ranked.falling.tolist(),
                received=ranked.scores.tolist(),
                exchange=ranked.response.exchange,
            )


@check(
    "rerank.top_n", "required", source=_REFERENCE, needs=[*_REPEATABLE, needs.encoding("documents")]
)
def test_top_n(ctx: Context[Client]) -> None:
    """With `top_n`, the results are the start of the whole ranking."""
    for whole in chain.from_iterable(_both_ways(ctx)):
        count = max(1, len(whole.places) // 2)
        cut = _rank(ctx, whole.query, whole.documents, count)
        if len(cut.places) == len(whole.places):
            raise Unsupported(Reason("not-offered", "the server ignores `top_n`"))
        if (
            len(set(cut.places)) != count
            or len(cut.places) != count
            or _differ(ctx, whole.falling[:count], cut.falling)
            or _differ(ctx, whole.scores_of(cut.places), cut.scores)
        ):
            best = np.argsort(-whole.scores, kind="stable")[:count]
            raise Violation(
                Reason(
                    "wrong-top", f"top_n = {count} does not give the start of the whole ranking"
                ),
                expected=list(
                    zip(whole.places[best].tolist(), whole.scores[best].tolist(), strict=True)
                ),
                received=list(zip(cut.places.tolist(), cut.scores.tolist(), strict=True)),
            )
