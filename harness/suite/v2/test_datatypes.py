"""Every datatype at its extremes, in every encoding: exact, cleanly refused or corrupted."""

from typing import Any

import numpy as np

from harness.errors import MalformedReply
from harness.suite.check import Notes, Violation, check
from harness.suite.refusals import error_kind
from harness.suite.v2.caller import Observed
from harness.suite.v2.echo import ECHO, Echo, every_encoding, require_output, tensor
from harness.suite.v2.sources import BOTH, rest
from harness.target import Endpoint, Target
from harness.tensors import DATATYPES, Tensor

_SOURCE = rest("Tensor Data Types")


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


def _grid(target: Target, endpoint: Endpoint) -> list[str]:
    return [
        f"{datatype}-{encoding}"
        for encoding in every_encoding(target, endpoint)
        for datatype, info in DATATYPES.items()
        if info.contents_field or encoding != "typed"
    ]


def _round_trip(echo: Echo, sent: Tensor, encoding: str, notes: Notes) -> None:
    notes.measured |= {"datatype": sent.datatype, "encoding": encoding}
    response = echo.caller.send(echo.infer([sent], encoding))
    if not response.ok:
        notes.measured |= {"fidelity": "refused", "status": response.status}
        if error_kind(response) == "client error":
            raise Observed(f"refused with {response.status}")
        raise Violation(
            "refused, but not cleanly: the status blames the server",
            expected="the same values, or a status that blames the caller",
            received=response.status,
            level="recommended",
        )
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
    values = _extremes(datatype)
    _round_trip(echo, tensor(datatype, [values[:3], values[3:]]), encoding, harness_notes)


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
    sent = tensor("BYTES", [[b"\xff", b"\x00\xfe\x80\x00", bytes(range(256))]])
    _round_trip(echo, sent, harness_case, harness_notes)
