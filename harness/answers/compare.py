"""The one definition of "the same answer"."""

from collections.abc import Mapping

import numpy as np

from harness.answers.allowance import Allowance
from harness.answers.arrays import compare_output
from harness.answers.comparison import Comparison, all_differ, combined, revised
from harness.answers.outputs import pair_outputs, single_row, varies_by_row
from harness.answers.structure.fields import role_of, whole_cells
from harness.answers.structure.lists import Lists, side_by_side
from harness.answers.structure.nested import Difference, Walker, compare_lists
from harness.answers.structure.rules import bounds_by_output
from harness.codecs.paths import with_paths
from harness.rows import Array, cells
from harness.target.model import Closeness, Tolerance

DEFAULT_TOLERANCE = Tolerance()


def compare(
    expected: Mapping[str, Array],
    received: Mapping[str, Array],
    tolerance: Tolerance = DEFAULT_TOLERANCE,
) -> Comparison:
    """Compare every expected output with its namesake, or with the only output there is. A name
    may also be a path into an output."""
    received = with_paths(expected, received)
    pairs = pair_outputs(expected, received)
    bounds = bounds_by_output(expected, received, pairs, tolerance)
    parts = {}
    for ours, theirs in pairs.items():
        if theirs is None:
            parts[ours] = all_differ(len(expected[ours]), f"output {ours!r} is missing")
        else:
            is_exact = len(pairs) > 1 and _are_labels_beside_floats(
                ours, theirs, expected, tolerance
            )
            parts[ours] = compare_output(
                expected[ours], received[theirs], bounds[ours], theirs, is_exact=is_exact
            )
    whole = next(iter(parts.values()))
    if len(parts) > 1:
        error = np.max([part.error for part in parts.values()], axis=0)
        is_listed = any(part.details or bounds[name].top_k for name, part in parts.items())
        if is_listed or error.max(initial=0.0) >= 1:
            answers = {ours: received[theirs] for ours, theirs in pairs.items() if theirs}
            parts |= _as_one_list(expected, answers, bounds, parts)
            # A row whose label flipped keeps the error of its score.
            errors = np.array([part.error for part in parts.values()])
            numeric = np.where(np.isinf(errors), 0.0, errors).max(axis=0)
            error = np.where(numeric > 0, numeric, errors.max(axis=0))
        differs = np.any([part.differs for part in parts.values()], axis=0)
        whole = combined(list(parts.values()), differs, error)
    differing: dict[Allowance, Array] = {}
    for ours, part in parts.items() if tolerance.max_differing or tolerance.outputs else ():
        allowance = allowance_of(tolerance, ours, pairs[ours] or ours)
        differing[allowance] = part.differs | differing.get(allowance, False)
    found = whole.differs, whole.error, whole.mismatches, whole.breaches, whole.lowest_cosine
    return Comparison(*found, differing, parts)


def _are_labels_beside_floats(
    ours: str, theirs: str, expected: Mapping[str, Array], tolerance: Tolerance
) -> bool:
    """The general `atol` was meant for the floats, so it must not excuse an output of integers."""
    return (
        expected[ours].dtype.kind in "iu"
        and expected[ours].ndim <= 2
        and role_of(ours) not in ("score", "measure")
        and tolerance.key_of(ours, theirs) is None
        and any(output.dtype.kind == "f" for output in expected.values())
    )


def _as_one_list(
    expected: Mapping[str, Array],
    received: Mapping[str, Array],
    bounds: Mapping[str, Closeness],
    parts: Mapping[str, Comparison],
) -> dict[str, Comparison]:
    """Judge anew the outputs that run side by side, such as `ids` and `scores`."""
    names = [name for name, output in received.items() if output.ndim > 1 or varies_by_row(output)]
    names = [name for name in names if len(received[name]) == len(expected[name])]
    if len(names) < 2:
        return {}
    keys = [n for n in names if expected[n].dtype.kind != "f" or whole_cells(expected[n][:1]).all()]
    ranked = [name for name in names if bounds[name].top_k]
    if not keys:
        return {}
    changed = np.any([parts[n].error > 0 for n in (*keys, *ranked)], axis=0)
    changed[[row for key in keys for row in parts[key].details]] = True
    details: dict[str, dict[int, Difference]] = {name: {} for name in names}
    for row in np.flatnonzero(changed).tolist():
        rows = [{n: single_row(side[n], row) for n in names} for side in (expected, received)]
        lengths = {rows[0][key].shape[1:2] for key in keys}
        alike = [name for name in names if rows[0][name].shape[1:2] in lengths]
        old, new = ({name: cells(side[name])[0] for name in alike} for side in rows)
        match_by = next((name for name in alike if bounds[name].match_by == name), None)
        if not (together := side_by_side(old, new, match_by)):
            continue
        lists = Lists(*({name: side[name] for name in together} for side in (old, new)))
        rules = bounds[match_by or lists.keys[0]]
        walkers = {name: Walker(bounds[name]) for name in together}
        compare_lists(lists, walkers, {name: name + "[{}]" for name in together}, rules)
        for name, walker in walkers.items():
            if name in ranked or not rules.top_k:  # One output's `top_k` excuses no other.
                details[name][row] = walker.found
    return {name: revised(parts[name], found) for name, found in details.items() if found}


def allowance_of(tolerance: Tolerance, *names: str) -> Allowance:
    """The `max_differing` for an output that goes by any of these names."""
    key = tolerance.key_of(*names)
    if key is not None and (own := tolerance.outputs[key].max_differing):
        return Allowance(own, key)
    return Allowance(tolerance.max_differing or "0%")
