"""How `init` recognises embeddings and reranking, which have no metadata, by their routes."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, cast

import numpy as np

from harness.clients.json.retrieval import EMBEDDING, SCORE, RerankCodec
from harness.data import Dataset
from harness.exchange import Request
from harness.init.discovery.base import Description, Discovery, Draft, Inquiry, Match, Route
from harness.rows import Answers, find_name

_QUERIES, _DOCUMENTS = 100, 6
_MOST_ROUNDING = 2e-3
"""As a share of the answers' range. A fault such as unmasked padding moves them far more."""
_MARGIN = 5


class _RetrievalDiscovery(Discovery, ABC):
    has_usual_encoding = False
    takes_texts = True
    endings: ClassVar[tuple[str, ...]]
    columns: ClassVar[tuple[tuple[str, ...], ...]]
    """The usual names of each column that is sent, for a file that has others too."""

    @classmethod
    def routes(cls, path: str) -> list[Route]:
        is_own = path.rstrip("/").endswith(cls.endings)
        return [Route(path, Match.OWN_ROUTE if is_own else Match.LAST_RESORT)]

    def guesses(self, about: Description, data: Dataset) -> Iterator[Draft]:
        names = data.rows.names
        sent = [
            next(filter(None, (find_name(n, names) for n in each)), "") for each in self.columns
        ]
        narrowed = {"columns": sent} if all(sent) and len(names) > len(sent) else {}
        encodings = self.endpoint.traits.encodings
        constants = about.example.besides("query", *encodings) if about.example else {}
        if example := about.example:
            encodings = tuple(sorted(encodings, key=lambda key: not example.columns([key])))
        if isinstance(constants.get("model"), str):
            named = {"model": self.target.model or constants["model"]}
            del constants["model"]
        else:
            named = {}
        fields = {"request_fields": constants} if constants else {}
        for model in [named, *([] if named else self._only_model())]:
            for encoding in encodings:
                yield Draft(model, {"encodings": [encoding]} | fields, narrowed)

    def rounding(self, rows: Dataset, alone: Answers) -> Draft:
        pairs = list(self._rearranged(rows, alone))
        if not pairs or any(np.shape(first) != np.shape(again) for first, again in pairs):
            return Draft()
        first, again = (np.concatenate(side, axis=None) for side in zip(*pairs, strict=True))
        error, usual = np.abs(first - again).max(initial=0), self.target.tolerance
        if np.allclose(again, first, usual.rtol, usual.atol) or not (
            error <= _MOST_ROUNDING * np.ptp(first)
        ):
            return Draft()
        return Draft({"tolerance": {"atol": float(f"{_MARGIN * error:.1g}")}})

    @abstractmethod
    def _rearranged(self, rows: Dataset, alone: Answers) -> Iterator[tuple[Any, Any]]:
        """The numbers of each row's answer, and the same when its texts are batched otherwise."""

    def _only_model(self) -> list[dict[str, Any]]:
        """The model to name, if none was given and the list beside the route has only one."""
        address = self.client.address
        if self.target.model or not address.prefix.endswith(self.endings):
            return []
        route = f"{address.prefix.rpartition('/')[0]}/models{address.query}"
        match Inquiry("", "").ask(self.client, Request(route, method="GET")):
            case {"data": [{"id": str(name)}]} if name.isprintable():
                return [{"model": name}]
        return []


class EmbeddingsDiscovery(_RetrievalDiscovery):
    endings = ("/embeddings", "/embedding", "/embed")
    columns = (("input", "inputs", "text", "sentence", "content"),)

    def _rearranged(self, rows: Dataset, alone: Answers) -> Iterator[tuple[Any, Any]]:
        together = self.client.predict(rows.take(slice(self.client.max_batch(rows)))).outputs
        if EMBEDDING in alone:
            yield from zip(alone[EMBEDDING], together[EMBEDDING], strict=False)


class RerankDiscovery(_RetrievalDiscovery):
    endings = ("/rerank", "/reranking")
    columns = (("query",), ("documents", "texts", "passages"))

    @classmethod
    def rows_from_texts(cls, texts: Sequence[str], seed: int) -> list[dict[str, Any]]:
        """Each text is a query, and is among its own documents so that the scores spread."""
        texts, rng, rows = list(dict.fromkeys(texts)), random.Random(seed), []
        for query in texts[:_QUERIES]:
            others = [text for text in texts if text != query]
            documents = [query, *rng.sample(others, min(len(others), _DOCUMENTS - 1))]
            rows.append({"query": query, "documents": rng.sample(documents, len(documents))})
        return rows

    def _rearranged(self, rows: Dataset, alone: Answers) -> Iterator[tuple[Any, Any]]:
        codec = cast(RerankCodec, self.client.codec)
        for place, scores in enumerate(alone.get(SCORE, ())):
            query, documents = codec.question(rows.take([place]))
            turned = codec.request({"query": query, self.endpoint.encodings[0]: documents[::-1]})
            yield (
                np.sort(scores),
                np.sort(codec.decode(self.client.send(turned), 1).outputs[SCORE][0]),
            )
