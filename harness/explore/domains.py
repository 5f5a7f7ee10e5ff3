"""The values that production could send for one input, learned from those in the user's rows."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from random import Random
from typing import Any

import numpy as np

from harness._util.text import glimpse
from harness.results.explore import RowKind
from harness.rows import Array

MISSING = "missing"
_MOST_CODES = 8
_MOST_DECIMALS, _MOST_DIGITS, _MEASURED_DIGITS = 12, 11, 6
_LONG_TEXT = 6000
"""Characters. That is past the 512 tokens at which most encoders cut."""
_TEXTS = (
    *("", " ", " \t ", "\n", "a", "?!", "café naïve", "cafe\u0301", "İß", "Привет", "你好世界"),
    *("مرحبا", "a\u00a0b", "a\u200bb", "\u2019\u201c\u2014", "😀", "👩\u200d💻", "𠮷"),
    *('"', "it's", "\\", "a,b;c", "a\nb", "a\r\nb", "a\tb", "100%", "{a}", "<b>&amp;</b>"),
    *("0", "007", "-1.5", "1e5", "null", "None", "NaN", "N/A", "true", "[]"),
)
_TEXT_TRAITS = {
    "empty": r"\A\Z",
    "blank": r"\A\s+\Z",
    "with an emoji or the like": "[\U00010000-\U0010ffff]",
    "not ASCII": r"[^\x00-\x7f]",
    "with a tab or a line break": r"[\t\r\n]",
    "like a number or a null": r"(?i)\A([-\d.e]+|null|none|nan|n/a|true|\[\])\Z",
    "with quotes or symbols": r"[\"'\\%{}<>&]",
    "in capitals": r"\A[^a-z]*[A-Z][^a-z]*\Z",
}


class Bundle:
    """Values that only change together, such as tokens and their mask. It can be hashed."""

    def __init__(self, *parts: Any) -> None:
        self.parts = parts
        self._hash = hash(tuple(map(_fingerprint, parts)))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bundle) and self._hash == other._hash


def _fingerprint(part: Any) -> object:
    if not isinstance(part, np.ndarray):
        return repr(part)
    return part.shape, repr(part.tolist()) if part.dtype == object else part.tobytes()


class Domain:
    """Only the values that were seen are valid, as for categories, ids and files."""

    kind: RowKind = "rare categories"
    """That of a row which holds one of `odd`."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.counts = Counter(value for value in values if value is not None)
        self.seen = list(self.counts)
        self.may_be_missing = self.counts.total() < len(values)
        self.odd = [value for value, _ in self.counts.most_common()[:-21:-1]]
        """The unusual values, each of which is worth a row."""

    def draw(self, rng: Random) -> Any:
        """Any valid value. Rare ones are as likely as common ones."""
        return rng.choice(self.seen) if self.seen else None

    def allows(self, value: Any) -> bool:
        return value in self.counts

    def trait(self, value: Any) -> object:
        """What values have in common if a server is likely to treat them alike."""
        return MISSING if value is None else self._trait(value)

    def _trait(self, value: Any) -> object:
        return value

    def refused(self, value: Any) -> None:
        """Every side turned this value down cleanly, more than once."""
        self.odd = [odd for odd in self.odd if odd != value]

    def show(self, value: Any) -> str:
        parts = value.parts if isinstance(value, Bundle) else [value]
        plain = (part.tolist() if isinstance(part, np.ndarray) else part for part in parts)
        return "; ".join("null" if part is None else glimpse(part) for part in plain)


