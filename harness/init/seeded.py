"""Made-up rows that fit a model's inputs, the same for the same seed."""

import csv
import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from harness.errors import HarnessError
from harness.init.address import Keys
from harness.init.discovery.base import Feature
from harness.init.features import MOST_COLUMNS, MOST_VALUES_IN_A_ROW
from harness.reasons import Reason
from harness.rows import Array, plain_name

_ROWS, _FEWEST_ROWS, _MOST_VALUES = 100, 4, 1_000_000
_FREE_LENGTH = 4
_WORDS = ("alpha", "bravo", "charlie", "delta", "echo")
# What a spreadsheet neither runs nor changes. The other two are arguments of numpy.savez.
_PLAIN = re.compile(r"(?!(file|allow_pickle)$)[^\W\d]([\w .:-]{0,98}\w)?")


def write_rows(features: Sequence[Feature], folder: Path, seed: int) -> tuple[Keys, int]:
    """The `[[data]]` of a new file in `folder`, and its number of rows."""
    shapes = [tuple(_FREE_LENGTH if size < 1 else size for size in f.shape) for f in features]
    width = sum(map(math.prod, shapes))
    if len(features) > MOST_COLUMNS or width > MOST_VALUES_IN_A_ROW or max(map(len, shapes)) > 16:
        raise HarnessError(
            Reason(
                "needs-rows",
                f"rows are made up only to {MOST_COLUMNS:,} columns, {MOST_VALUES_IN_A_ROW:,} "
                "values and 16 axes, and the model takes more",
                advice="give rows with --data",
            )
        )
    count, rng = min(_ROWS, max(_FEWEST_ROWS, _MOST_VALUES // width)), np.random.default_rng(seed)
    names = _column_names([feature.name for feature in features])
    columns = {
        name: _values(feature, (count, *shape), rng)
        for name, feature, shape in zip(names, features, shapes, strict=True)
    }
    is_plain = all(_PLAIN.fullmatch(c) for f in features for c in f.choices if isinstance(c, str))
    file = folder / ("rows.npz" if any(shapes) else "rows.csv" if is_plain else "rows.jsonl")
    _save(columns, file)
    renamed = {name: f.name for name, f in zip(names, features, strict=True) if name != f.name}
    return {"file": file} | ({"rename": renamed} if renamed else {}), count


def _column_names(names: Sequence[str]) -> list[str]:
    """A name from a server goes into the file only if it is plain. `rename` restores the others."""
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise HarnessError(
            Reason(
                "needs-rows", f"two inputs are called {twice[0]!r}", advice="give rows with --data"
            )
        )
    alike = Counter(map(plain_name, names))
    return [
        name
        if _PLAIN.fullmatch(name) and alike[plain_name(name)] == 1
        else f"renamed_input_{number}"
        for number, name in enumerate(names, 1)
    ]


def _values(feature: Feature, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    if feature.choices or feature.datatype == "BYTES":
        return np.asarray(rng.choice(np.array(feature.choices or _WORDS), shape))
    if feature.datatype == "BOOL":
        return rng.random(shape) < 0.5
    is_float = feature.datatype.startswith(("FP", "BF"))
    span = 1 if is_float else 255 if feature.datatype == "UINT8" else 9
    low = feature.low
    if low is None:
        low = 0 if feature.high is None else feature.high - span
    high = low + span if feature.high is None else feature.high
    if not is_float:
        return rng.integers(int(low), int(high), shape, endpoint=True)
    # Steps of 1/256 are exact in every float type.
    return np.asarray(low + (high - low) * rng.integers(1, 256, shape) / 256)


def _save(columns: dict[str, Any], file: Path) -> None:
    if file.suffix == ".npz":
        np.savez_compressed(file, **columns)
        return
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    with file.open("w", newline="", encoding="utf-8") as out:
        if file.suffix == ".csv":
            csv.writer(out, lineterminator="\n").writerows([list(columns), *rows])
        else:
            out.writelines(json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows)
