"""`python -m benchmarks.gate`: the gate's own judge, with default margins, in simulated time."""

import statistics
import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.gate.simulator import Servers, classifiers, regressors, scoring_twins
from harness.gate.quality import Paired, compare_quality
from harness.gate.run import MAX_TIME_S
from harness.gate.speed import compare_speed
from harness.gate.verdict import judge
from harness.results.base import Verdict
from harness.target.model import Accuracy, Gate


class Case(NamedTuple):
    name: str
    models: Callable[[np.random.Generator, int], Paired]
    rows: int
    runs: int
    least: float = 0.0
    most: float = 1.0
    """The share of the runs that should fail lies between these."""
    slower: float = 0.0


CASES = [
    Case("Twins", scoring_twins, 4000, 500, most=0.02),
    Case("Accuracy 2 points lower", partial(classifiers, drop=0.02), 18_000, 200, 0.95),
    Case("Mean absolute error 2% higher", partial(regressors, rise=0.02), 24_000, 200, 0.95),
    Case("40% slower", scoring_twins, 4000, 200, 0.95, slower=0.4),
    Case("One city 20 points lower", partial(classifiers, drop=0.2, in_one_city=True), 12_000, 100),
    Case("Accuracy 1 point lower", partial(classifiers, drop=0.01), 4000, 200),
    Case("20% slower", scoring_twins, 4000, 100, slower=0.2),
]


def main() -> int:
    print("| Truth | Rows | Slices | Runs | Fail | Inconclusive | Pass | Median load, s |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    missed = False
    for number, case in enumerate(CASES):
        verdicts, seconds = Counter[Verdict](), []
        for run in range(case.runs):
            rng = np.random.default_rng([number, run])
            quality, speed = compare_quality(case.models(rng, case.rows), Accuracy(), Gate()), None
            if judge(quality, None).verdict is not Verdict.FAIL:
                speed = compare_speed(Servers(rng, case.slower).offer, MAX_TIME_S, Gate())
            verdicts[judge(quality, speed).verdict] += 1
            seconds.append(speed.seconds if speed else 0)
        shares = [
            verdicts[v] / case.runs for v in (Verdict.FAIL, Verdict.INCONCLUSIVE, Verdict.PASS)
        ]
        missed |= (is_miss := not case.least <= shares[0] <= case.most)
        cells = [
            case.name + " (missed)" * is_miss,
            f"{case.rows:,}",
            quality.slices_judged,
            case.runs,
        ]
        cells += [*(f"{share:.1%}" for share in shares), f"{statistics.median(seconds):.0f}"]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
