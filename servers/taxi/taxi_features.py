"""From the 11 raw columns of a trip to the network's 120 features. Needs only NumPy."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

Columns = Mapping[str, Sequence[Any]]

RAW = (
    "pickup_community_area",
    "trip_start_month",
    "trip_start_hour",
    "trip_start_day",
    "trip_start_timestamp",
    "trip_miles",
    "dropoff_census_tract",
    "payment_type",
    "company",
    "trip_seconds",
    "dropoff_community_area",
)
TEXT = ("payment_type", "company")
ENCODED = tuple(f"f{position}" for position in range(120))

_CALENDAR = {
    "trip_start_hour": range(24),
    "trip_start_day": range(1, 8),
    "trip_start_month": range(1, 13),
}
_MOST_FREQUENT = {
    "dropoff_census_tract": 25,
    "pickup_community_area": 20,
    "dropoff_community_area": 20,
    "payment_type": 2,
    "company": 7,
}
_STANDARDISED = ("trip_miles", "trip_seconds", "trip_start_timestamp")


class BadInput(ValueError):
    """The caller's mistake, which each server reports as a client error."""


@dataclass(frozen=True)
class Preprocessing:
    categories: dict[str, list[Any]]
    """The values that have a feature of their own. Any other encodes as all zeros."""
    fills: dict[str, Any]
    """The category that a missing value becomes."""
    moments: dict[str, list[float]]
    """Mean and standard deviation."""

    @classmethod
    def fit(cls, columns: Columns) -> "Preprocessing":
        present = {
            name: [value for value in _parse(name, columns[name]) if value is not None]
            for name in RAW
        }
        ranked = {
            name: [value for value, _ in Counter(present[name]).most_common(count)]
            for name, count in _MOST_FREQUENT.items()
        }
        return cls(
            {name: list(values) for name, values in _CALENDAR.items()} | ranked,
            {name: values[0] for name, values in ranked.items()},
            {n: [float(np.mean(present[n])), float(np.std(present[n]))] for n in _STANDARDISED},
        )

    def encode(self, columns: Columns) -> NDArray[np.float64]:
        features = np.zeros((len(columns[RAW[0]]), len(ENCODED)))
        offset = 0
        for name, categories in self.categories.items():
            places = {category: place for place, category in enumerate(categories, offset)}
            fill = self.fills.get(name)
            for row, value in enumerate(_parse(name, columns[name])):
                if (place := places.get(fill if value is None else value)) is not None:
                    features[row, place] = 1
            offset += len(categories)
        for place, (name, (mean, deviation)) in enumerate(self.moments.items(), offset):
            features[:, place] = [
                0 if value is None else (value - mean) / deviation
                for value in _parse(name, columns[name])
            ]
        return features


def _parse(name: str, cells: Sequence[Any]) -> list[Any]:
    """Text or numbers, with None for what is missing."""
    read = _text if name in TEXT else _year if name == "trip_start_timestamp" else _number
    values = []
    for row, cell in enumerate(cells):
        try:
            values.append(None if cell is None or cell != cell else read(cell))
        except (ValueError, TypeError, OverflowError, OSError):
            raise BadInput(f"{name} cannot be {cell!r:.80} (row {row})") from None
    return values


def _text(cell: Any) -> str | None:
    if isinstance(cell, list | dict):
        raise TypeError
    return (cell.decode() if isinstance(cell, bytes) else str(cell)) or None


def _number(cell: Any) -> float | None:
    number = float(cell)  # Seldon turns the numbers of a mixed ndarray into strings
    if math.isinf(number):
        raise ValueError
    return None if math.isnan(number) else number


def _year(cell: Any) -> int | None:
    seconds = _number(cell)
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).year
