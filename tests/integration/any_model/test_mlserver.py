"""MLServer's stock runtimes, whose metadata names no tensors, from `init` to `load`."""

import json
import subprocess
from pathlib import Path

import pytest

from examples.local_mlserver import mlserver
from harness.reference import ensure_environment
from harness.reference.builds import clean_env
from tests.integration.any_model.journey import check_and_load, init
from tests.support import ROOT

pytestmark = pytest.mark.reference

PINS = ROOT / "examples" / "sklearn_migration" / "sklearn-mlserver.txt"
# The runtime asks for `xgboost`, which brings a large library for GPUs.
XGBOOST_PINS = "mlserver-xgboost==1.7.1\nxgboost-cpu==3.2.0\n"
# MLServer copies the id into a header, whatever the model. docs/explanation/findings.md lists this.
FAILING = [("v2.infer.id", "non_ascii")]
RUNTIMES = {"pipeline": "mlserver_sklearn.SKLearnModel", "trees": "mlserver_xgboost.XGBoostModel"}


@pytest.fixture(scope="module")
def words_for(tmp_path_factory):
    """The arguments of `init` for a model of one running MLServer."""
    folder = tmp_path_factory.mktemp("models")
    (pins := folder / "stock-runtimes.txt").write_text(PINS.read_text() + XGBOOST_PINS)
    python = ensure_environment(pins, precompile=False)
    for name, runtime in RUNTIMES.items():
        (folder / name).mkdir()
        settings = {"name": name, "implementation": runtime, "parameters": {"uri": "."}}
        (folder / name / "model-settings.json").write_text(json.dumps(settings))
    train = Path(__file__).with_name("train.py")
    subprocess.run([python, train, folder], env=clean_env(python), check=True)
    with mlserver(python, folder, folder / "mlserver.log") as (rest, grpc):
        yield lambda name: [rest, grpc, "--model", name, "--data", folder / f"{name}.csv"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_pipeline_with_text_columns_and_missing_values(words_for):
    assert init(*words_for("pipeline"))["parameters"] == {"content_type": "pd"}
    # gRPC has no form for missing text, which 16 of the rows have.
    assert check_and_load(FAILING) == {"v2-rest": 40, "v2-grpc": 24}


def test_the_probability_of_a_class_from_xgboost(words_for):
    assert init(*words_for("trees"))["outputs"] == ["predict_proba[1]"]
    assert check_and_load(FAILING) == {"v2-rest": 60, "v2-grpc": 60}
