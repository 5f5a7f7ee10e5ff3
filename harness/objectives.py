"""Service-level objectives such as `p99<50ms` and `errors<0.1%`."""

import re
from dataclasses import dataclass
from typing import Literal

from harness._util.units import parse_duration

_OBJECTIVE = re.compile(
    r"(?:errors|p(?P<digits>\d+(?:\.\d+)?)|max)(?P<sign><=?)(?P<number>\d+\.?\d*|\.\d+)(?P<unit>%|us|ms|s)"
)


@dataclass(frozen=True)
class Objective:
    text: str
    kind: Literal["latency", "errors"]
    bound: float
    """Milliseconds for latency; a fraction of the requests for errors."""
    percentile: float = 100.0
    inclusive: bool = False

    def met_by(self, measured: float) -> bool:
        return measured <= self.bound if self.inclusive else measured < self.bound


def parse_objective(text: str) -> Objective:
    compact = "".join(text.split()).lower()
    match = _OBJECTIVE.fullmatch(compact)
    if not match or compact.startswith("errors") != (match["unit"] == "%"):
        raise ValueError(
            f"{text!r} is not an objective; write it like p99<50ms, p99.9<1s, max<2s or errors<0.1%"
        )
    inclusive = match["sign"] == "<="
    number = float(match["number"])
    if number == 0 and not inclusive:
        raise ValueError(f"{text!r} can never be met; to allow no error, give no error objective")
    if match["unit"] == "%":
        return Objective(compact, "errors", number / 100, inclusive=inclusive)
    bound_ms = round(parse_duration(match["number"] + match["unit"]) * 1000, 9)
    return Objective(compact, "latency", bound_ms, _percentile(match["digits"], text), inclusive)


def _percentile(digits: str | None, text: str) -> float:
    if digits is None:
        return 100.0
    if digits.isdigit() and digits.startswith("999"):  # p999 is the usual spelling of p99.9
        return float(f"99.{digits[2:]}")
    if not 0 < float(digits) <= 100:
        raise ValueError(f"{text!r} names no percentile; use one above p0 and up to p100")
    return float(digits)
