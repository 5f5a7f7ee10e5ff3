"""The suite against a V2 server that is not one of ours, through a plain target file."""

import json

import pytest

from harness.target import load_target
from tests.integration.kserve.serving import HERE, TARGET, kserve_on_free_ports
from tests.support.command import harness_process

pytestmark = pytest.mark.kserve


@pytest.fixture(scope="module")
def target_file(tmp_path_factory):
    with kserve_on_free_ports(tmp_path_factory.mktemp("kserve")) as file:
        yield file


def conformance(file, folder, *options):
    run = harness_process("conformance", file, "--report", folder, *options)
    return run, json.loads((folder / "report.json").read_text(encoding="utf-8"))["results"]


@pytest.fixture(scope="module")
def strict_run(target_file, tmp_path_factory):
    return conformance(target_file, tmp_path_factory.mktemp("report"), "--strict", "--disruptive")


def test_it_conforms_but_for_its_known_deviations(strict_run):
    run, results = strict_run
    assert run.code == 0, run.text
    found = {result["check"] for result in results if result["outcome"] == "known"}
    assert found == {known.check for known in load_target(TARGET).known}


def test_no_v2_check_is_left_out(strict_run):
    v2 = [result for result in strict_run[1] if result["check"].startswith("v2.")]
    assert {result["outcome"] for result in v2} == {"passed", "known"}


def test_only_fp16_in_json_is_refused(strict_run):
    grid = [result for result in strict_run[1] if result["check"] == "v2.datatypes.extremes"]
    inexact = [result["case"] for result in grid if result["measured"]["fidelity"] != "exact"]
    assert (len(grid), inexact) == (51, ["FP16-json"])


def test_a_minimal_target_gets_a_partial_result(target_file, tmp_path):
    minimal = target_file.with_name("minimal.toml")
    minimal.write_text(target_file.read_text(encoding="utf-8").partition("[[probes]]")[0])
    run, results = conformance(minimal, tmp_path)
    assert run.code == 0, run.text
    assert "partial" in run.text
    warned = {result["check"] for result in results if result["outcome"] == "warned"}
    assert warned == {"v2.metadata.nulls", "v2.infer.nulls", "v2.outputs.only"}


def test_the_target_file_names_the_pinned_version():
    version = load_target(TARGET).server.removeprefix("KServe ")
    assert f"kserve=={version}\n" in (HERE / "requirements.txt").read_text(encoding="utf-8")
