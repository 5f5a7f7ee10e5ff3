"""DataFrame JSON as named columns."""

import json
from typing import Any

from taxi_features import BadInput, Columns


def parse_json(text: bytes, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{what} is not JSON: {error}") from None


def columns_of(frame: Any) -> Columns:
    """From `DataFrame.to_dict()`, with the rows in the order of the first column."""
    if not isinstance(frame, dict) or not all(isinstance(c, dict) for c in frame.values()):
        raise BadInput("the body must be {column: {row label: value}}")
    labels: dict[str, Any] = next(iter(frame.values()), {})
    if any(cells.keys() != labels.keys() for cells in frame.values()):
        raise BadInput("the columns have different row labels")
    return {name: [cells[label] for label in labels] for name, cells in frame.items()}