class Numbers(Domain):
    """Numbers between the lowest and the highest, on the grid of the column's own precision."""

    kind = "ends of ranges"

    def __init__(self, values: Sequence[Any]) -> None:
        super().__init__(values)
        self.seen = sorted(value for value in self.seen if math.isfinite(self._number(value)))
        numbers = [self._number(value) for value in self.seen]
        self.is_whole = all(isinstance(number, int) for number in numbers)
        decimals = 0 if self.is_whole else decimals_of(np.array(numbers, float))
        self.is_measured = decimals is None
        """Whether the digits run on, so that the grid is ours and not the column's."""
        if decimals is None:
            typical = np.quantile(np.abs(numbers), 0.75) or max(map(abs, numbers))
            decimals = min(max(0, _MEASURED_DIGITS - 1 - math.floor(math.log10(typical))), 300)
        self._scale = 10**decimals
        units = [round(number * self._scale) for number in numbers]
        self._stride = (math.gcd(*units) or 1) if len(units) > _MOST_CODES else 1
        self.steps = [unit // self._stride for unit in units]
        """The places on the grid of the values seen, in order."""
        low, high = self.steps[0], self.steps[-1]
        # Zero is plausible for an amount or an age, but not for a year.
        has_zero = min(abs(low), abs(high)) <= high - low
        self.odd = list(dict.fromkeys([self.seen[0], self.seen[-1], *[self.at(0)] * has_zero]))
        self.nudge = max(1, (high - low) // 10_000)
        """So many steps are too few to matter, but far more than float32 rounds away."""

    def _number(self, value: Any) -> Any:
        return +value

    def step_of(self, value: Any) -> int:
        return int(round(self._number(value) * self._scale) // self._stride)

    def at(self, step: int) -> Any:
        """The value at this place on the grid, or at the nearest end of the range."""
        if step and not self.steps[0] < step < self.steps[-1]:
            return self.seen[0 if step <= self.steps[0] else -1]
        return step * self._stride if self.is_whole else step * self._stride / self._scale

    def draw(self, rng: Random) -> Any:
        place = rng.randrange(len(self.steps))
        near = self.steps[max(place - 1, 0)], self.steps[place]
        step = rng.randint(*rng.choice([near, (self.steps[0], self.steps[-1])]))
        if (chance := rng.random()) < 0.45:
            # People write round thresholds and sentinels like 9999, and types end at powers of 2.
            unit = step * self._stride
            power = self._scale << (abs(unit) // self._scale).bit_length()
            unit = power if chance < 0.05 else round(unit, rng.randint(1, 3) - len(str(abs(unit))))
            step = (unit - self._scale * (rng.random() < 0.25)) // self._stride
        return self.at(step or self.steps[place])

    def allows(self, value: Any) -> bool:
        with suppress(TypeError, ValueError, OverflowError):  # It comes from any other column.
            return bool(value == self.at(self.step_of(value)) != 0)
        return False

    def _trait(self, value: Any) -> object:
        return "zero" if value == 0 else "a number"


class Dates(Numbers):
    """Days, written as in 2024-02-29."""

    def _number(self, value: Any) -> Any:
        return date.fromisoformat(value).toordinal()

    def at(self, step: int) -> Any:
        step = min(max(step, self.steps[0]), self.steps[-1])
        return date.fromordinal(step * self._stride).isoformat()


def decimals_of(numbers: Array) -> int | None:
    """How many decimals the numbers are written with. None if they use all that a float has."""
    with np.errstate(over="ignore"):
        rounding = 1.2e-7 if (numbers.astype(np.float32) == numbers).all() else 1e-14
    largest = np.abs(numbers).max()
    most_digits = _MOST_DIGITS if rounding < 1e-9 else _MEASURED_DIGITS
    for decimals in range(_MOST_DECIMALS):
        if decimals and largest * 10**decimals >= 10**most_digits:
            break
        if np.allclose(numbers.round(decimals), numbers, rtol=rounding, atol=0):
            return decimals
    return None


class FreeText(Domain):
    kind = "unusual text"

    def __init__(self, values: Sequence[Any]) -> None:
        super().__init__(values)
        self._longest = max(map(len, self.seen))
        self._limit = max(_LONG_TEXT, 2 * self._longest)
        first = max(self.seen[:20], key=len)
        inside = [f"{first} {odd}" for odd in ("😀", "é", '"a"', "\n", "")]
        long = [self._prose(Random(0), size) for size in (2 * self._longest, self._limit)]
        self.odd = [*_TEXTS, *inside, f" {first}", first.upper(), *long, "a" * 300]

    def _prose(self, rng: Random, size: int) -> str:
        count = 1 + size // max(1, len(self.seen[0]) // 2)
        return " ".join(rng.choices(self.seen[:1000], k=min(count, 2000)))[:size]

    def draw(self, rng: Random) -> Any:
        if rng.random() < 0.2:
            return self._prose(rng, round(self._limit ** rng.random()))
        words, others = (rng.choice(self.seen).split(" ") for _ in range(2))
        words[rng.randint(0, len(words)) :] = others[rng.randint(0, len(others)) :]
        if rng.random() < 0.5 and self.odd:
            words.insert(rng.randint(0, len(words)), rng.choice(self.odd)[:20])
        text = " ".join(words) or rng.choice(self.seen)
        return rng.choice([text, text, text, text.upper(), text.title()])

    def allows(self, value: Any) -> bool:
        return isinstance(value, str)

    def _trait(self, value: Any) -> object:
        if len(value) > max(self._longest + 40, 200):
            return "long"
        return next((t for t, pattern in _TEXT_TRAITS.items() if re.search(pattern, value)), "text")

    def show(self, value: Any) -> str:
        is_long = value and len(value) > 70
        return (
            f"{glimpse(value[:50])}... ({len(value):,} characters)"
            if is_long
            else super().show(value)
        )

    def refused(self, value: Any) -> None:
        super().refused(value)
        if self.trait(value) == "long":
            self._limit = min(self._limit, len(value) - 1)


class Tensors(Domain):
    """Bundles of arrays that have one length in each row. Only the first axis is resized."""

    kind = "unusual tensors"

    def __init__(self, values: Sequence[Any], *, has_free_length: bool = False) -> None:
        super().__init__(values)
        lengths = [len(value.parts[0]) for value in self.seen]
        self._shortest, self._longest = min(lengths), max(lengths)
        self._filled = [value for value, length in zip(self.seen, lengths, strict=True) if length]
        first = self.seen[lengths.index(self._longest)]
        is_list = first.parts[0].ndim == 1 and (has_free_length or len(set(lengths)) > 1)
        if is_list and self._shortest <= 64:  # A list of tokens may hold one, but a sound may not.
            self._shortest = min(self._shortest, 1)
        self.odd = [self._sized(first, self._shortest), self._sized(self._filled[0], self._longest)]
        elements = np.concatenate([value.parts[0].ravel() for value in self._filled[:200]])
        constants = [elements[0], elements[len(elements) // 2]]
        if elements.dtype != object and (finite := elements[np.isfinite(elements)]).size:
            constants += [finite.min(), finite.max(), *[0] * bool(finite.min() < 0 < finite.max())]
        self.odd += [Bundle(np.full_like(first.parts[0], c), *first.parts[1:]) for c in constants]

    def _sized(self, value: Bundle, length: int) -> Bundle:
        return Bundle(*(part[np.arange(length) % len(part)] for part in value.parts))

    def draw(self, rng: Random) -> Any:
        length = rng.randint(max(self._shortest, 1), self._longest)
        ours, theirs = (self._sized(rng.choice(self._filled), length) for _ in range(2))
        start = rng.randrange(length)
        span = slice(start, rng.choice([start + 1, length]))
        for part, other in zip(ours.parts, theirs.parts, strict=True):
            if part.shape == other.shape:
                part[span] = other[span]
        return Bundle(*ours.parts)

    def _trait(self, value: Any) -> object:
        part = value.parts[0]
        if len(part) <= 1 < self._longest:
            return "shortest"
        return "constant" if part.size and (part == part.flat[0]).all() else "a tensor"


def domain_of(values: Sequence[Any]) -> Domain:
    """The domain of single values. Where the rows leave a doubt, it is the narrower one."""
    known = Domain(values)
    seen, count, kinds = known.seen, known.counts.total(), set(map(type, known.seen))
    # The share of values that were seen only once estimates how often a new one turns up.
    novelty = sum(times == 1 for times in known.counts.values()) / max(count, 1)
    if len(seen) < 2 or (len(seen) <= _MOST_CODES and count >= 3 * len(seen) and kinds != {str}):
        return known
    if kinds in ({int}, {float}) and sum(map(math.isfinite, seen)) > 1:
        numbers = Numbers(values)
        is_sparse = numbers.steps[-1] - numbers.steps[0] > 4 * len(seen)
        return known if is_sparse and novelty < 0.02 else numbers
    if kinds != {str}:
        return known
    if all(re.fullmatch(r"\d{4}-\d\d-\d\d", text) for text in seen):
        with suppress(ValueError):
            return Dates(values)
    prose = [text for text in seen[:1000] if _is_prose(text)]
    if 2 * len(prose) <= len(seen[:1000]):
        return known
    is_sentences = np.median([len(text.split()) for text in prose]) >= 4
    return FreeText(values) if is_sentences or (novelty > 0.3 and len(seen) >= 15) else known


def _is_prose(text: str) -> bool:
    """False for ids, addresses, JSON and base64, whose form we would break."""
    is_words = " " in text or (text.isalpha() and not text.isupper()) or not text.isascii()
    return is_words and text[0] not in "{[<" and 2 * sum(map(str.isalpha, text)) > len(text)
