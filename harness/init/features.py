"""What a model takes, as a Seldon contract.json describes it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from harness.errors import HarnessError
from harness.init.discovery.base import Feature
from harness.reasons import Reason

MOST_COLUMNS = 10_000
MOST_VALUES_IN_A_ROW = 4_000_000


_Bound = Annotated[float, Field(gt=-1e15, lt=1e15)] | Literal["inf", "-inf"]


class _Entry(BaseModel):
    name: str
    ftype: Literal["continuous", "categorical"]
    dtype: str = "FLOAT"
    range: tuple[_Bound, _Bound] = ("inf", "inf")
    values: tuple[str | int | float, ...] = ()
    shape: tuple[Annotated[int, Field(ge=1)], ...] = ()
    repeat: int | None = Field(default=None, ge=1, le=MOST_COLUMNS)


class _Contract(BaseModel):
    features: list[_Entry] = Field(min_length=1)


def from_contract(path: Path) -> list[Feature]:
    try:
        contract = _Contract.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise HarnessError(
            Reason("bad-contract", f"cannot read the contract {path}: {error.strerror}")
        ) from None
    except UnicodeDecodeError:
        raise HarnessError(
            Reason("bad-contract", f"{path} is not UTF-8 text, as JSON must be")
        ) from None
    except ValidationError as error:
        mistake = error.errors()[0]
        steps = (f"[{s + 1}]" if isinstance(s, int) else f".{s}" for s in mistake["loc"][:3])
        where = "".join(steps).lstrip(".") or "its text"
        raise HarnessError(
            Reason("bad-contract", f"{path} is not a Seldon contract: {where}: {mistake['msg']}")
        ) from None
    features: list[Feature] = []
    for entry in contract.features:
        features += _unfolded(entry, path, alone=len(contract.features) == 1)
        if len(features) > MOST_COLUMNS:
            raise HarnessError(
                Reason(
                    "bad-contract",
                    f"{path} has over {MOST_COLUMNS:,} columns",
                    advice="give rows with --data",
                )
            )
    return features


def _unfolded(entry: _Entry, path: Path, *, alone: bool) -> Iterator[Feature]:
    low, high = (None if isinstance(bound, str) else bound for bound in entry.range)
    datatype = "INT64" if entry.dtype.upper() == "INT" else "FP64"
    if datatype == "INT64":
        low, high = low and math.ceil(low), high and math.floor(high)
    if low is not None and high is not None and low > high:
        raise HarnessError(
            Reason("bad-contract", f"{path}: the range of {entry.name!r} holds no value")
        )
    feature = Feature(entry.name, datatype, () if entry.shape == (1,) else entry.shape, low, high)
    if entry.ftype == "categorical":
        if not entry.values:
            raise HarnessError(
                Reason(
                    "bad-contract", f"{path}: {entry.name!r} is categorical, so it needs `values`"
                )
            )
        is_text = any(isinstance(value, str) for value in entry.values)
        choices = tuple(map(str, entry.values)) if is_text else entry.values
        feature = Feature(entry.name, "BYTES" if is_text else "FP64", choices=choices)
    if not entry.repeat and (alone or not feature.shape):
        yield feature
        return
    # A request is one array, so features that share it lie side by side.
    for number in range(min((entry.repeat or 1) * feature.size, MOST_COLUMNS + 1)):
        yield replace(feature, name=f"{entry.name}{number + 1}", shape=())
