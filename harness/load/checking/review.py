"""What a run's answers show once it is over, as the judge of answers sees them."""

from dataclasses import dataclass, field

from harness.answers.evidence import Evidence, too_few_rows
from harness.load.checking.kept import KeptReplies
from harness.load.messages import Source
from harness.load.pool.workload import Provenance, Workload
from harness.reasons import Reason
from harness.results.base import Judgement, Verdict
from harness.results.load import WrongAnswer
from harness.rows import take
from harness.target.model import Tolerance


@dataclass
class Review:
    verified: int
    wrong: int
    wrong_in_warmup: int
    examples: list[WrongAnswer]
    telling_rows: int | None = None
    judgement: Judgement | None = None
    """What the answers hold against a pass, beyond the wrong ones."""
    # The rest is for a run without `expected`.
    asked_again: int | None = None
    sampled: int | None = None
    """Where some replies stay unverified, how many were drawn at random and verified."""
    overturned: set[Source] = field(default_factory=set)
    """The requests whose first reply proved wrong."""
    interrupted: bool = False

    def weigh(self, kept: KeptReplies, origin: Provenance, doubt: Reason | None) -> None:
        """`doubt` says why the rows that were answered could not have shown a fault."""
        doubt = too_few_rows(origin.rows, origin.skipped_rows) or doubt
        explained = kept.judge_wrong() if self.wrong or self.wrong_in_warmup else None
        found = [explained or kept.judge_excuses(), self.judgement]
        found.append(Judgement(Verdict.INCONCLUSIVE, doubt) if doubt else None)
        self.judgement = Judgement.worst(filter(None, found)) if any(found) else None


def evidence_of_answered(workload: Workload, tolerance: Tolerance) -> Evidence | None:
    """Only a row that got an answer can have shown a fault. A search counts all its steps."""
    if not (workload.expected and workload.history.answered):
        return None
    rows = workload.rows_of_each(sorted(workload.history.answered))
    return Evidence.of(take(workload.expected, rows), tolerance)
