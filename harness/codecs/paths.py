"""A part of a column, named by a path such as `result.score` or `scores[1]`."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from harness.codecs import envelope
from harness.rows import Array, as_column, cells, find_name, from_values

_PLACE = re.compile(r"\[(\d+)\]")


def split_path(path: str, names: Iterable[str]) -> tuple[str, str] | None:
    """The one of `names` that the path starts with, and the dotted rest. None if it is no path."""
    names = list(names)
    for cut in reversed([place for place, mark in enumerate(path) if mark in ".["]):
        if name := find_name(path[:cut], names):
            return name, _PLACE.sub(r".\1", path[cut:])
    return None


def part_of(column: Array, steps: str) -> Array | None:
    """What each row holds at these dotted steps, or else null. None if no row has anything."""
    found = [envelope.find(value, steps) for value in cells(column)]
    if all(value is envelope.ABSENT for value in found):
        return None
    found = [None if value is envelope.ABSENT else value for value in found]
    if all(isinstance(value, list) for value in found):
        return from_values([as_column(value) for value in found])
    return as_column(np.fromiter(found, object, len(found)))


def with_paths(wanted: Iterable[str], columns: Mapping[str, Array]) -> Mapping[str, Array]:
    """The columns, and beside them each wanted name that is a path into one."""
    for path in wanted:
        if path not in columns and ("." in path or "[" in path):
            split = split_path(path, columns)
            if split and (part := part_of(columns[split[0]], split[1])) is not None:
                columns = {**columns, path: part}
    return columns
