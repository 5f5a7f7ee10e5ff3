"""diff against real servers: the scikit-learn example, and the reference servers."""

import json
import runpy

import pytest

from tests.support import ROOT
from tests.support.command import harness_process

pytestmark = pytest.mark.reference

EXAMPLE = ROOT / "examples" / "sklearn_migration" / "serve.py"


def diff(folder, *sides):
    run = harness_process("diff", *sides, "--report", "report", cwd=folder)
    assert run.code in (0, 1), run.text
    return run, json.loads((folder / "report" / "report.json").read_text())


def test_the_example_fails_for_labels_and_passes_once_outputs_are_mapped(tmp_path):
    with runpy.run_path(str(EXAMPLE))["both_servers"](tmp_path):
        run, report = diff(tmp_path, "old.toml", "new.toml")
        assert (run.code, report["differing"]) == (1, 150)
        assert "OLD answers with probabilities and NEW with labels" in run.text
        assert "each label is the most probable class" in run.text
        fix = 'outputs = ["predict_proba"]'
        assert fix in run.text

        new = tmp_path / "new.toml"
        new.write_text(f"{fix}\n{new.read_text()}")
        run, report = diff(tmp_path, "old.toml", "new.toml")
        assert (run.code, report["rows"], report["differing"]) == (0, 150, 0)


def test_the_reference_seldon_and_mlserver_give_the_same_answers(tmp_path):
    run, report = diff(tmp_path, "seldon", "mlserver")
    assert (run.code, report["differing"]) == (0, 0)
    assert report["rows"] == report["total_rows"] > 1000
