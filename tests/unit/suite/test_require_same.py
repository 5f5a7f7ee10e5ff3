"""How a check applies `max_differing`."""

from types import SimpleNamespace

import numpy as np
import pytest

from harness.data import Dataset
from harness.rows import Rows
from harness.suite.kit.context import Context
from harness.suite.kit.endings import Inconclusive, Violation
from harness.target.model import Tolerance

VARIED = np.arange(24)


def require(expected, wrong, **how):
    target = SimpleNamespace(tolerance=Tolerance(max_differing="0.5%"), accuracy=None)
    ctx = Context(None, target, None)
    data = Dataset("rows", Rows({"x": VARIED}), {"y": expected})
    ctx.require_same(data, {"y": np.where(np.arange(24) < wrong, -1, expected)}, "differ", **how)
    return ctx.notes.message


def test_one_row_of_a_sample_is_excused_but_not_one_of_a_whole_file():
    assert require(VARIED, 1) == "1 of 24 rows differ, which `max_differing` allows"
    with pytest.raises(Violation, match=r"more than max_differing = 0\.5%"):
        require(VARIED, 1, is_sample=False)
    with pytest.raises(Violation, match="3 of 24"):
        require(VARIED, 3)


def test_excusing_the_only_row_that_could_tell_is_no_pass():
    with pytest.raises(Inconclusive):
        require((VARIED == 0).astype(int), 1)
