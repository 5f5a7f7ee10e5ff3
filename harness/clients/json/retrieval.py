"""Embeddings and reranking, in the shapes of OpenAI, Cohere and text-embeddings-inference."""

import base64
from typing import Any

import numpy as np
import orjson

from harness import payloads, replies
from harness._util.text import glimpse
from harness.clients.codec import Codec
from harness.codecs import envelope, fields, strict_json
from harness.codecs.outputs import Prediction
from harness.codecs.strict_json import expect
from harness.data import Dataset
from harness.errors import CannotEncode, MalformedReply, shown_by
from harness.exchange import Request, Response
from harness.payloads import Tags
from harness.reasons import Reason
from harness.rows import find_name

EMBEDDING, INDEX, SCORE = "embedding", "index", "score"
_HOLDERS = ("data", "embeddings", "results")


class _RetrievalCodec(Codec):
    def request(self, document: dict[str, Any], row_count: int = 1) -> Request:
        """These fields, the model and the constant ones. A field that is None is left out."""
        whole = {"model": self.target.model or None, **self.endpoint.request_fields, **document}
        body = orjson.dumps({key: value for key, value in whole.items() if value is not None})
        headers = {"content-type": "application/json"}
        return Request((self.url_path or "/") + self.query, body, headers, row_count=row_count)

    def entries(self, response: Response) -> list[Any]:
        """The list in a successful reply, as it came."""
        with shown_by(response.exchange):
            return self._entries(self.parse(response))

    def _entries(self, document: Any) -> list[Any]:
        replies.refuse_error_object(document)
        path = self.endpoint.reply_path or _holder(document)
        return expect(envelope.find(document, path) if path else document, list, "the answers")

    def _left_out(self, decoded: Prediction, row_count: int) -> dict[str, Any]:
        rest = envelope.remainder(
            decoded.document, [self.endpoint.reply_path or _holder(decoded.document)]
        )
        beside = {} if rest is envelope.ABSENT else fields.leaves(rest)
        return beside | super()._left_out(decoded, row_count)

    @property
    def _replies_with_rows(self) -> bool:
        return True

    def sends_names(self, data: Dataset, encoding: str) -> bool:
        return False

    def bad_pair(self, data: Dataset, sound: Request, fault: str) -> None:
        return None


def _holder(document: Any) -> str:
    return (
        next((key for key in _HOLDERS if key in document), "") if isinstance(document, dict) else ""
    )


class EmbeddingsCodec(_RetrievalCodec):
    """The encoding is the key that holds the inputs."""

    def inputs(self, data: Dataset) -> list[Any]:
        """Each row's text, or its list of token ids."""
        if len(names := data.rows.names) != 1:
            why = f"an embedding takes one column, and the rows have {', '.join(names[:30])}"
            raise CannotEncode.because(why, advice="name the one to send under `columns`")
        values: list[Any] = payloads.json_rows(data.rows, "column")
        if unfit := [n for n, value in enumerate(values) if not isinstance(value, str | list)]:
            why = f"column {names[0]!r} holds a value that is neither text nor a list of token ids"
            raise CannotEncode(Reason(CannotEncode.code, why), unfit)
        return values

    def _encode(self, data: Dataset, encoding: str, tags: Tags, request_id: str | None) -> Request:
        return self.request({encoding: self.inputs(data)})

    def _decode(self, response: Response, row_count: int) -> Prediction:
        document = strict_json.parse(response.body, self.target.limits)
        entries = self._entries(document)
        if entries and isinstance(entries[0], int | float):
            entries = [entries]  # A lone string may get its vector with no list around it.
        if (places := indexes_of(entries)) is not None:
            entries = [entries[place] for place in np.argsort(places)]
        prediction = replies.dataframe_json({EMBEDDING: list(map(_vector, entries))}, [])
        prediction.document = document
        return prediction


def indexes_of(entries: list[Any]) -> list[int] | None:
    """Each entry's `index`, if they name every input once. Otherwise only the order is left."""
    places: list[Any] = [e.get(INDEX) if isinstance(e, dict) else None for e in entries]
    is_whole = all(type(place) is int for place in places)
    return places if is_whole and sorted(places) == list(range(len(places))) else None


def _vector(entry: Any) -> Any:
    vector = entry.get(EMBEDDING) if isinstance(entry, dict) else entry
    if isinstance(vector, str):
        try:
            return np.frombuffer(base64.b64decode(vector, validate=True), "<f4").tolist()
        except ValueError:
            why = "an embedding is neither a list nor Base64 of float32"
            raise MalformedReply.because(why, glimpse(vector)) from None
    vector = expect(vector, list, "an embedding")
    # llama.cpp's own route nests a pooled vector once more.
    is_nested = isinstance(entry, dict) and len(vector) == 1 and isinstance(vector[0], list)
    return vector[0] if is_nested else vector


class RerankCodec(_RetrievalCodec):
    """A row is a query with its documents. The encoding is the key that holds those."""

    def question(self, data: Dataset) -> tuple[Any, list[Any]]:
        """The first row's query and documents."""
        row = payloads.json_rows(data.rows.take([0]), "record")
        query = row.pop(find_name("query", row), None)
        match list(row.values()):
            case [list(documents)] if documents and query is not None:
                return query, documents
        raise CannotEncode.because(
            "a row to rerank has a `query`, and one other column with a list of documents",
            advice="name these two under `columns`",
        )

    def _encode(self, data: Dataset, encoding: str, tags: Tags, request_id: str | None) -> Request:
        if len(data) != 1:
            raise CannotEncode.because("a request to rerank holds one row", code="one-row-only")
        query, documents = self.question(data)
        return self.request({"query": query, encoding: documents})

    def _decode(self, response: Response, row_count: int) -> Prediction:
        document = strict_json.parse(response.body, self.target.limits)
        results = [expect(entry, dict, "a result") for entry in self._entries(document)]
        places = [expect(result.get(INDEX), int, "a result's `index`") for result in results]
        scores = [result.get("relevance_score", result.get(SCORE, "")) for result in results]
        if not all(score is None or type(score) in (int, float) for score in scores):
            raise MalformedReply.because("a result has no number as its score", glimpse(results))
        if any(not 0 <= place < 2**31 for place in places):
            raise MalformedReply.because("an `index` is no document's place", glimpse(places))
        outputs = {INDEX: np.array([places], np.int64), SCORE: np.array([scores], np.float64)}
        return Prediction(outputs, document=document)
