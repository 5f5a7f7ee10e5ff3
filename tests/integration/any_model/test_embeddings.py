"""The example with a pretrained model, which it downloads from Hugging Face."""

import runpy

import pytest

from tests.integration.any_model.journey import passes
from tests.support import ROOT
from tests.support.command import harness

pytestmark = pytest.mark.reference

EXAMPLE = ROOT / "examples" / "quantized_embeddings"


def test_the_quantized_copy_passes_by_cosine_but_not_by_element(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with runpy.run_path(str(EXAMPLE / "serve.py"))["both_models"](tmp_path) as url:
        for name in ("full", "quantized"):
            passes("init", url, "--model", name, "--data", "sentences.txt", "--out", f"{name}.toml")
        diff = ["diff", "full.toml", "quantized.toml"]
        by_element = harness(*diff)
        assert by_element.code == 1
        assert "20 of 20 rows differ" in by_element.text
        assert "as after quantization" in by_element.text
        passes(*diff, "--min-cosine", "0.95")
        assert harness(*diff, "--min-cosine", "0.9999").code == 1
