"""JSON from a server: parsed strictly, within limits, and checked for shape."""

import re
from typing import Any, TypeVar

import numpy as np
import orjson

from harness.errors import LimitExceeded, MalformedReply
from harness.sections.model import Limits
from harness.text import shown

T = TypeVar("T")

_STRING = re.compile(rb'"(?:[^"\\]++|\\.?)*+"?', re.DOTALL)
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))
_KINDS = {dict: "an object", list: "a list", str: "a string", bool: "a boolean", int: "an integer"}
DEFAULT_LIMITS = Limits()


def parse(body: bytes, limits: Limits = DEFAULT_LIMITS) -> Any:
    if body.count(b"[") + body.count(b"{") > limits.nesting:
        steps = np.frombuffer(_STRING.sub(b"", body).translate(_STEPS, _NOT_BRACKETS), np.int8)
        if steps.cumsum(dtype=np.int16).max(initial=0) > limits.nesting:
            raise LimitExceeded(
                f"the reply nests deeper than {limits.nesting} levels; "
                "if that is intended, raise `nesting` in [limits]"
            )
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise MalformedReply(f"the reply is not JSON ({error.msg}): {shown(body, 120)}") from None


def expect(value: Any, kind: type[T], what: str) -> T:
    if type(value) is not kind:
        found = "missing" if value is None else shown(repr(value), 80)
        raise MalformedReply(f"{what} should be {_KINDS[kind]}, but is {found}")
    return value


def optional(value: Any, kind: type[T], what: str) -> T:
    """As `expect`, but absent or null reads as empty."""
    return kind() if value is None else expect(value, kind, what)


def flatten(nested: list[Any], what: str) -> tuple[list[Any], list[int]]:
    """The elements and shape of evenly nested lists."""
    shape = [len(nested)]
    while list in (kinds := set(map(type, nested))):
        if len(kinds) > 1 or len(set(map(len, nested))) > 1:
            raise MalformedReply(f"{what} is nested unevenly")
        shape.append(len(nested[0]))
        nested = [element for inner in nested for element in inner]
    return nested, shape
