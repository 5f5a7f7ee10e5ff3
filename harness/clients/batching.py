"""Which rows may share a request. Every command forms its batches here."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from harness.answers.outputs import per_row, row_shape
from harness.data import Dataset
from harness.errors import CannotEncode, MalformedReply
from harness.rows import (
    Answers,
    Array,
    Rows,
    find_name,
    from_values,
    is_ragged,
    join,
    lacks_value,
    take,
)


def groups(data: Dataset) -> list[Array]:
    """The places of the rows that have the same shapes, inputs and parameters, group by group."""
    traits: list[Sequence[object]] = [
        [None if value is None else value.shape for value in column]
        for column in data.rows.columns.values()
        if is_ragged(column)
    ]
    traits += [lacking.tolist() for lacking in _lacking(data).values()]
    if data.parameters is not None:
        # As text, since Python holds that True == 1 and a server does not.
        traits.append([repr(sorted(own.items())) for own in data.parameters])
    if not traits or not len(data):
        return [np.arange(len(data))]
    places: dict[object, list[int]] = {}
    for place, key in enumerate(zip(*traits, strict=True)):
        places.setdefault(key, []).append(place)
    return [np.array(group) for group in places.values()]


def split(data: Dataset, size: int) -> list[Array]:
    """The places of the rows of each request, for requests of at most `size` rows."""
    return [group[n : n + size] for group in groups(data) for n in range(0, len(group), size)]


def largest_group(data: Dataset) -> Dataset:
    """The most rows that can be stacked."""
    largest = max(groups(data), key=len)
    return data if len(largest) == len(data) else data.take(largest)


def one_batch(data: Dataset, count: int, start: int = 0) -> Dataset:
    """Row `start` and the next ones that stack with it, repeated until there are `count`."""
    start %= len(data)
    group = next(group for group in groups(data) if start in group)
    return data.take(np.resize(np.roll(group, -int(np.searchsorted(group, start))), count))


def full_batches(data: Dataset, size: int) -> Dataset:
    """All the rows, ordered so that each `size` of them make a request. Some may be repeated."""
    filled = [np.resize(group, -(-len(group) // size) * size) for group in groups(data)]
    requests = np.concatenate(filled).reshape(-1, size)
    # The groups take turns as they do in the data, so that a short run meets them all.
    return data.take(requests[np.argsort(requests[:, 0], kind="stable")].ravel())


def stacked(data: Dataset) -> Dataset:
    """The rows of one request, with every ragged column as one array.

    A column in which no row has a tensor becomes a column of None.
    """
    first, *others = groups(data)
    if others:
        why = "rows that differ in their shapes, inputs or parameters cannot share a request"
        raise CannotEncode(why, np.setdiff1d(np.arange(len(data)), first).tolist())
    columns = data.rows.columns
    ragged = {name: from_values(list(c)) for name, c in columns.items() if is_ragged(c)}
    return replace(data, rows=Rows(columns | ragged)) if ragged else data


def _lacking(data: Dataset) -> dict[str, Array]:
    """For the column of each optional input, which rows have no value."""
    names = (find_name(spec.name, data.rows.names) for spec in data.inputs if spec.optional)
    return {name: lacks_value(data.rows.columns[name]) for name in names if name}


def in_row_order(parts: Sequence[Answers], requests: Sequence[Array]) -> Answers:
    """The answers to requests that held the rows at these places, as one."""
    return take(joined(parts), np.concatenate(requests).argsort())


def joined(parts: Sequence[Answers]) -> Answers:
    """The answers of several replies as one. An output whose shape varies becomes ragged."""
    names = {tuple(sorted(part)) for part in parts}
    if len(names) > 1:
        raise MalformedReply(f"outputs change name between replies: {sorted(names)[:2]}")
    # Among answers that vary in length, [N, 1] is a list of one and must keep its axis.
    even = {name for name in parts[0] if len({row_shape(part[name]) for part in parts}) == 1}
    return join([{n: per_row(a) if n in even else a for n, a in part.items()} for part in parts])
