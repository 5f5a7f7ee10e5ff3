"""How alike the rankings of one output are, over all rows."""

from collections import Counter
from dataclasses import dataclass, field

from harness.answers.comparison import Comparison
from harness.reasons import Reason
from harness.results.diff import Ranking

_MOST_ROWS = 0.9
_FEWEST_ROWS = 5


@dataclass
class RankingCounts:
    """Only unequal rows are looked into. The others count as the same ranking."""

    rows: int = 0
    lists: int = 0
    """The unequal rows whose list has ids."""
    ranked: int = 0
    """Those of them whose expected list is sorted."""
    k: int = 0
    lost: float = 0.0
    """The sum of 1 - overlap."""
    lowest_overlap: float = 1.0
    disorder: float = 0.0
    """The sum of 1 - correlation."""
    unrelated: int = 0
    """The rows that share too few ids to have a correlation."""
    tied: int = 0
    """The rows in which other ids tied for the last places."""
    swapped: Counter[int] = field(default_factory=Counter)
    """For each place before the last, the rows in which another entry has it."""

    def add(self, found: Comparison) -> None:
        self.rows += len(found.differs)
        for detail in found.details.values():
            self.lists += any(len(pairing.pairs) > 1 for pairing in detail.pairings)
            self.tied += any(pairing.ties for pairing in detail.pairings)
            self.swapped.update({place for each in detail.pairings for place in each.swapped})
            if agreement := detail.agreement:
                self.ranked, self.k = self.ranked + 1, max(self.k, agreement.k)
                self.lost += 1 - agreement.overlap
                self.lowest_overlap = min(self.lowest_overlap, agreement.overlap)
                self.unrelated += agreement.correlation is None
                self.disorder += 0 if agreement.correlation is None else 1 - agreement.correlation

    def figures(self) -> Ranking | None:
        """None unless the lists are rankings. A few of any kind are sorted by chance."""
        if not self.ranked or self.ranked < _MOST_ROWS * self.lists:
            return None
        related = self.rows - self.unrelated
        return Ranking(
            k=self.k,
            mean_overlap=1 - self.lost / self.rows,
            lowest_overlap=self.lowest_overlap,
            rank_correlation=1 - self.disorder / related if related else None,
        )

    def doubt(self, name: str) -> Reason | None:
        """A wrong last id looks like a tie at the cut-off. But a server that breaks ties another
        way does so at other places too, and about as often."""
        if self.tied and 2 * self.lost > self.rows:
            sentence = f"most ids of {name!r} are others, which only tied scores excuse"
            return Reason("tied-ids", sentence, advice="add rows whose scores tell the ids apart")
        elsewhere = max(self.swapped.values(), default=0)
        if self.tied >= _FEWEST_ROWS and self.tied > max(self.rows / 2, 2 * elsewhere):
            return Reason(
                "tied-ids",
                f"in {self.tied:,} of {self.rows:,} rows, {name!r} ends with another id of "
                "the same score, though ties seldom swap in its other places",
                advice="ask for a longer list, to see whether that is a tie or a wrong id",
            )
        return None
