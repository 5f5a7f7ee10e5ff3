"""Real MLflow and KServe under `harness serve`. Conformance runs judge their answers."""

import json
import runpy

import pytest
import tomlkit

from harness.reference.process import is_loopback
from tests.support import ROOT
from tests.support.command import harness_process
from tests.support.serving import serving, survivors

pytestmark = pytest.mark.reference

EXAMPLE = ROOT / "examples" / "mlflow_migration" / "serve.py"


@pytest.fixture(scope="module")
def served():
    with serving("mlflow", "kserve", "--probes") as served:
        yield served


def report_of(folder, *arguments):
    run = harness_process(*arguments, "--report", "report", cwd=folder)
    assert run.code == 0, run.text
    return json.loads((folder / "report" / "report.json").read_text(encoding="utf-8"))


def test_the_example_gets_mlflows_answers_from_mlserver(served, tmp_path):
    with runpy.run_path(str(EXAMPLE))["mlserver"](tmp_path):
        report = report_of(tmp_path, "diff", served.targets["mlflow"].file, "new.toml")
    assert report["differing"] == 0
    assert report["rows"] == report["total_rows"] > 1000


def test_a_users_own_kserve_passes_in_part_without_probes_or_known_deviations(served, tmp_path):
    table = tomlkit.loads(served.targets["kserve"].file.read_text(encoding="utf-8")).unwrap()
    minimal = {key: table[key] for key in ("name", "model", "outputs", "endpoints", "data")}
    (tmp_path / "minimal.toml").write_text(tomlkit.dumps(minimal), encoding="utf-8")
    report = report_of(tmp_path, "conformance", "minimal.toml", "--check", "v[12].*")
    assert report["partial"]
    warned = {result["check"] for result in report["results"] if result["outcome"] == "warned"}
    assert warned == {"v2.metadata.nulls", "v2.infer.nulls", "v2.outputs.only"}


def test_only_fp16_in_json_is_refused_by_kserve(served, tmp_path):
    target = served.targets["kserve"].file
    grid = report_of(tmp_path, "conformance", target, "--check", "v2.datatypes.extremes")["results"]
    inexact = [result["case"] for result in grid if result["measured"]["fidelity"] != "exact"]
    assert (len(grid), inexact) == (51, ["FP16-json"])


def test_mlflows_telemetry_is_off_in_its_worker(served):
    [worker] = [p for p in served.started() if "uvicorn" in " ".join(p.cmdline()[:2])]
    assert worker.environ()["MLFLOW_DISABLE_TELEMETRY"] == "true"


def test_they_stay_on_loopback_and_end_with_the_harness(served):
    """Last in its file, since it ends the servers."""
    started = served.started()
    links = [link for process in started for link in process.net_connections()]
    # MLflow has one port. KServe and its server of probes each have one for REST and one for gRPC.
    assert len({link.laddr.port for link in links if link.status == "LISTEN"}) == 5
    ends = {end for link in links for end in (link.laddr, link.raddr) if end}
    assert [end for end in ends if not is_loopback(end.ip)] == []
    served.process.kill()
    assert survivors(started) == []
