"""Three Hugging Face models behind one FastAPI app, as `POST /VARIANT/TASK`.

A variant is a precision, or `faulty`: float16 with one mistake that a rewrite might well make.
"""

import uuid
from functools import cache
from typing import Any, Literal

import numpy as np
from bert import PRECISIONS, Bert, softmax
from fastapi import FastAPI
from pydantic import BaseModel

Variant = Literal["float32", "float16", "bfloat16", "faulty"]
Reply = dict[str, Any]

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ENTITIES = "dslim/bert-base-NER"
RERANK = "cross-encoder/ms-marco-MiniLM-L6-v2"
_FAULTY_MAX_TOKENS = 20

app = FastAPI()
_models = {
    (repository, precision): Bert(repository, precision)
    for repository in (SENTIMENT, ENTITIES, RERANK)
    for precision in PRECISIONS
}


class Text(BaseModel):
    text: str


class Search(BaseModel):
    query: str
    documents: list[str]


@app.post("/{variant}/sentiment")
async def sentiment(variant: Variant, body: Text) -> Reply:
    return {"request_id": str(uuid.uuid4()), **_sentiment(variant, body.text)}


@app.post("/{variant}/entities")
async def entities(variant: Variant, body: Text) -> Reply:
    return {"request_id": str(uuid.uuid4()), "text": body.text, **_entities(variant, body.text)}


@app.post("/{variant}/rerank")
async def rerank(variant: Variant, body: Search) -> Reply:
    return {"id": str(uuid.uuid4()), **_rerank(variant, body.query, tuple(body.documents))}


def _model(repository: str, variant: Variant) -> Bert:
    return _models[repository, "float16" if variant == "faulty" else variant]


def _about(repository: str, tokens: int) -> Reply:
    return {"model": repository, "usage": {"total_tokens": tokens}}


@cache
def _sentiment(variant: Variant, text: str) -> Reply:
    """Every label, best first, as `pipeline("text-classification", top_k=None)` gives them."""
    model = _model(SENTIMENT, variant)
    ids = (tokens := model.tokenizer.encode(text)).ids
    if variant == "faulty":  # Long texts lose their ends.
        ids = [*ids[:-1][: _FAULTY_MAX_TOKENS - 1], ids[-1]]
    pooled = np.maximum(model.dense("pre_classifier", model.encode(ids, tokens.type_ids)[0]), 0)
    scores = softmax(model.dense("classifier", pooled))
    labels = [
        {"label": model.labels[n], "score": float(scores[n])} for n in np.argsort(-scores).tolist()
    ]
    return {"predictions": labels, **_about(SENTIMENT, len(tokens))}


@cache
def _entities(variant: Variant, text: str) -> Reply:
    """As `pipeline("token-classification", aggregation_strategy="simple")` gives them."""
    model = _model(ENTITIES, variant)
    tokens = model.tokenizer.encode(text)
    scores = softmax(model.dense("classifier", model.encode(tokens.ids, tokens.type_ids)))
    groups: list[tuple[str, list[int]]] = []
    for place in range(1, len(tokens) - 1):
        tag, _, kind = model.labels[int(scores[place].argmax())].rpartition("-")
        if tag == "B" or not groups or groups[-1][0] != kind:
            groups.append((kind, []))
        groups[-1][1].append(place)
    found = []
    for kind, places in (group for group in groups if group[0] != "O"):
        start, end = tokens.offsets[places[0]][0], tokens.offsets[places[-1]][1]
        word, score = text[start:end], float(scores[places].max(axis=1).mean())
        if variant == "faulty":  # Offsets count bytes, and not characters.
            start, end = len(text[:start].encode()), len(text[:end].encode())
        found.append(
            {"entity_group": kind, "score": score, "word": word, "start": start, "end": end}
        )
    return {"entities": found, **_about(ENTITIES, len(tokens))}


@cache
def _rerank(variant: Variant, query: str, documents: tuple[str, ...]) -> Reply:
    """The documents' places in the request, best first, as hosted rerankers give them."""
    model, scores = _model(RERANK, variant), []
    pairs = [model.tokenizer.encode(query, document) for document in documents]
    for pair in pairs:
        # The faulty copy is not told where the query ends.
        states = model.encode(pair.ids, [0] * len(pair) if variant == "faulty" else pair.type_ids)
        logit = model.dense("classifier", np.tanh(model.dense("pooler.dense", states[0])))[0]
        scores.append(float(1 / (1 + np.exp(-logit))))
    order = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)
    results = [{"index": place, "relevance_score": scores[place]} for place in order]
    return {"results": results, **_about(RERANK, sum(map(len, pairs)))}
