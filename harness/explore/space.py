"""All the rows that production could send: a domain for each input, and the user's own rows."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from harness.data import Dataset
from harness.data.formats.base import typed_column
from harness.explore.domains import Bundle, Domain, Tensors, domain_of
from harness.results.explore import RowKind
from harness.rows import Array, Rows, cells, find_name, from_values, is_ragged, value_at
from harness.target.data import Input

_WIDEST_FEATURE_VECTOR = 128
_KEY = re.compile(r"(?i:(\b|_)(id|key|sku|zip(_?code)?|postcode))$|[a-z]I[Dd]$")
"""A column with such a name refers to things, so a value between two others may mean nothing."""
Slot = tuple[str, int | None]
"""A column, and the place in it if it is a vector of features."""


class Candidate(NamedTuple):
    """A row to try, made from one of the user's."""

    base: int
    values: tuple[Any, ...]
    """One for each variable."""
    kind: RowKind

    def having(self, changes: Mapping[int, Any]) -> "Candidate":
        values = list(self.values)
        for variable, value in changes.items():
            values[variable] = value
        return Candidate(self.base, tuple(values), self.kind)


class CandidateBatch(NamedTuple):
    rows: Sequence[Candidate]
    data: Dataset
    """The same rows in columns. Each keeps the number, name and parameters of its base."""


@dataclass
class Variable:
    """What can be changed by itself. With several slots, its values are bundles."""

    slots: list[Slot]
    values: list[Any]
    domain: Domain

    @property
    def name(self) -> str:
        return "; ".join(name if at is None else f"{name}[{at}]" for name, at in self.slots)


class Space:
    def __init__(self, data: Dataset, declared: Sequence[Input] = ()) -> None:
        """`declared` are the inputs in the target file or in the model's metadata."""
        self.data = data
        specs = {find_name(spec.name, data.rows.names): spec for spec in declared}
        self.variables: list[Variable] = []
        for name, column in data.rows.columns.items():
            for variable in _variables(name, column, specs.get(name)):
                self._add(variable)
        self.variables = list(_with_one_hot_joined(self.variables))
        self.domains = [variable.domain for variable in self.variables]
        by_row = zip(*(variable.values for variable in self.variables), strict=True)
        self.rows = [Candidate(n, values, "from the file") for n, values in enumerate(by_row)]

    def _add(self, new: Variable) -> None:
        """Lists whose lengths vary in step, such as tokens and their mask, become one variable."""
        lengths = _lengths(new)
        for old in self.variables if len(set(lengths)) > 1 else ():
            if _lengths(old) == lengths:
                pairs = zip(old.values, new.values, strict=True)
                old.values = [a and Bundle(*a.parts, *b.parts) for a, b in pairs]
                old.slots, old.domain = old.slots + new.slots, Tensors(old.values)
                return
        self.variables.append(new)

    def changes(self, row: Candidate) -> dict[int, Any]:
        """By variable, the values in which a row differs from its base."""
        pairs = enumerate(zip(row.values, self.rows[row.base].values, strict=True))
        return {variable: ours for variable, (ours, theirs) in pairs if ours != theirs}

    def batch(self, rows: Sequence[Candidate]) -> CandidateBatch:
        slots: dict[Slot, Sequence[Any]] = {}
        by_variable = zip(*(row.values for row in rows), strict=True)
        for variable, values in zip(self.variables, by_variable, strict=True):
            for place, slot in enumerate(variable.slots):
                slots[slot] = [v.parts[place] if type(v) is Bundle else v for v in values]
        columns = {}
        for name, like in self.data.rows.columns.items():
            dtype = None if like.dtype == object else like.dtype.name
            if (name, 0) in slots:
                vectors = zip(*(slots[name, at] for at in range(like.shape[1])), strict=True)
                columns[name] = typed_column(list(vectors), dtype)
            elif like.ndim > 1 or is_ragged(like):
                columns[name] = from_values(slots[name, None])
            elif dtype:
                columns[name] = typed_column(slots[name, None], dtype)
            else:
                columns[name] = np.fromiter(slots[name, None], object, len(rows))
        bases = replace(self.data, rows=Rows({"": self.data.positions}), expected=None, labels=None)
        return CandidateBatch(
            rows, replace(bases.take([row.base for row in rows]), rows=Rows(columns))
        )


def _variables(name: str, column: Array, spec: Input | None) -> Iterator[Variable]:
    # Metadata often leaves the width of a vector of floats free, though the model needs it whole.
    is_free = bool(spec and (spec.shape or ())[1:] == (-1,)) and column.dtype.kind in "iu"
    if column.ndim == 2 and 0 < column.shape[1] <= _WIDEST_FEATURE_VECTOR and not is_free:
        for at in range(column.shape[1]):
            yield Variable([(name, at)], values := _hashable(column[:, at]), domain_of(values))
        return
    if column.ndim == 1 and not is_ragged(column):
        domain = (Domain if _KEY.search(name) else domain_of)(values := _hashable(column))
    else:
        arrays = [value_at(column, row) for row in range(len(column))]
        values = [None if array is None else Bundle(array) for array in arrays]
        present = [array for array in arrays if array is not None]
        can_vary = all(array.ndim for array in present) and any(array.size for array in present)
        domain = Tensors(values, has_free_length=is_free) if can_vary else Domain(values)
    domain.may_be_missing |= bool(spec and spec.optional)
    yield Variable([(name, None)], values, domain)


def _hashable(column: Array) -> list[Any]:
    return [Bundle(value) if isinstance(value, dict | list) else value for value in cells(column)]


def _lengths(variable: Variable) -> list[int | None]:
    if not isinstance(variable.domain, Tensors):
        return []
    return [value and len(value.parts[0]) for value in variable.values]


def _with_one_hot_joined(variables: list[Variable]) -> Iterator[Variable]:
    """Neighbours of which exactly one is set in every row stand for one category."""
    start = 0
    while start < len(variables):
        end, total = start, np.zeros(len(variables[0].values))
        while end < len(variables) and total.min() < 1 and _is_flag(variables[end]):
            total, end = total + variables[end].values, end + 1
        if end - start > 1 and (total == 1).all():
            group, start = variables[start:end], end
            values = [Bundle(*row) for row in zip(*(v.values for v in group), strict=True)]
            yield Variable([slot for v in group for slot in v.slots], values, Domain(values))
        else:
            yield variables[start]
            start += 1


def _is_flag(variable: Variable) -> bool:
    return not variable.domain.may_be_missing and variable.domain.counts.keys() <= {0, 1}
