"""How alike two vectors are. Each function takes two matrices with one vector in each row."""

import numpy as np

from harness.rows import Array, missing
from harness.target.model import Closeness

ELEMENTS, SHAPE = "", "the shape differs"
"""Two of the rules that a row can break."""


def judge(
    expected: Array, received: Array, bounds: Closeness, differs: Array, has_gap: Array
) -> tuple[Array, tuple[str, ...], float]:
    """Apply `min_cosine` and `top_k`. A row that neither could fail keeps the element-wise rule,
    by which it `differs`. Returns the rows that differ, the broken rules and the lowest cosine."""
    judged, lowest = np.zeros(len(expected), bool), 1.0
    broken = {"null, NaN or infinity is in other places": has_gap}
    if bounds.min_cosine is not None:
        cosine = cosines(expected, received)
        judged |= ~np.isnan(cosine)
        broken[f"the cosine is under min_cosine = {bounds.min_cosine}"] = under = (
            cosine < bounds.min_cosine
        )
        lowest = float(cosine[under].min(initial=1.0))
    if (k := bounds.top_k) is not None and k < expected.shape[1]:
        ranked = has_ranking(expected)
        judged |= ranked
        moved = ranked & ~same_top(expected, received, k)
        broken[f"the highest positions differ (top_k = {k})"] = moved
    elif k is not None and bounds.min_cosine is None:
        broken[f"top_k = {k} needs a longer vector, so rtol and atol apply"] = differs
    broken[ELEMENTS] = differs & (bounds.is_elementwise | ~judged)
    breaches = tuple(rule for rule, rows in broken.items() if rows.any())
    return np.any(list(broken.values()), axis=0), breaches, lowest


def as_vectors(output: Array) -> Array:
    """Each row's numbers as one vector of floats, with NaN for what is missing."""
    vectors = np.ma.getdata(output).astype(np.float64)
    vectors[missing(output)] = np.nan
    return vectors.reshape(len(output), -1)


def cosines(expected: Array, received: Array) -> Array:
    """The cosine of the finite elements. It is NaN where `expected` has no direction."""
    ours, theirs = _unit(expected), _unit(received)
    cosine = np.clip(np.einsum("ij,ij->i", ours, theirs), -1.0, 1.0)
    cosine[(ours == theirs).all(axis=1)] = 1.0  # rounding must not fail min_cosine = 1
    cosine[~ours.any(axis=1)] = np.nan
    return np.asarray(cosine)


def _unit(vectors: Array) -> Array:
    vectors = np.where(np.isfinite(vectors), vectors, 0.0)
    # Scaling by the largest element first keeps the squares from overflowing.
    largest = np.abs(vectors).max(axis=1, keepdims=True)
    vectors /= np.where(largest > 0, largest, 1.0)
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1.0))


def same_top(expected: Array, received: Array, k: int) -> Array:
    """Whether the `k` highest positions are the same set. The vectors must be longer than `k`.

    A tie in `expected` may be broken either way. A new tie across the k-th place does not match,
    or else a constant answer would match everything.
    """
    (sure, possible), (sure_there, possible_there) = _top(expected, k), _top(received, k)
    return np.asarray(~((sure & ~sure_there) | (possible_there & ~possible)).any(axis=1))


def _top(vectors: Array, k: int) -> tuple[Array, Array]:
    """The positions that are in the top `k` however ties are broken, and those that may be."""
    vectors = np.where(np.isnan(vectors), -np.inf, vectors)
    ranked = np.partition(vectors, (-k - 1, -k), axis=1)
    return vectors > ranked[:, [-k - 1]], vectors >= ranked[:, [-k]]


def has_ranking(vectors: Array) -> Array:
    """Whether some element is higher than another."""
    return np.asarray(np.fmax.reduce(vectors, axis=1) > np.fmin.reduce(vectors, axis=1))
