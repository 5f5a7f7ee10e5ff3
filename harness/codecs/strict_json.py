"""JSON from a server: parsed strictly, within limits, and checked for shape."""

import json
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
import orjson

from harness._util.text import glimpse, sanitize
from harness.errors import MalformedReply, past_limit
from harness.target.model import Limits

T = TypeVar("T")

_STEPS = bytes.maketrans(b'[{]}"', b"\x01\x01\xff\xff\x00")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[{]}"'))
_KINDS = {dict: "an object", list: "a list", str: "a string", bool: "a boolean", int: "an integer"}
_GZIP = b"\x1f\x8b\x08"
_VALUE_BYTES, _CONTAINER_BYTES = 8, 32
DEFAULT_LIMITS = Limits()


def parse(body: bytes, limits: Limits = DEFAULT_LIMITS, *, allow_nan: bool = False) -> Any:
    containers = body.count(b"[") + body.count(b"{")
    if containers > limits.nesting and _depth(body) > limits.nesting:
        raise past_limit(f"the reply nests deeper than {limits.nesting} levels", "nesting")
    # Three bytes of `[],` become a hundred in memory, so the length alone bounds too little.
    if containers * _CONTAINER_BYTES + body.count(b",") * _VALUE_BYTES > limits.reply_bytes:
        raise past_limit(f"the reply holds more values than fit in {limits.reply_mb:g} MB")
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        if allow_nan and (b"NaN" in body or b"Infinity" in body):
            with suppress(ValueError):
                return json.loads(body.decode())
        if body.startswith(_GZIP):
            why = "the reply is compressed with gzip, and no Content-Encoding header says so"
            raise MalformedReply.because(why, code="gzip-unmarked") from None
        raise MalformedReply.because(
            f"the reply is not JSON ({error.msg})", sanitize(body, 120), code="not-json"
        ) from None


def _depth(body: bytes) -> int:
    """How deep the brackets outside strings go. Past 32,767 the count stops being exact."""
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    steps = np.frombuffer(unescaped.translate(_STEPS, _NOT_STRUCTURE), np.int8)
    in_string = np.logical_xor.accumulate(steps == 0)
    return int(steps[~in_string].cumsum(dtype=np.int16).max(initial=0))


def expect(value: Any, kind: type[T], what: str) -> T:
    if type(value) is not kind:
        state, found = ("is missing", "") if value is None else ("has another type", glimpse(value))
        raise MalformedReply.because(f"{what} should be {_KINDS[kind]}, but {state}", found)
    return value


def optional(value: Any, kind: type[T], what: str) -> T:
    """As `expect`, but absent or null reads as empty."""
    return kind() if value is None else expect(value, kind, what)


def flatten(nested: list[Any], what: str) -> tuple[list[Any], list[int]]:
    """The elements and shape of evenly nested lists."""
    shape = [len(nested)]
    while list in (kinds := set(map(type, nested))):
        if len(kinds) > 1 or len(set(map(len, nested))) > 1:
            raise MalformedReply.because(f"{what} is nested unevenly")
        shape.append(len(nested[0]))
        nested = [element for inner in nested for element in inner]
    return nested, shape
