"""Reads replies that differ from an earlier one only in numbers, ids, tags and unjudged words.

A template is a regular expression over the whole body, learned by altering one reply and watching
what the client's own decoder makes of it. So it serves any protocol, and every other byte of a
reply that it matches is a byte which that decoder has accepted.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal, TypeAlias

import numpy as np
import orjson

from harness.codecs.outputs import Prediction
from harness.errors import CallError, HarnessError
from harness.rows import Answers, Array

# Learning holds up the generator, and past these sizes would take more than a few milliseconds.
_MOST_BYTES, _MOST_FIXED_BYTES, _MOST_SLOTS = 2**18, 2048, 48
_MOST_SPELLED = 256  # beyond that, matching numbers is slower than parsing them
_MOST_PLACES = 4  # that are tried for one value, whose bytes may also occur by chance

# These admit only numbers that every JSON parser reads alike, and no integer that a float rounds.
_WHOLE, _EXPONENT = rb"-?(?:0|[1-9]\d{0,14}+)", rb"[eE][-+]?\d{1,3}+(?<![3-9]\d\d|2[89]\d)"
_INTEGER = rb"(?:0|-?[1-9]\d{0,14}+)"
_NUMBER = rb"%b(?:\.\d++)?+(?:%b)?+" % (_WHOLE, _EXPONENT)
_FRACTION = rb"%b(?=[.eE])(?:\.\d++)?+(?:%b)?+" % (_WHOLE, _EXPONENT)
_RUN = re.compile(rb"(?<![\w.\"+-])-?\d[-+.\deE]*+(?:,\s*-?\d[-+.\deE]*+)*+")
_LETTER = rb"[\w.:-]"

Groups: TypeAlias = tuple[bytes, ...]
_Change: TypeAlias = tuple[int, int, bytes]


@dataclass(frozen=True)
class _Slot:
    """The bytes from `start` to `end` hold `count` elements of an output, or else an id or tag."""

    start: int
    end: int
    pattern: bytes
    output: str | None = None
    count: int = 0
    form: Literal["spelled", "raw", "varint"] = "spelled"

    def holding(self, values: Array, *, as_integers: bool = False) -> _Change:
        if self.form == "spelled":
            text = orjson.dumps((values.astype(int) if as_integers else values).tolist())[1:-1]
            # A longer text shows that no length elsewhere in the reply depends on this one.
            return self.start, self.end, text.ljust(self.end - self.start + 1)
        return self.start, self.end, values.astype(self._stored_as(values.dtype)).tobytes()

    def read(self, texts: Sequence[bytes], dtype: np.dtype[Any]) -> Array:
        if self.form == "spelled":
            flat = np.array(orjson.loads(b"[%b]" % b",".join(texts)), np.float64)
        else:
            flat = np.frombuffer(b"".join(texts), self._stored_as(dtype))
        return flat.reshape(len(texts), self.count)

    def _stored_as(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        return np.dtype("u1") if self.form == "varint" else dtype


class Template:
    def __init__(
        self,
        body: bytes,
        slots: Sequence[_Slot],
        prediction: Prediction,
        select: Callable[[Prediction], Answers],
    ) -> None:
        pattern, at = b"", 0
        for slot in slots:
            pattern += re.escape(body[at : slot.start])
            pattern += b"(%b)" % slot.pattern if slot.output is not None else slot.pattern
            at = slot.end
        self.match = re.compile(pattern + re.escape(body[at:]), re.DOTALL).fullmatch
        self._slots = [slot for slot in slots if slot.output is not None]
        names = {slot.output for slot in self._slots}
        varying = {name: array for name, array in prediction.outputs.items() if name in names}
        self._dtypes = {name: array.dtype for name, array in varying.items()}
        # Selecting from positions, in place of values, shows where each judged element comes from.
        self._example = select(prediction)
        self._sources: dict[str, tuple[str, Array]] = {}
        for name, array in varying.items():
            positions = np.arange(array.size).reshape(array.shape) * 1j
            marked = select(replace(prediction, outputs=prediction.outputs | {name: positions}))
            for ours, found in marked.items():
                if found.dtype.kind == "c":
                    self._sources[ours] = name, found.imag.astype(np.intp).ravel()

    def read(self, matches: Sequence[Groups]) -> tuple[Answers, Array]:
        """The judged outputs of these replies, one after another, and which replies those hold for.

        A number that is not finite, or is outside its datatype, is left to the plain decoder.
        """
        count, parts = len(matches), {name: list[Array]() for name in self._dtypes}
        for slot, texts in zip(self._slots, zip(*matches, strict=True), strict=True):
            assert slot.output is not None
            parts[slot.output].append(slot.read(texts, self._dtypes[slot.output]))
        is_read, flat = np.ones(count, bool), {}
        for name, dtype in self._dtypes.items():
            values = np.hstack(parts[name]) if len(parts[name]) > 1 else parts[name][0]
            bounds = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
            with np.errstate(all="ignore"):
                is_read &= ((bounds.min <= values) & (values <= bounds.max)).all(axis=1)
                flat[name] = values.astype(dtype, copy=False)
        outputs = {}
        for ours, example in self._example.items():
            if ours in self._sources:
                name, positions = self._sources[ours]
                taken = flat[name].take(positions, axis=1)
                outputs[ours] = taken.reshape(count * len(example), *example.shape[1:])
            else:
                outputs[ours] = example[np.tile(np.arange(len(example)), count)]
        return outputs, is_read


def learn(
    body: bytes, decode: Callable[[bytes], Prediction], select: Callable[[Prediction], Answers]
) -> Template | None:
    """A template for replies like this one, which `decode` and `select` must have accepted."""
    if len(body) > _MOST_BYTES:
        return None
    learner = _Learner(body, decode)
    slots: list[_Slot] = []
    for slot in sorted(learner.slots(select), key=lambda slot: (slot.start, -slot.end)):
        if not slots or slots[-1].end <= slot.start:
            slots.append(slot)
        elif slot.output is not None:  # a label may lie within another, as an id within a tag
            return None
    fixed_bytes = len(body) - sum(slot.end - slot.start for slot in slots)
    if fixed_bytes > _MOST_FIXED_BYTES or len(slots) > _MOST_SLOTS:
        return None
    return Template(body, slots, learner.prediction, select)


class _Learner:
    def __init__(self, body: bytes, decode: Callable[[bytes], Prediction]) -> None:
        self._body, self._decode, self.prediction = body, decode, decode(body)
        self._numeric = {
            name: array
            for name, array in self.prediction.outputs.items()
            if type(array) is np.ndarray and array.dtype.kind in "fiu" and array.size
        }
        self._runs = [
            _Slot(*run.span(), _NUMBER, count=run[0].count(b",") + 1)
            for _, run in zip(range(2 * _MOST_SLOTS), _RUN.finditer(body), strict=False)
        ]

    def slots(self, select: Callable[[Prediction], Answers]) -> list[_Slot]:
        return [*self._output_slots(), *self._label_slots(), *self._unjudged_slots(select)]

    def _output_slots(self) -> Iterator[_Slot]:
        """An output that is found nowhere, such as text, stays among the fixed bytes."""
        for name, array in self._numeric.items():
            for slots in self._candidates(name, array):
                if self._are_whole(name, slots):
                    # JSON without datatypes reads 1 as an integer, for which other rules hold.
                    if array.dtype.kind != "f":
                        number = _INTEGER
                    elif self._are_whole(name, slots, as_integers=True):
                        number = _NUMBER
                    else:
                        number = _FRACTION
                    yield from (_with_pattern(slot, number) for slot in slots)
                    break

    def _label_slots(self) -> Iterator[_Slot]:
        """The places of the id and of the tags' values, which say nothing about the outputs."""
        values = [self.prediction.id, *self.prediction.tags.values()][:_MOST_SLOTS]
        texts = {value.encode() for value in values if isinstance(value, str) and value.isascii()}
        for text in texts:
            if re.fullmatch(_LETTER + b"+", text):
                other = bytes(ord("y" if letter == ord("z") else "z") for letter in text)
                for start, end in self._places(text):
                    if self._relabels((start, end, other + b"z")):
                        yield _Slot(start, end, _LETTER + b"++")
                    elif self._relabels((start, end, other)):
                        yield _Slot(start, end, _LETTER + b"{%d}" % len(text))
        if any(type(value) in (int, float) for value in values):
            for run in self._runs:
                if run.count == 1 and self._relabels(run.holding(np.array([12345.5]))):
                    yield run

    def _unjudged_slots(self, select: Callable[[Prediction], Answers]) -> Iterator[_Slot]:
        """The places of quoted words in outputs that are not judged, such as a JSON reply's id."""
        original, judged = self.prediction, select(self.prediction)
        for name, array in original.outputs.items():
            words = array.ravel()[:_MOST_PLACES].tolist() if array.dtype.hasobject else []
            for text in {
                word.encode() for word in words if isinstance(word, str) and word.isascii()
            }:
                is_word = re.fullmatch(_LETTER + b"+", text)
                for start, end in self._places(b'"%b"' % text) if is_word else ():
                    altered = self._altered([(start, end, b'"z%b"' % text)])
                    if (
                        altered is not None
                        and list(altered.outputs) == list(original.outputs)
                        and not _equal(altered.outputs, original.outputs)
                        and _equal(altered.outputs | {name: array}, original.outputs)
                        and _equal(select(altered), judged)
                    ):
                        yield _Slot(start + 1, end - 1, _LETTER + b"++")

    def _candidates(self, name: str, array: Array) -> Iterator[list[_Slot]]:
        """The ways in which protocols carry numbers, each as the slots that may hold this array."""
        for start, end in self._places(array.tobytes()):
            yield [_Slot(start, end, b".{%d}" % array.nbytes, name, array.size, "raw")]
        if array.size <= _MOST_SPELLED:
            runs = [replace(run, output=name) for run in self._runs if run.count <= array.size]
            yield [run for run in runs if self._alters_only(name, run)]
        if array.dtype.kind != "f" and 0 <= array.min() <= array.max() < 128:
            for start, end in self._places(array.astype("u1").tobytes(), _MOST_SLOTS):
                yield [_Slot(start, end, b"[\0-\x7f]{%d}" % array.size, name, array.size, "varint")]
        if array.size <= _MOST_SLOTS:  # each element as a message of its own
            slots, end = [], 0
            for element in array.ravel():
                start = self._body.find(element.tobytes(), end)
                end = start + array.itemsize
                if start >= 0:
                    slots.append(_Slot(start, end, b".{%d}" % array.itemsize, name, 1, "raw"))
            yield slots

    def _places(self, text: bytes, most: int = _MOST_PLACES) -> Iterator[tuple[int, int]]:
        """From the end, where the values usually are."""
        end = len(self._body)
        for _ in range(most):
            if (start := self._body.rfind(text, 0, end)) < 0:
                return
            yield start, start + len(text)
            end = start + len(text) - 1

    def _alters_only(self, name: str, run: _Slot) -> bool:
        original = self._numeric[name]
        for turn in range(2):  # the reply may already hold the first markers
            altered = self._altered([run.holding(_markers(run.count, original.dtype, turn))])
            if altered is None or not _equal(
                altered.outputs | {name: original}, self.prediction.outputs
            ):
                return False
            if not _equal(altered.outputs, self.prediction.outputs):
                return True
        return False

    def _are_whole(self, name: str, slots: Sequence[_Slot], *, as_integers: bool = False) -> bool:
        """Whether the output is exactly what is written in these slots, and nothing else is."""
        array = self._numeric[name]
        if sum(slot.count for slot in slots) != array.size:
            return False
        for turn in range(2):
            values = _markers(array.size, array.dtype, turn)
            values = np.floor(values) if as_integers else values
            parts = np.split(values, np.cumsum([slot.count for slot in slots])[:-1])
            altered = self._altered(
                [s.holding(p, as_integers=as_integers) for s, p in zip(slots, parts, strict=True)]
            )
            wanted = self.prediction.outputs | {name: values.reshape(array.shape)}
            if altered is None or not _equal(altered.outputs, wanted):
                return False
        return True

    def _relabels(self, change: _Change) -> bool:
        altered, original = self._altered([change]), self.prediction
        return (
            altered is not None
            and _equal(altered.outputs, original.outputs)
            and altered.tags.keys() == original.tags.keys()
            and (altered.id, altered.tags) != (original.id, original.tags)
        )

    def _altered(self, changes: Sequence[_Change]) -> Prediction | None:
        """The reply with these changes, unless they break it or rename anything in it."""
        ends = [0, *(end for _, end, _ in changes)]
        pieces = [
            (self._body[at:start], text)
            for at, (start, _, text) in zip(ends, changes, strict=False)
        ]
        try:
            altered = self._decode(b"".join([*chain(*pieces), self._body[ends[-1] :]]))
        except (CallError, HarnessError):
            return None
        rest, original = (
            replace(each, outputs={}, tags={}, id=None) for each in (altered, self.prediction)
        )
        return altered if rest == original else None


def _with_pattern(slot: _Slot, number: bytes) -> _Slot:
    if slot.form != "spelled":
        return slot
    others = rb"(?:,[ \n]*+%b){%d}" % (number, slot.count - 1) if slot.count > 1 else b""
    return replace(slot, pattern=number + others)


def _markers(count: int, dtype: np.dtype[Any], turn: int) -> Array:
    """Numbers that every datatype holds exactly. Both turns together tell 9,999 places apart."""
    places = np.arange(count)
    whole = 2 + places % 101 if turn else 103 - places % 99
    return np.asarray(whole + 0.5 if dtype.kind == "f" else whole, dtype)


def _equal(ours: Answers, theirs: Answers) -> bool:
    return list(ours) == list(theirs) and all(
        a is b or (type(a) is type(b) and _contents(a) == _contents(b))
        for a, b in zip(ours.values(), theirs.values(), strict=True)
    )


def _contents(array: Array) -> tuple[object, ...]:
    is_plain = type(array) is np.ndarray and not array.dtype.hasobject
    return array.dtype, array.shape, array.tobytes() if is_plain else repr(array.tolist())
