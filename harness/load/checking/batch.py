"""Checks replies many at a time, since a comparison of 256 costs little more than one.

A batch only ever finds replies right. It hands back the others, for `Checker.mistake` to judge.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from harness.errors import CallError, HarnessError
from harness.load.checking.checker import Checker, LookedUp, layout_of
from harness.load.checking.template import Template
from harness.load.wire.base import Reply, Result
from harness.rows import Answers, Array, join

T = TypeVar("T")
_Held: TypeAlias = tuple[T, int, Reply, LookedUp, Any]
"""The caller's ticket, the request, the reply, the headers that count, and what was read."""

# Checking a batch holds up the generator. At these sizes that takes about half a millisecond.
_FEWEST, _MOST, _MOST_BYTES = 8, 256, 2**18
_MOST_DOUBTFUL = 2
_PAUSE = 1024
_MOST_TEMPLATES, _FIRST_LESSON = 12, 4
_LEAST_SHARE = 0.1
"""A rarer size of request gets no template, since each template adds to the time of a check."""


@dataclass
class _Shelf(Generic[T]):
    """The templates for the replies to requests of one size."""

    next_lesson: float
    """After how many replies that no template matched it learns another."""
    misses: int = 0
    templates: list[tuple[Template, LookedUp, list[_Held[T]]]] = field(default_factory=list)


class Batch(Generic[T]):
    def __init__(self, checker: Checker) -> None:
        self._checker, self._can_batch = checker, checker.can_batch
        self._shelves = {
            size: _Shelf[T](_FIRST_LESSON if n >= _LEAST_SHARE * len(checker.sizes) else math.inf)
            for size, n in Counter(checker.sizes).items()
        }
        self._templates = [self._shelves[size].templates for size in checker.sizes]
        self._decoded: dict[object, list[_Held[T]]] = defaultdict(list)
        self._paused_for = 0
        self._size, self._bytes_left = _FEWEST, _MOST_BYTES
        self.room = _FEWEST
        """When it is no longer positive, it is time to call `doubtful`."""

    def hold(self, request: int, result: Result, ticket: T) -> bool:
        """Keep a reply for the next check. If this is False, it must be judged alone, and now."""
        if isinstance(result, Exception) or not self._can_batch[request]:
            return False
        if self._paused_for:
            self._paused_for -= 1
            return False
        body, fields = result
        for template, headers, held in self._templates[request]:
            if match := template.match(body):
                for name, value in headers:
                    if fields.get(name) != value:
                        break
                else:
                    held.append((ticket, request, result, headers, match.groups()))
                    break
        else:
            if not self._hold_decoded(request, result, ticket):
                return False
        self._bytes_left -= len(body)
        self.room = self.room - 1 if self._bytes_left > 0 else 0
        return True

    def doubtful(self) -> list[tuple[T, Reply]]:
        """Empty the batch, and return the replies that were not found right."""
        doubtful: list[tuple[T, Reply]] = []
        count = 0
        for held, outputs, is_read in self._groups():
            is_right = is_read & self._checker.are_right([entry[1] for entry in held], outputs)
            for (ticket, request, reply, headers, _), right in zip(
                held, is_right.tolist(), strict=True
            ):
                if right:
                    self._checker.accept(request, reply, headers)
                else:
                    doubtful.append((ticket, reply))
            count += len(held)
            held.clear()
        self._decoded.clear()
        # Judging many replies alone, all at once, would show as lag. So batches shrink while
        # replies are doubtful, and stop for a while if most are.
        if len(doubtful) > _MOST_DOUBTFUL:
            self._size = max(_FEWEST, self._size // 2)
            self._paused_for = _PAUSE if 2 * len(doubtful) > count else 0
        elif self.room <= 0:
            # Lists are compared a row at a time, so a larger batch would only add to the lag.
            self._size = min(_FEWEST if self._checker.has_lists else _MOST, self._size * 2)
        self.room, self._bytes_left = self._size, _MOST_BYTES
        return doubtful

    def _groups(self) -> Iterator[tuple[list[_Held[T]], Answers, Array]]:
        for templates in (shelf.templates for shelf in self._shelves.values()):
            templates.sort(key=lambda entry: -len(entry[2]))  # the most used is tried first
            for template, _, held in templates:
                if held:
                    yield held, *template.read([entry[4] for entry in held])
            del templates[_MOST_TEMPLATES:]
        for held in self._decoded.values():
            yield held, join([entry[4] for entry in held]), np.ones(len(held), bool)

    def _hold_decoded(self, request: int, reply: Reply, ticket: T) -> bool:
        try:
            outputs, headers = self._checker.read(request, reply)
        except (CallError, HarnessError):
            return False
        shelf = self._shelves[size := self._checker.sizes[request]]
        if headers is None or (layout := layout_of(outputs, size)) is None:
            return False
        self._decoded[layout].append((ticket, request, reply, headers, outputs))
        shelf.misses += 1
        if shelf.misses >= shelf.next_lesson:
            # Ever more rarely, so that replies which no template can match cost next to nothing.
            shelf.next_lesson *= 2
            if template := self._checker.template_of(request, reply):
                shelf.templates.insert(0, (template, headers, []))
        return True
