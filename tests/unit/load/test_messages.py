"""What a worker is sent."""

import msgpack
import numpy as np
import pytest

from harness.load.messages import _pack, _unpack
from harness.results.load import CommandRun
from harness.rows import as_column, cells, from_values, is_ragged


@pytest.mark.parametrize(
    "column",
    [
        np.array([[0.1, np.nan]], "f4"),
        as_column([1, None]),
        as_column(["a", b"\xff", None]),
        from_values([np.ones((0, 4)), None, np.ones((1, 4))]),
    ],
)
def test_expected_answers_reach_a_worker_unchanged(column):
    sent = _unpack(msgpack.loads(msgpack.dumps(_pack(column))))
    assert (cells(sent), sent.dtype) == (cells(column), column.dtype)
    assert is_ragged(sent) == is_ragged(column)


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("kubectl rollout --token=SECRET", "kubectl"),
        ("./roll-out.sh;echo SECRET", "./roll-out.sh"),
        ("TOKEN=SECRET ./roll-out.sh", ""),
        ("$(echo SECRET)", ""),
    ],
)
def test_a_report_names_only_a_commands_program(command, named):
    """Reports of earlier releases hold the whole command and its output."""
    run = CommandRun.model_validate({"command": command, "at_s": 1, "output": "SECRET"})
    assert (run.command, "SECRET" in run.model_dump_json()) == (named, False)
