"""Which output `min_cosine` and `top_k` are meant for, and whether a rule meets anything at all."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from harness._util.text import sanitize
from harness.answers.structure.fields import are_tuples, are_whole, id_cells
from harness.answers.structure.lists import Lists, as_columns, side_by_side
from harness.answers.structure.nested import is_float_vector
from harness.reasons import Reason
from harness.rows import Array, cells, is_ragged
from harness.target.model import Closeness, Tolerance

Outputs: TypeAlias = Mapping[str, Array]
Places: TypeAlias = dict[str, list[str]]
"""The paths of vectors or rankings, each with the outputs that it spans."""

MISFITS = {"idle-rule", "unclear-rule"}
"""The codes of `RuleUse.misfit`."""
_VECTOR_RULES = ("min_cosine", "top_k")
_ROWS_LOOKED_AT = 3
_ENTRIES_LOOKED_AT = 8
_WANTS = {
    "min_cosine": "vector of floats",
    "top_k": "vector of floats and no ranking",
    "match_by": "list with that field",
}


def bounds_by_output(
    expected: Outputs, received: Outputs, pairs: Mapping[str, str | None], tolerance: Tolerance
) -> dict[str, Closeness]:
    """An output keeps `min_cosine` or `top_k` only if it holds the one thing that this can mean."""
    bounds = {ours: tolerance.of(ours, theirs or ours) for ours, theirs in pairs.items()}
    if not (tolerance.outputs or tolerance.has_vector_rule):
        return bounds
    for rule, _, names in list(_scopes(_VECTOR_RULES, pairs, tolerance)):
        if len(names) == 1 and expected[names[0]].dtype != object and expected[names[0]].ndim == 2:
            continue  # A flat output has no rival, and its ids are judged apart.
        places = _places(rule, names, expected, received, pairs)
        meant = next(iter(places.values())) if len(places) == 1 else []
        bounds |= {name: bounds[name].without(rule) for name in names if name not in meant}
    return bounds


class RuleUse:
    """Notices a rule that meets nothing in any row, or that could mean several things."""

    def __init__(self, tolerance: Tolerance) -> None:
        self._tolerance = tolerance
        self._places: dict[tuple[str, str | None], set[str]] = defaultdict(set)
        self._is_filled: dict[str, bool] = {}
        self._spare: set[str] = set()

    def add(self, expected: Outputs, received: Outputs, pairs: Mapping[str, str | None]) -> None:
        spare = {name: name for name in received if name not in pairs.values()}
        for rule, key, names in _scopes(tuple(_WANTS), pairs, self._tolerance):
            for name in names:
                self._is_filled[name] = self._is_filled.get(name) or any(_filled(expected[name]))
            if rule != "match_by":
                self._places[rule, key].update(_places(rule, names, expected, received, pairs))
                if key is None and _places(rule, list(spare), received, received, spare):
                    self._spare.add(rule)  # Checks without `expected` do compare that output.
            elif not self._places[rule, key]:
                wanted = (self._tolerance.outputs[key] if key else self._tolerance).match_by
                rows = (row for name in names for row in _rows(expected[name]))
                others = (row for name in spare for row in _rows(received[name]))
                if wanted in pairs or any(wanted in _fields(r) for g in (rows, others) for r in g):
                    self._places[rule, key].add("")

    def misfit(self) -> Reason | None:
        """Why the tolerance cannot be applied to these answers, if that is so."""
        for (rule, key), places in self._places.items():
            where = f" for {key!r}" if key else ""
            if len(places) > 1:
                names = sanitize(" or ".join(map(repr, sorted(places))), 200)
                return Reason(
                    "unclear-rule",
                    f"`{rule}`{where} applies to one output, and could mean {names}",
                    advice="set it under [tolerance.outputs.NAME] for each output that it is for",
                )
            if not places and all(self._is_filled.values()) and (key or rule not in self._spare):
                names = sanitize(", ".join(map(repr, [key] if key else self._is_filled)), 200)
                sentence = f"`{rule}` meets no {_WANTS[rule]} in {names}"
                return Reason("idle-rule", sentence, advice="correct it or remove it")
        return None


def _scopes(
    rules: tuple[str, ...], pairs: Mapping[str, str | None], tolerance: Tolerance
) -> Iterator[tuple[str, str | None, list[str]]]:
    """Each rule that is set, its key under `outputs` if it has one, and the outputs under it."""
    for rule in rules:
        scopes = defaultdict(list)
        for ours, theirs in pairs.items():
            if getattr(tolerance.of(ours, theirs or ours), rule):
                key = tolerance.key_of(ours, theirs or ours)
                scopes[key if key and getattr(tolerance.outputs[key], rule) else None].append(ours)
        yield from ((rule, key, names) for key, names in scopes.items())


def _places(
    rule: str,
    names: list[str],
    expected: Outputs,
    received: Outputs,
    pairs: Mapping[str, str | None],
) -> Places:
    places: Places = {}
    if rule == "top_k" and len(names) > 1:
        lists = [name for name in names if expected[name].ndim == 2 or is_ragged(expected[name])]
        for row in range(min(len(expected[names[0]]), _ROWS_LOOKED_AT) if lists[1:] else 0):
            values = {name: cells(expected[name][row : row + 1])[0] for name in lists}
            if together := side_by_side(values, values, None):
                places[together[0]] = together
                names = [name for name in names if name not in together]
                break
    for name in names:
        for output in (expected[name], received.get(pairs[name] or "", expected[name])):
            if paths := set(_paths_in(rule, name, output, is_alone=len(names) + len(places) == 1)):
                places |= {path: [name] for path in paths}
                break
    return places


def _paths_in(rule: str, name: str, output: Array, *, is_alone: bool) -> Iterator[str]:
    for row in islice(_filled(output), _ROWS_LOOKED_AT if output.dtype == object else 1):
        part = output[row - 1][np.newaxis] if is_ragged(output) else output[row - 1 : row]
        if part.dtype == object or are_tuples(part)[0] or part.ndim == 2:
            is_plain = part.dtype.kind == "f" and part.ndim == 2 and part.size > 1
            if is_plain and not id_cells(name, part).any():
                yield name
            else:
                yield from _paths(rule, name, name, cells(part)[0], is_alone)
        elif part.dtype.kind == "f" and part.size > 1:
            yield name


def _paths(rule: str, path: str, name: str, value: Any, is_alone: bool) -> Iterator[str]:
    """Bare ids are a ranking only where they are the whole answer, since they may be tokens."""
    if isinstance(value, dict):
        together = side_by_side(value, value, None) if rule == "top_k" else []
        yield from [path] if together else []
        for key in (key for key in value if key not in together):
            yield from _paths(rule, f"{path}.{key}", key, value[key], False)
    elif isinstance(value, list) and value:
        lists = Lists(*columns) if (columns := as_columns(value, value)) else None
        is_scored = rule == "top_k" and lists and lists.keys and lists.score
        if is_scored or is_float_vector(name, value):
            yield path
        elif are_whole(value) or all(isinstance(each, str) for each in value):
            yield from [path] if rule == "top_k" and is_alone and len(value) > 1 else []
        elif not (lists and lists.keys and isinstance(value[0], list)):
            for entry in value[:_ENTRIES_LOOKED_AT]:
                yield from _paths(rule, path, name, entry, is_alone and len(value) == 1)


def _filled(output: Array) -> Iterator[int]:
    """The rows that are neither null nor empty, counted from 1."""
    for row, value in enumerate(output, 1):
        if value is not None and (not isinstance(value, np.ndarray | list) or len(value)):
            yield row


def _rows(output: Array) -> Iterator[Any]:
    """The rows that may hold a list of records."""
    is_flat = output.dtype != object and output.ndim != 3
    return (cells(output[row - 1 : row])[0] for row in (() if is_flat else _filled(output)))


def _fields(value: Any) -> set[str]:
    """The fields by which some list in this value could be paired."""
    if isinstance(value, dict):
        lists = {key for key, inner in value.items() if isinstance(inner, list)}
        return lists.union(*map(_fields, value.values()))
    if not isinstance(value, list):
        return set()
    columns = as_columns(value, [])
    return set(columns[0] if columns else ()).union(*map(_fields, value[:_ENTRIES_LOOKED_AT]))
