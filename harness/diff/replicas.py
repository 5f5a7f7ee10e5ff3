"""Whether a side's answers depend on the connection, as they do when its replicas disagree."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from harness._util.clusters import clustered
from harness.data import Dataset
from harness.data.recording import RowOutcomes
from harness.diff.pairs import pairs
from harness.diff.sides import Served
from harness.rows import Array
from harness.target.model import Tolerance


def on_unused_connections(side: Served, chunk: Dataset) -> Iterator[RowOutcomes]:
    """Asks the rows again until each connection has answered, since few rows need few requests."""
    for _ in range(side.asker.spread.width):
        if side.stopped or len(side.asker.answering) >= side.asker.spread.width:
            return
        again = side.answer(chunk)
        if not side.stopped:
            yield again


class Replicas:
    """Compares NEW's connections with one another."""

    def __init__(self, new: Served, tolerance: Tolerance) -> None:
        self._new, self._tolerance = new, tolerance
        self._requests, self._differing = Counter[int](), Counter[int]()
        self._has_disagreed = False

    def answer(self, chunk: Dataset, old: RowOutcomes, *, is_last: bool) -> RowOutcomes:
        """NEW's answers. If the rows are asked again, they are the first that differ from OLD."""
        kept = self._new.answer(chunk)
        differs = self._count(old, kept, len(chunk))
        for again in on_unused_connections(self._new, chunk) if is_last and kept.parts else ():
            again_differs = self._count(old, again, len(chunk))
            self._has_disagreed |= again_differs != differs
            if again_differs and not differs:
                kept, differs = again, True
        return kept

    def notes(self) -> Iterator[str]:
        requests = np.array(list(self._requests.values()))
        differing = np.array([self._differing[connection] for connection in self._requests])
        if count := int(clustered(differing, requests).sum()):
            yield (
                f"differences cluster on {count} of NEW's {len(requests)} connections, "
                "so one replica may be at fault"
            )
        elif self._has_disagreed:
            yield (
                "NEW matched OLD on some connections and not on others, "
                "so its replicas may disagree"
            )

    def _count(self, old: RowOutcomes, new: RowOutcomes, rows: int) -> bool:
        """Requests are counted, not rows, because the rows of one request fare alike."""
        differs: Array = np.zeros(rows, bool)
        for pair in pairs(old, new, rows, self._tolerance):
            differs[pair.places] |= pair.comparison.differs
        for connection, places in self._new.asker.requests:
            self._requests[connection] += 1
            self._differing[connection] += bool(differs[places].any())
        return bool(differs.any())
