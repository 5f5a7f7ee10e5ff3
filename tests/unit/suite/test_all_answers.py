"""Accuracy covers every row of a file that is too large to hold."""

import csv

import numpy as np
import pytest

from harness.answers.scores import score, score_parts
from harness.data import dataset
from harness.suite.check import Violation
from harness.suite.checks.model import test_accuracy as accuracy
from harness.suite.kit.context import Context
from harness.suite.kit.run import Run
from harness.target.model import Accuracy
from tests.support.fakes import fake_server


def test_a_wrong_row_outside_the_sample_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "_SAMPLE_BYTES", 1000)
    monkeypatch.setattr("harness.data.formats.base.CHUNK_BYTES", 2000)
    with fake_server(tmp_path, protocols=["v2-rest", "v2-grpc"], rows=60) as fake:
        target = fake.target
        with target.data[0].file.open(encoding="utf-8") as file:
            rows = list(csv.reader(file))
        rows[42][3] = str(float(rows[42][3]) + 0.001)
        target.data[0].file.write_text("\n".join(map(",".join, rows)), encoding="utf-8")
        run = Run([target], 0)
        ctx = Context(run, target, target.endpoints[0], "rows")
        try:
            assert len(ctx.data()) < 12
            assert 41 not in ctx.data().positions
            with pytest.raises(Violation, match="1 of 60 rows") as caught:
                accuracy.test_every_row_gets_its_answer(ctx)
            assert "for row 42 of" in caught.value.expected
            accuracy.test_scores_reach_their_floors(ctx)
            assert ctx.notes.measured["accuracy"] == 1
            (found,) = ctx.all_answers().at(np.array([59, 0, 30])).values()
            assert found.ravel() == pytest.approx([float(rows[n][3]) for n in (60, 1, 31)])
        finally:
            run.close()


@pytest.mark.parametrize("classes", [2, 5])
def test_scores_are_the_same_in_parts(classes):
    rng = np.random.default_rng(0)
    scores, labels = rng.random((50, classes)), rng.integers(classes, size=50)
    parts = [({"y": scores[n : n + 7]}, labels[n : n + 7]) for n in range(0, 50, 7)]
    assert score_parts(parts, Accuracy()) == score({"y": scores}, labels, Accuracy())
