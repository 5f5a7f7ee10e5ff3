"""How `init` recognises embeddings and reranking, which have no metadata, by their routes."""

import random
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from harness.data import Dataset
from harness.exchange import Request
from harness.init.discovery.base import Description, Discovery, Draft, Inquiry, Match, Route
from harness.rows import find_name

_QUERIES, _DOCUMENTS = 100, 6


class _RetrievalDiscovery(Discovery):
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
        if isinstance(constants.get("model"), str):
            named = {"model": self.target.model or constants["model"]}
            del constants["model"]
        else:
            named = {}
        fields = {"request_fields": constants} if constants else {}
        for model in [named, *([] if named else self._only_model())]:
            for encoding in encodings:
                yield Draft(model, {"encodings": [encoding]} | fields, narrowed)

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
