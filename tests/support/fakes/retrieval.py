"""Embeddings and reranking, in two shapes each. The first step of a path names a fault or quirk."""

import base64
import json
import random
import struct

from tests.support.fakes.serving import Reply, http_server, json_reply

_SHIFTS = {"rounds_by_place": 1e-4, "leaks": 0.05}
"""How far each further place in a batch moves an answer."""


def vector(text, flag=""):
    draw = random.Random("" if flag == "constant" else text)
    size = 7 if flag == "short_vectors" and len(text) > 20 else 8
    return [draw.randrange(-256, 256) / 256 for _ in range(size)]


def _embeddings(body, flag):
    if flag == "needs_model" and body["model"] != "mini":
        raise ValueError
    texts, form = body["input"], body.get("encoding_format")
    if flag == "plain" and (form or isinstance(texts, str)):
        raise ValueError
    if isinstance(texts, str):
        texts = [texts.upper() if flag == "single_differs" else texts]
    vectors, places = [vector(text, flag) for text in texts], list(range(len(texts)))
    shift = _SHIFTS.get(flag, 0)
    vectors = [[v + shift * n for v in each] for n, each in enumerate(vectors)]
    if form == "base64" and flag != "ignores":
        order = ">" if flag == "big_endian" else "<"
        vectors = [base64.b64encode(struct.pack(f"{order}{len(v)}f", *v)).decode() for v in vectors]
    places = {"zero_index": [0] * len(texts), "turned_index": places[::-1]}.get(flag, places)
    data = [{"index": n, "embedding": v} for n, v in zip(places, vectors, strict=True)]
    return {"data": data[::-1] if flag == "any_order" else data, "usage": {"tokens": len(texts)}}


def _embed(body, flag):
    texts = body["inputs"]
    return [vector(text, flag) for text in ([texts] if isinstance(texts, str) else texts)]


def _rerank(body, flag):
    documents, top_n = body["texts" if flag == "tei" else "documents"], body.get("top_n")
    if flag == "plain" and top_n:
        raise ValueError
    documents = documents[:top_n] if flag == "cuts_first" else documents
    scores = [random.Random(body["query"] + text).random() for text in documents]
    if flag == "near_ties":
        scores = [round(s) + 1e-9 * (n if top_n else -n) for n, s in enumerate(scores)]
    scores = [score + _SHIFTS.get(flag, 0) * place for place, score in enumerate(scores)]
    ranked = list(enumerate([0.5] * len(scores) if flag == "constant" else scores))
    ranked = ranked if flag == "unsorted" else sorted(ranked, key=lambda pair: -pair[1])
    ranked = list(enumerate(score for _, score in ranked)) if flag == "rank_as_index" else ranked
    ranked = [(n + 1, score) for n, score in ranked] if flag == "counts_from_one" else ranked
    if flag == "tei":
        return [{"index": n, "score": score} for n, score in ranked]
    kept = ranked if flag in ("ignores", "unsorted") else ranked[:top_n]
    return {"results": [{"index": n, "relevance_score": score} for n, score in kept]}


def retrieval_server():
    routes = {"v1/embeddings": _embeddings, "embed": _embed, "rerank": _rerank}

    def answer(call):
        _, flag, route = [*call.path.split("/", 2), ""][:3]
        if route == "v1/models":
            return json_reply({"data": [{"id": "mini"}]})
        if route not in routes or call.method != "POST":
            return Reply(404)
        try:
            return json_reply(routes[route](json.loads(call.body), flag))
        except (LookupError, TypeError, ValueError):
            return json_reply({"error": "bad request"}, 422)

    return http_server(answer)
