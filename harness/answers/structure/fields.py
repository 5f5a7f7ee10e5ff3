"""What a field holds: ids, labels, scores or other measures.

JSON cannot tell 1 from 1.0, and some protocols send every number as a float. So a number's type is
only one sign, beside its field's name and the values around it.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from harness.rows import Array, by_row

Role = Literal["id", "label", "score", "measure", ""]

LONGEST_TUPLE = 8
"""A list of up to so many numbers may be a record, such as `[id, score]`. A longer one is not."""
_LARGE = 2**16
"""Half precision ends here, so it cannot be why a larger number is whole."""
_COARSE = 2**23
"""From here on, single precision has no fractions."""
_FEWEST_SMALL_IDS = 5

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_IDS = re.compile(r"ids?|idx|index(es)?|indices|item|skus?|start|end|offsets?")
_LABELS = re.compile(r"labels?|class(es)?|categor(y|ies)|entity|group|tags?|intent|decision")
_SCORES = re.compile(
    r"scores?|prob(a|s|ability|abilities)?|conf(idences?)?|logits?|similarit(y|ies)|relevance"
    r"|distances?"
)
_MEASURES = re.compile(r"b?box(es)?|[xy](min|max)|width|height|(key)?points")


@lru_cache(maxsize=1024)
def role_of(name: str) -> Role:
    """What the last word of a name says, as in `item_ids` or `classScore`."""
    words = [word.lower() for word in _WORD.findall(name[-80:])]
    last = "".join(words[-2:] if words[-1:] in (["min"], ["max"]) else words[-1:])
    if _IDS.fullmatch(last):
        return "label" if words[1:] and _LABELS.fullmatch(words[-2]) else "id"
    if _LABELS.fullmatch(last):
        return "label"
    return "score" if _SCORES.fullmatch(last) else "measure" if _MEASURES.fullmatch(last) else ""


def is_number(value: object) -> bool:
    return type(value) in (int, float)


def are_whole(values: Sequence[Any]) -> bool:
    """Whether all but the nulls are whole numbers."""
    return all(
        type(v) is int or v is None or (type(v) is float and v.is_integer() and abs(v) <= 2**53)
        for v in values
    )


def are_large(values: Sequence[Any]) -> bool:
    return any(is_number(value) and abs(value) >= _LARGE for value in values)


def are_ids(name: str, values: Sequence[Any]) -> bool:
    """Whether these values of one field, from both sides, are whole numbers that must be equal."""
    role = role_of(name)
    if role in ("score", "measure") or not are_whole(values):
        return False
    return bool(role) or float not in map(type, values)


def whole_cells(numbers: Array) -> Array:
    numbers = np.ma.getdata(numbers)
    if numbers.dtype.kind != "f":
        return np.ones(numbers.shape, bool)
    return np.asarray((numbers == np.floor(numbers)) & (np.abs(numbers) <= np.float64(2**53)))


def id_cells(name: str, *sides: Array) -> Array:
    """Which elements of these matrices of numbers, with a row's answer in each row, are ids.

    A lone number is one only by its name, since a regression may well give a whole number.
    """
    whole = np.asarray(np.all([whole_cells(side) for side in sides], axis=0))
    if role := role_of(name):
        return whole if role in ("id", "label") else np.zeros_like(whole)
    if (width := whole.shape[1]) < 2 or not whole.any():
        return np.zeros_like(whole)
    stacked = np.array([np.ma.getdata(side) for side in sides], np.float64)
    size, is_list = np.abs(stacked[0]), whole.all(axis=1, keepdims=True)
    with np.errstate(over="ignore"):
        is_single = (stacked.astype(np.float32) == stacked).all(axis=(0, 2))[:, np.newaxis]
    large = whole & (size >= _LARGE) & ~(is_single & (size >= _COARSE))
    distinct = (np.diff(np.sort(stacked[0], axis=1), axis=1) != 0).all(axis=1, keepdims=True)
    is_list &= large.any(axis=1, keepdims=True) | (distinct & (width >= _FEWEST_SMALL_IDS))
    return np.asarray(is_list | (large & (width <= LONGEST_TUPLE)))


def are_tuples(output: Array) -> Array:
    """Which rows of numbers are lists of records with a whole-number field, like `[id, score]`."""
    if output.ndim != 3 or not 2 <= output.shape[2] <= LONGEST_TUPLE:
        return np.zeros(len(output), bool)
    whole = np.asarray(whole_cells(output).all(axis=1))
    has_id = by_row(np.asarray(whole & np.ma.getdata(output).any(axis=1)))
    return np.asarray(has_id & (~whole.all(axis=1) | (output.shape[2] == 2)))
