"""Every datatype at its extremes, in every encoding: exact, cleanly refused or corrupted."""

from typing import Any

import numpy as np

from harness.clients.v2 import V2Client
from harness.codecs.tensors import DATATYPES, Tensor
from harness.errors import MalformedReply
from harness.suite.check import Context, NothingToJudge, Violation, check
from harness.suite.checks.v2.echo import ECHO, echo_request, every_encoding, require_output, tensor
from harness.suite.checks.v2.inference import read_reply
from harness.suite.checks.v2.sources import rest
from harness.suite.kit.bad_requests import require_client_error
from harness.target import Endpoint, Target

_SOURCE = rest("Tensor Data Types")
_NON_TEXT = tensor("BYTES", [[b"\xff", b"\x00\xfe\x80\x00", bytes(range(256))]])


def _extremes(datatype: str) -> list[Any]:
    dtype = DATATYPES[datatype].dtype
    if dtype.kind in "iu":
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        return [least, most, least + 1, most - 1, 9, min(most, 2**53 + 1)]
    if dtype.kind == "f":
        info = np.finfo(dtype)
        return [info.min, info.max, info.smallest_normal, info.smallest_subnormal, 1 + info.eps, 9]
    if dtype.kind == "b":
        return [True, False, False, True, True, False]
    return ["", "é漢字🚕", "a\0b\0", ' "\\\n', "9", "x" * 70_000]


def _extreme_tensor(datatype: str) -> Tensor:
    values = _extremes(datatype)
    return tensor(datatype, [values[:3], values[3:]])


def _datatypes(encoding: str) -> list[str]:
    return [name for name, info in DATATYPES.items() if info.contents_field or encoding != "typed"]


def _grid(target: Target, endpoint: Endpoint) -> list[str]:
    return [
        f"{datatype}-{encoding}"
        for encoding in every_encoding(target, endpoint)
        for datatype in _datatypes(encoding)
    ]


def _round_trip(ctx: Context[V2Client], sent: Tensor, encoding: str) -> None:
    ctx.note(datatype=sent.datatype, encoding=encoding)
    response = echo_request(ctx, [sent], encoding).send()
    if not response.ok:
        ctx.note(fidelity="refused", status=response.status)
        raise NothingToJudge(f"refused with {response.status}")
    try:
        require_output(read_reply(ctx.client, response), sent)
    except (Violation, MalformedReply):
        ctx.note(fidelity="corrupted")
        raise
    ctx.note(fidelity="exact")


@check("v2.datatypes.extremes", "required", source=_SOURCE, cases=_grid, probe=ECHO)
def test_extremes(ctx: Context[V2Client]) -> None:
    """Each of the 13 datatypes carries its extreme values exactly, or is refused."""
    datatype, encoding = ctx.case.split("-")
    _round_trip(ctx, _extreme_tensor(datatype), encoding)


@check("v2.datatypes.any", "recommended", cases=every_encoding, probe=ECHO)
def test_any(ctx: Context[V2Client]) -> None:
    """The echo probe takes at least one datatype in each encoding, so that some are tested."""
    for datatype in _datatypes(ctx.case):
        response = echo_request(ctx, [_extreme_tensor(datatype)], ctx.case).send()
        if response.ok:
            return
    raise Violation(
        "every datatype was refused, so none could be tested; the probe must take inputs that "
        "are named after their datatype and have two axes",
        received=response.status,
    )


@check(
    "v2.datatypes.non_text",
    "required",
    source=_SOURCE,
    cases=lambda target, endpoint: [e for e in every_encoding(target, endpoint) if e != "json"],
    probe=ECHO,
)
def test_non_text(ctx: Context[V2Client]) -> None:
    """BYTES that are not UTF-8 arrive exactly, or are refused."""
    _round_trip(ctx, _NON_TEXT, ctx.case)


@check("v2.datatypes.clean_refusal", "recommended", cases=every_encoding, probe=ECHO)
def test_clean_refusal(ctx: Context[V2Client]) -> None:
    """Data that the server cannot carry is refused as the caller's error, not with a crash."""
    tensors = {datatype: _extreme_tensor(datatype) for datatype in _datatypes(ctx.case)}
    if ctx.case != "json":
        tensors["BYTES that are not UTF-8"] = _NON_TEXT
    for what, sent in tensors.items():
        response = echo_request(ctx, [sent], ctx.case).send()
        if not response.ok:
            require_client_error(response, f"a tensor of {what}")
