"""How alike the rankings of one output are, over all rows."""

from dataclasses import dataclass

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
    tied_unseen: int = 0

    def add(self, found: Comparison) -> None:
        self.rows += len(found.differs)
        for detail in found.details.values():
            self.lists += any(len(pairing.pairs) > 1 for pairing in detail.pairings)
            self.tied += any(pairing.ties for pairing in detail.pairings)
            self.tied_unseen += any(pairing.is_tie_unseen for pairing in detail.pairings)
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
        """A wrong last id looks like a tie at the cut-off, but ties do not explain most lists."""
        if self.tied and 2 * self.lost > self.rows:
            sentence = f"most ids of {name!r} are others, which only tied scores excuse"
            return Reason("tied-ids", sentence, advice="add rows whose scores tell the ids apart")
        if self.tied_unseen >= _FEWEST_ROWS and 2 * self.tied_unseen > self.rows:
            return Reason(
                "tied-ids",
                f"in {self.tied_unseen:,} of {self.rows:,} rows, {name!r} ends with another id of "
                "the same score, though no other scores tie",
                advice="ask for a longer list, to see whether that is a tie or a wrong id",
            )
        return None
