"""Keeps the errors of every output, and names the table in which each one's tolerance belongs."""

from collections.abc import Mapping

import numpy as np

from harness._util.text import sanitize
from harness._util.toml_text import assignment
from harness.answers.advice.errors import Errors
from harness.answers.compare import compare
from harness.answers.comparison import Comparison
from harness.answers.labels import flips_by_output
from harness.answers.outputs import pair_outputs
from harness.codecs.paths import with_paths
from harness.reasons import Reason
from harness.rows import Array
from harness.target.model import Accuracy, Tolerance


class Advisor:
    """Keeps the errors of every output."""

    def __init__(self, tolerance: Tolerance) -> None:
        self._tolerance = tolerance
        self.errors: dict[str, Errors] = {}

    def add(
        self,
        expected: Mapping[str, Array],
        received: Mapping[str, Array],
        found: Comparison,
        flipped: Array,
    ) -> None:
        flipped = flipped & ~np.any([part.changed for part in found.outputs.values()], axis=0)
        reordered = np.zeros_like(flipped)
        reordered[[row for row, pairing in found.pairings if pairing.swapped]] = True
        for name, other in pair_outputs(expected, received).items():
            if name not in self.errors:
                key = self._tolerance.key_of(name, other or name)
                key = key or (name if len(expected) > 1 else None)
                own = assignment(sanitize(key or "", 80), 0).removesuffix(" = 0")
                table = f"[tolerance.outputs.{own}]" if key else "[tolerance]"
                self.errors[name] = Errors(self._tolerance.of(name, other or name), table)
            if other is not None and not found.outputs[name].mismatches:
                part = found.outputs[name]
                self.errors[name].add(expected[name], received[other], part, flipped, reordered)

    def advice(self, name: str) -> list[Reason]:
        """What the errors of this output are like, and what to set if anything."""
        found = list(self.errors[name].advice())
        is_alone = len(self.errors) == 1
        return found if is_alone else [each.within(f"output {name!r}") for each in found]


def tolerance_advice(
    expected: Mapping[str, Array], received: Mapping[str, Array], tolerance: Tolerance
) -> Reason:
    """As `Tally.advice`, for answers that are all at hand."""
    received = with_paths(expected, received)
    found, advisor = compare(expected, received, tolerance), Advisor(tolerance)
    flipped = np.zeros(len(found.differs), bool)
    for rows in flips_by_output(expected, received, found, Accuracy()).values():
        flipped[list(rows)] = True
    advisor.add(expected, received, found, flipped)
    differing = () if found.is_acceptable() or found.mismatches else found.outputs
    return Reason.joined(each for name in differing for each in advisor.advice(name))
