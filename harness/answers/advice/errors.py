"""What the errors of one output are like, and which tolerance they earn, if any.

Rounding touches nearly every row, a little. Only that earns a tolerance, and only one that would
still catch the outliers and the flipped labels beside it.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from harness._util.text import counted, sanitize
from harness._util.toml_text import assignment
from harness.answers.advice.sizes import Bulk, Sizes
from harness.answers.arrays import BLOCK_ELEMENTS
from harness.answers.comparison import Comparison
from harness.answers.outputs import single_row, varies_by_row
from harness.answers.structure.fields import LONGEST_TUPLE, whole_cells
from harness.answers.structure.nested import LOOSEST_RTOL
from harness.reasons import Reason
from harness.rows import Array, by_row
from harness.target.model import Closeness

_MOST_ROWS = 0.9
_SMALL = 0.01
"""Rounding stays under this share of the spread of the answers."""
_LARGE = 5 * _SMALL
_SMALL_BIAS = 2e-4
"""An error of one size in every row can come from a rounded constant, up to this relative size."""
_ONE_SIZE, _ROWS_FOR_A_BIAS = 1.15, 20
SMALL_TURN = 0.02
"""Rounding moves an embedding by less than this share of its length."""
_SMALL_LOG_ODDS = 0.1
"""Rounding moves a logit by less than this, even in bfloat16."""
_EVEN = 8
"""Nor does it move any by more than so many times the median."""
_OTHER_SCORE = 0.5
"""Nor does it move a ranked probability by this share of itself, however small that is."""
_CLOSER = 0.8
_SHORTEST_EMBEDDING = 16
_MOST_DECIMALS = 6
_MOST_FIELDS = 100


class Errors:
    """The errors of one output."""

    def __init__(self, bounds: Closeness, table: str) -> None:
        """`table` is where the target file would hold a tolerance for it."""
        self._bounds, self._table = bounds, table
        self.absolute = Sizes()
        self._sizes = {key: Sizes() for key in ("rtol", "min_cosine", "log_odds")}
        """Each row's error in the terms of each key, and in log-odds. For a cosine, it is a share
        of the length."""
        self._sizes["atol"] = self.absolute
        self._least_differing = dict.fromkeys(self._sizes, math.inf)
        self._least_flipping = dict.fromkeys(self._sizes, math.inf)
        self._ranges: dict[str, tuple[float, float]] = {}
        self._with_fractions = self._decimals = self._reranked = 0
        self._orders: Counter[str] = Counter()
        self._changed_rows, self._changed_field = 0, ""

    def add(
        self, expected: Array, received: Array, found: Comparison, flipped: Array, reordered: Array
    ) -> None:
        """`flipped` has the rows whose label flipped by the size of a number alone, and
        `reordered` those whose ranking changed."""
        errors = {"atol": found.error, "rtol": np.zeros(len(expected))}
        errors |= {key: np.full(len(expected), np.nan) for key in ("min_cosine", "log_odds")}
        if varies_by_row(expected) or varies_by_row(received):
            for row in range(len(expected)):
                ours, theirs = single_row(expected, row), single_row(received, row)
                self._add_rows(ours, theirs, slice(row, row + 1), errors)
        else:
            step = max(1, BLOCK_ELEMENTS // max(1, expected[:1].size))
            for rows in (slice(start, start + step) for start in range(0, len(expected), step)):
                self._add_rows(expected[rows], received[rows], rows, errors)
        for row, detail in found.details.items():
            errors["rtol"][row], errors["log_odds"][row] = detail.relative, detail.log_odds
            if detail.is_changed and detail.spots and not detail.match_by:
                self._changed_rows += 1
                self._changed_field = self._changed_field or detail.spots[0].path
            self._widen(detail.ranges)
            self._orders.update([detail.match_by] if detail.match_by else [])
        only_numbers = found.differs & ~found.changed
        is_far = np.isfinite(errors["log_odds"]) & (errors["rtol"] > _OTHER_SCORE)
        self._reranked += int((only_numbers & reordered & is_far).sum())
        for key, sizes in errors.items():
            sizes = np.where(np.isfinite(found.error), sizes, np.nan)
            self._sizes[key].add(sizes)
            for least, some in (
                (self._least_differing, only_numbers),
                (self._least_flipping, flipped),
            ):
                least[key] = float(sizes[some & (sizes > 0)].min(initial=least[key]))
        self._with_fractions = max(0, self._with_fractions - int(np.isinf(found.error).sum()))

    def _add_rows(
        self, expected: Array, received: Array, rows: slice, errors: dict[str, Array]
    ) -> None:
        if expected.dtype == object:
            self._with_fractions += sum(map(_has_fraction, expected.tolist()))
            self._decimals = _MOST_DECIMALS + 1
        kinds = expected.dtype.kind + received.dtype.kind
        if "f" not in kinds or set(kinds) - set("iuf") or not 0 < expected.size == received.size:
            return
        ours, theirs = (
            np.ma.getdata(side).astype(np.float64).reshape(len(side), -1)
            for side in (expected, received)
        )
        finite = np.isfinite(ours) & np.isfinite(theirs)
        ours, theirs = np.where(finite, ours, 0.0), np.where(finite, theirs, 0.0)
        self._with_fractions += int(by_row(~whole_cells(ours)).sum())
        # The fields of a tuple, such as a box and its score, each have a scale of their own.
        fields = expected.shape[2] if expected.ndim == 3 else 1
        fields = fields if fields <= LONGEST_TUPLE else 1
        for place in range(fields):
            values = ours[:, place::fields][finite[:, place::fields]]
            if values.size and (fields == 1 or not whole_cells(values).all()):
                self._widen({str(place): (float(values.min()), float(values.max()))})
        with np.errstate(all="ignore"):
            while self._decimals <= _MOST_DECIMALS and (ours.round(self._decimals) != ours).any():
                self._decimals += 1
            floor = self._bounds.atol / LOOSEST_RTOL
            error, size = np.abs(theirs - ours), np.abs(ours) + floor
            if ours.min() >= 0 and ours.max() <= 1:
                odds = error / (ours * (1 - ours) + floor)
                errors["log_odds"][rows] = np.where(error > 0, odds, 0.0).max(axis=1)
            errors["rtol"][rows] = np.where(error > 0, error / size, 0.0).max(axis=1)
            if fields == 1 and ours.shape[1] >= _SHORTEST_EMBEDDING:
                turn = np.linalg.norm(error, axis=1) / np.linalg.norm(ours, axis=1)
                is_signed = by_row(ours < 0) & by_row(ours > 0)
                errors["min_cosine"][rows] = np.where(is_signed, turn, np.nan)

    def _widen(self, ranges: Mapping[str, tuple[float, float]]) -> None:
        for name, (low, high) in ranges.items():
            if name in self._ranges or len(self._ranges) < _MOST_FIELDS:
                known = self._ranges.get(name, (low, high))
                self._ranges[name] = min(low, known[0]), max(high, known[1])

    def advice(self) -> Iterator[Reason]:
        for key, rows in self._orders.most_common(1):
            setting = assignment("match_by", sanitize(key, 80))
            yield Reason(
                "order",
                f"in {counted(rows, 'row')}, a list holds the same entries in another order",
                advice=f"if no caller reads it by place, set {setting} in {self._table}",
            )
        spreads = [high - low or abs(high) for low, high in self._ranges.values() if low or high]
        if spreads and self.absolute.count and not self._bounds.has_vector_rule:
            on_numbers = list(self._on_numbers(min(spreads), max(spreads)))
            if on_numbers and self._changed_rows:  # Rounding must not read as the whole cause.
                some = counted(self._changed_rows, "row")
                yield Reason(
                    "changed",
                    f"in {some}, an id, a text or a length differs, which no tolerance allows",
                    re.sub(r"\[[^\]]*\]", "[]", sanitize(self._changed_field, 200)),
                )
            yield from on_numbers

    def beyond_rounding(self) -> Reason | None:
        """Names errors that are large in most rows, for when nothing more telling is known."""
        spread = max((high - low for low, high in self._ranges.values()), default=0.0)
        if not 0 < _LARGE * spread < self.absolute.percentile(50):
            return None
        return Reason(
            "large-errors",
            "most rows are off by far more than rounding explains",
            advice="check the weights and how the input is prepared",
        )

    def _on_numbers(self, narrowest: float, widest: float) -> Iterator[Reason]:
        absolute, in_logits = self.absolute, self._in_logits()
        key = self._key(widest, are_probabilities=in_logits is not None)
        bulk = self._sizes[key].bulk(in_logits.outliers if in_logits else math.inf)
        if self._least_differing[key] == math.inf:
            return
        decimals = self._decimals if 0 < self._decimals <= _MOST_DECIMALS else 0
        is_printed = bool(decimals) and absolute.bulk().largest <= 0.501 * 10**-decimals
        is_printed &= absolute.bulk().largest > 0.05 * 10**-decimals
        if is_printed:
            key, bulk = "atol", absolute.bulk()
        limit = {"atol": _SMALL * narrowest, "rtol": _SMALL, "min_cosine": SMALL_TURN}[key]
        if not is_printed and bulk.largest > limit:
            return
        if self._reranked and key == "atol" and not is_printed:
            rows = counted(self._reranked, "row")
            sentence = f"in {rows}, small scores change the order by more than rounding explains"
            yield Reason("reranked", sentence)
            return
        if absolute.count < _MOST_ROWS * self._with_fractions:
            rows = f"{absolute.count:,} of {counted(absolute.count + absolute.zeros, 'row')}"
            yield Reason("outliers", f"only {rows} are off, while rounding touches nearly all")
            return
        if in_logits and in_logits.outliers > (bulk.outliers if bulk.is_apart else 0):
            yield _outliers(in_logits, "error in log-odds", "")
            return  # No tolerance could tell these rows from the others.
        if bulk.outliers:
            kind = "error" if key == "atol" else "relative error"
            yield _outliers(bulk, kind, "look at the inputs of the worst rows")
        if self._least_differing[key] > bulk.largest:
            return  # The tolerance covers the rounding already.
        is_one_size = min(absolute.width(), self._sizes["rtol"].width()) < _ONE_SIZE
        is_biased = is_one_size and absolute.count >= _ROWS_FOR_A_BIAS and key != "min_cosine"
        if is_biased and self._sizes["rtol"].percentile(50) > _SMALL_BIAS:
            yield Reason("bias", "every row is off by about as much, unlike in lower precision")
        else:
            yield self._on_rounding(key, bulk, decimals if is_printed else 0)

    def _in_logits(self) -> Bulk | None:
        """The errors in log-odds, if they are those of probabilities whose logits were rounded.

        A probability near 0 or 1 then hardly moves. So the few rows of which a confident model is
        unsure stand far above the rest, and a fault in a confident row hides among them.
        """
        absolute, odds = self.absolute, self._sizes["log_odds"]
        if odds.count != absolute.count or odds.width(10) >= _CLOSER * absolute.width(10):
            return None
        bulk, usual = odds.bulk(), odds.percentile(50, with_zeros=False)
        return bulk if bulk.largest <= min(_SMALL_LOG_ODDS, _EVEN * usual) else None

    def _key(self, spread: float, *, are_probabilities: bool) -> str:
        """The key in whose terms the errors are most alike, since it hides the least."""
        absolute, relative = self.absolute, self._sizes["rtol"]
        if self._sizes["min_cosine"].count == absolute.count:
            return "min_cosine"
        is_small = relative.bulk().largest <= _SMALL and absolute.percentile(50) <= _SMALL * spread
        is_closer = relative.width() < _CLOSER * absolute.width() or len(self._ranges) > 1
        is_closer |= are_probabilities
        return "rtol" if is_small and is_closer and relative.count == absolute.count else "atol"

    def _on_rounding(self, key: str, bulk: Bulk, decimals: int) -> Reason:
        whose = "the other errors" if bulk.outliers or self._changed_rows else "the errors"
        seen = f"{whose} are as small as those of lower precision or another runtime"
        reach = value = _round_up(2 * bulk.largest)
        if decimals:
            seen = f"{whose} are those of answers rounded to {counted(decimals, 'decimal')}"
            reach = value = 10**-decimals
        if key == "min_cosine":
            value = 0.9999 if bulk.largest < SMALL_TURN / 4 else 0.999
            reach = math.inf  # A cosine is blind to an outlier's length.
        if math.isfinite(least := min(bulk.least_outlier, self._least_flipping[key])) and (
            least < 1.5 * reach
        ):
            hidden = "the outliers" if least == bulk.least_outlier else "flipped labels"
            return Reason(
                "rounding", f"{seen}, but a tolerance that allows them would hide {hidden}"
            )
        advice = f"if that is acceptable, set {key} = {value:g} in {self._table}"
        if key == "min_cosine" and {"rtol", "atol"} & self._bounds.model_fields_set:
            advice += ", without `rtol` and `atol`"
        return Reason("rounding", seen, advice=advice)


def _outliers(bulk: Bulk, kind: str, advice: str) -> Reason:
    ratio = f"at least {bulk.least_outlier / bulk.largest:,.0f} times that of any other row"
    size = ratio if bulk.is_apart else "far above that of nine rows in ten"
    sentence = f"in {counted(bulk.outliers, 'row')}, the {kind} is {size}"
    return Reason("outliers", f"{sentence}, which rounding does not explain", advice=advice)


def _has_fraction(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_fraction, value.values() if isinstance(value, dict) else value))
    return isinstance(value, float) and not value.is_integer()


def _round_up(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 5, 10, 20) if step * power >= value)
