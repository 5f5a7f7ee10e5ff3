"""Each target takes any bytes, and raises only if it finds a fault of ours."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from fuzz import replies, wire


class Target(NamedTuple):
    run: Callable[[bytes], None]
    seeds: Sequence[bytes]


TARGETS = {
    "json": Target(replies.json_text, replies.JSON_SEEDS),
    "json-replies": Target(replies.json_replies, replies.EDIT_SEEDS),
    "proto-replies": Target(replies.proto_replies, replies.PROTO_SEEDS),
    "raw-tensors": Target(replies.raw_tensors, replies.RAW_SEEDS),
    "http1": Target(wire.http1_replies, wire.HTTP1_SEEDS),
    "http2": Target(wire.http2_frames, wire.HTTP2_SEEDS),
    "hpack": Target(wire.header_blocks, wire.HEADER_SEEDS),
}
