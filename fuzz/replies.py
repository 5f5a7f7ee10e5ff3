"""Replies, raw tensors and strict JSON. Each may refuse its input, but must not crash on it."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import orjson
from google.protobuf import json_format

from fuzz import documents
from harness import replies
from harness.codecs import outputs, strict_json, tensors
from harness.errors import LimitExceeded, MalformedReply, Refused, TargetError
from harness.protos import inference, seldon
from harness.target.model import Limits

_SHALLOW = Limits(nesting=8)
_JSON_READERS: list[tuple[list[Any], Callable[[Any], outputs.Prediction]]] = [
    (documents.V2, replies.v2_json),
    (documents.SELDON, replies.seldon_json),
    (documents.FRAMES, lambda reply: replies.dataframe_json(reply, ["0", "1"])),
]

JSON_SEEDS = [orjson.dumps(documents.SELDON), b'[[[[[[[["\\\\","\\"[",{"]":1}]]]]]]]]']
EDIT_SEEDS = [bytes([reader, document]) for reader in range(3) for document in range(9)]
RAW_SEEDS = [b"\x0c\x02\x01\x01\0\0\0a\0\0\0\0", b"\x0a\x01\x01\0\0\0\0"]
PROTO_SEEDS = [
    *(
        json_format.ParseDict(document, seldon.SeldonMessage()).SerializeToString()
        for document in documents.SELDON
    ),
    *(
        inference.ModelInferResponse(
            outputs=[{"name": "p", "datatype": datatype, "shape": [2], "contents": contents}],
            raw_output_contents=raw,
            parameters={"t": inference.InferParameter(int64_param=1)},
        ).SerializeToString()
        for datatype, contents, raw in [
            ("INT8", {"int_contents": [1, 2]}, []),
            ("FP32", {"fp32_contents": [1, 2]}, []),
            ("BYTES", {"bytes_contents": [b"a", b"\xff"]}, []),
            ("BYTES", {}, [b"\x01\0\0\0a\0\0\0\0"]),
            ("FP16", {}, [b"\0\0\0\0"]),
        ]
    ),
]


def _depth(value: Any) -> int:
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0


def json_text(data: bytes) -> None:
    """Agrees with the standard library on how deep valid JSON nests."""
    try:
        strict_json.parse(data, _SHALLOW)
        too_deep = False
    except LimitExceeded:
        too_deep = True
    except MalformedReply:
        return
    with suppress(ValueError, RecursionError):
        as_lists = json.loads(data.decode(), object_pairs_hook=lambda pairs: [v for _, v in pairs])
        assert too_deep == (_depth(as_lists) > _SHALLOW.nesting)


def _use(read: Callable[[Any], outputs.Prediction], reply: Any) -> None:
    with suppress(MalformedReply, Refused, TargetError):
        prediction = read(reply)
        for wanted in ({}, {"ours": "p"}, {"ours": "p[0]"}):
            assert all(len(a) == 2 for a in outputs.select(prediction, wanted, 2).values())


def json_replies(data: bytes) -> None:
    valid, read = _JSON_READERS[sum(data[:1]) % len(_JSON_READERS)]
    _use(read, documents.edited(valid, data[1:]))


def proto_replies(data: bytes) -> None:
    with suppress(MalformedReply):
        _use(replies.v2_proto, replies.parse_proto(inference.ModelInferResponse, data))
    with suppress(MalformedReply):
        _use(replies.seldon_proto, replies.parse_proto(seldon.SeldonMessage, data))


def raw_tensors(data: bytes) -> None:
    """What is read has the shape claimed, and is written back as the same bytes."""
    datatype = list(tensors.DATATYPES)[sum(data[:1]) % len(tensors.DATATYPES)]
    shape, raw = [size if size < 200 else 2 ** (size - 192) for size in data[1:3]], data[3:]
    with suppress(MalformedReply):
        values = tensors.from_raw("x", datatype, shape, raw)
        assert (list(values.shape), values.size) == (shape, math.prod(shape))
        assert datatype == "BOOL" or tensors.to_raw(tensors.Tensor("x", datatype, values)) == raw
