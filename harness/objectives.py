"""Service-level objectives such as `p99<50ms`, `errors<0.1%` and `first_event.p95<200ms`."""

import re
from dataclasses import dataclass
from typing import Literal

from harness._util.units import parse_duration

Kind = Literal["latency", "errors", "first_event", "gap", "events"]

_NUMBER = r"(?P<number>\d+\.?\d*|\.\d+)"
_TIME = re.compile(
    r"(?:(?P<of>first_event|gap|end)\.)?(?:p(?P<digits>\d+(?:\.\d+)?)|max)"
    rf"<=?{_NUMBER}(?P<unit>us|ms|s)"
)
_ERRORS = re.compile(rf"errors<=?{_NUMBER}%")
_EVENTS = re.compile(rf"events>=?{_NUMBER}/s")
_TIMES: dict[str, Kind] = {"first_event": "first_event", "gap": "gap"}


@dataclass(frozen=True)
class Objective:
    text: str
    kind: Kind
    """A stream's latency is the time to its end, so `end.p99` is of that kind."""
    bound: float
    """A fraction of the requests for errors, the least number a second for events, and otherwise
    milliseconds."""
    percentile: float = 100.0
    inclusive: bool = False

    @property
    def needs_streams(self) -> bool:
        return self.kind not in ("latency", "errors") or self.text.startswith("end.")

    def met_by(self, measured: float) -> bool:
        if measured == self.bound:
            return self.inclusive
        return measured > self.bound if self.kind == "events" else measured < self.bound


def parse_objective(text: str) -> Objective:
    compact = "".join(text.split()).lower()
    match = _TIME.fullmatch(compact) or _ERRORS.fullmatch(compact) or _EVENTS.fullmatch(compact)
    if not match:
        raise ValueError(
            f"{text!r} is not an objective; write it like p99<50ms, p99.9<1s, max<2s or "
            "errors<0.1%, or for streams like first_event.p95<200ms, gap.p99<50ms, end.p99<5s or "
            "events>500/s"
        )
    inclusive, number = "=" in compact, float(match["number"])
    if match.re is _EVENTS:
        if number == 0:
            raise ValueError(f"{text!r} demands nothing; give a number above 0")
        return Objective(compact, "events", number, inclusive=inclusive)
    if number == 0 and not inclusive:
        raise ValueError(f"{text!r} can never be met; to allow no error, give no error objective")
    if match.re is _ERRORS:
        return Objective(compact, "errors", number / 100, inclusive=inclusive)
    bound_ms = round(parse_duration(match["number"] + match["unit"]) * 1000, 9)
    kind = _TIMES.get(match["of"], "latency")
    return Objective(compact, kind, bound_ms, _percentile(match["digits"], text), inclusive)


def _percentile(digits: str | None, text: str) -> float:
    if digits is None:
        return 100.0
    if digits.isdigit() and digits.startswith("999"):  # p999 is the usual spelling of p99.9
        return float(f"99.{digits[2:]}")
    if not 0 < float(digits) <= 100:
        raise ValueError(f"{text!r} names no percentile; use one above p0 and up to p100")
    return float(digits)
