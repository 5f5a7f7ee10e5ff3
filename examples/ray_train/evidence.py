"""Shows from the workers' own records that they trained one network in sync, on separate shards.

Workers that see different rows end an epoch with the same weights, bit for bit, only if they
shared their gradients.
"""

from collections.abc import Iterator, Sequence
from typing import TypedDict


class Epoch(TypedDict):
    """What one worker did in one epoch."""

    pid: int
    rows: list[int]
    loss: float
    """The mean over this worker's own batches."""
    weights: str
    """The SHA-256 of its weights at the end."""


def verify(workers: Sequence[Sequence[Epoch]], training_rows: int) -> Iterator[str]:
    """Yield a line for each epoch, and raise ValueError at the first one that shows a fault."""
    earlier: set[str] = set()
    for number, records in enumerate(zip(*workers, strict=True), 1):
        rows = [row for record in records for row in record["rows"]]
        weights = {record["weights"] for record in records}
        faults = {
            "there were no separate workers": len({record["pid"] for record in records}) < 2,
            "the shards overlap": len(set(rows)) < len(rows),
            # Ray makes the shards equal by dropping the remainder.
            "the shards leave rows out": len(rows) <= training_rows - len(records),
            "the workers' weights differ": len(weights) > 1,
            "the weights did not change": weights <= earlier,
        }
        if found := [fault for fault, is_found in faults.items() if is_found]:
            raise ValueError(f"in epoch {number}, {' and '.join(found)}")
        earlier |= weights
        yield (
            f"Epoch {number}: {' + '.join(str(len(r['rows'])) for r in records)} distinct rows, "
            f"losses {' and '.join(format(r['loss'], '.4f') for r in records)}, "
            f"weights {' = '.join(r['weights'][:8] for r in records)}"
        )
