"""Every datatype at its extremes, in every encoding: exact, cleanly refused or corrupted."""

from typing import Any

import numpy as np

from harness.codecs.tensors import DATATYPES, Tensor
from harness.errors import MalformedReply
from harness.suite.check import Notes, Violation, check
from harness.suite.kit.bad_requests import require_blames_client
from harness.suite.v2.caller import Observed
from harness.suite.v2.echo import ECHO, Echo, every_encoding, require_output, tensor
from harness.suite.v2.sources import BOTH, rest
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


def _round_trip(echo: Echo, sent: Tensor, encoding: str, notes: Notes) -> None:
    notes.measured |= {"datatype": sent.datatype, "encoding": encoding}
    response = echo.caller.send(echo.infer([sent], encoding))
    if not response.ok:
        notes.measured |= {"fidelity": "refused", "status": response.status}
        raise Observed(f"refused with {response.status}")
    try:
        require_output(echo.caller.read(response), sent)
    except (Violation, MalformedReply):
        notes.measured["fidelity"] = "corrupted"
        raise
    notes.measured["fidelity"] = "exact"


@check(
    "v2.datatypes.extremes",
    "required",
    "Each of the 13 datatypes carries its extreme values exactly, or is refused.",
    _SOURCE,
    on=BOTH,
    cases=_grid,
    probe=ECHO,
)
def test_extremes(echo: Echo, harness_case: str, harness_notes: Notes) -> None:
    datatype, encoding = harness_case.split("-")
    _round_trip(echo, _extreme_tensor(datatype), encoding, harness_notes)


@check(
    "v2.datatypes.non_text",
    "required",
    "BYTES that are not UTF-8 arrive exactly, or are refused.",
    _SOURCE,
    on=BOTH,
    cases=lambda target, endpoint: [e for e in every_encoding(target, endpoint) if e != "json"],
    probe=ECHO,
)
def test_non_text(echo: Echo, harness_case: str, harness_notes: Notes) -> None:
    _round_trip(echo, _NON_TEXT, harness_case, harness_notes)


@check(
    "v2.datatypes.clean_refusal",
    "recommended",
    "Data that the server cannot carry is refused as the caller's error, not with a crash.",
    on=BOTH,
    cases=every_encoding,
    probe=ECHO,
)
def test_clean_refusal(echo: Echo, harness_case: str) -> None:
    tensors = {datatype: _extreme_tensor(datatype) for datatype in _datatypes(harness_case)}
    if harness_case != "json":
        tensors["BYTES that are not UTF-8"] = _NON_TEXT
    for what, sent in tensors.items():
        response = echo.caller.send(echo.infer([sent], harness_case))
        if not response.ok:
            require_blames_client(response, f"a tensor of {what}")
