"""Whether NEW's answers depend on the connection, as they do when its replicas disagree."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from harness._util.clusters import clustered
from harness.answers.compare import compare
from harness.data import Dataset
from harness.diff.sides import Served
from harness.outcomes import RowOutcomes
from harness.reasons import Reason
from harness.rows import Array
from harness.target.model import Tolerance


class Replicas:
    """Compares NEW's connections with one another."""

    def __init__(self, new: Served, tolerance: Tolerance) -> None:
        self._new, self._tolerance = new, tolerance
        self._requests, self._differing = Counter[int](), Counter[int]()
        self._has_disagreed = False

    def count(self, differs: Array) -> None:
        """Count NEW's latest requests, not their rows, because the rows of one fare alike."""
        for connection, places in self._new.asker.requests:
            self._requests[connection] += 1
            self._differing[connection] += bool(differs[places].any())

    def worst_answers(self, chunk: Dataset, old: RowOutcomes, new: RowOutcomes) -> RowOutcomes:
        """NEW's answers after its unused connections were tried. One that differs from OLD takes
        the place of one that does not."""
        self.count(differs := self._differs(old, new, len(chunk)))
        for again in self._new.on_unused_connections(chunk, new):
            self.count(differs_again := self._differs(old, again, len(chunk)))
            self._has_disagreed |= bool((differs_again != differs)[again.answered].any())
            new = new.replaced(again, np.flatnonzero(differs_again & ~differs))
            differs |= differs_again
        return new

    def faulty_connections(self) -> int:
        """How many have more differences than chance explains."""
        requests = np.array(list(self._requests.values()))
        wrong = np.array([self._differing[connection] for connection in self._requests])
        return int(clustered(wrong, requests).sum())

    def notes(self) -> Iterator[Reason]:
        if count := self.faulty_connections():
            yield Reason(
                "replicas",
                f"differences cluster on {count} of NEW's {len(self._requests)} connections, "
                "so one replica may be at fault",
            )
        elif self._has_disagreed:
            yield Reason(
                "replicas",
                "NEW matched OLD on some connections and not on others, "
                "so its replicas may disagree",
            )
        if len(versions := self._new.asker.versions) > 1:
            yield Reason("versions", "NEW's replies name several versions", ", ".join(versions))

    def _differs(self, old: RowOutcomes, new: RowOutcomes, rows: int) -> Array:
        return differing(old, new, rows, self._tolerance)


def differing(old: RowOutcomes, new: RowOutcomes, rows: int, tolerance: Tolerance) -> Array:
    """For each of so many rows, whether both sides answered it, and differently."""
    differs: Array = np.zeros(rows, bool)
    for places, before, after in old.beside(new, rows):
        differs[places] = compare(before, after, tolerance).differs
    return differs
