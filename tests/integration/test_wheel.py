"""The wheel, built from a copy of the checkout and used far from it."""

import json
import shutil
import subprocess
import sys
import zipfile

import pytest
from uv import find_uv_bin

from tests.support import ROOT

SHIPPED = ("harness", "servers", "locustfiles")
pytestmark = pytest.mark.reference


def uv(*arguments):
    command = [find_uv_bin(), "--quiet", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for name in SHIPPED:
        shutil.copytree(ROOT / name, source / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    (litter := source / "servers/seldon/__pycache__").mkdir(exist_ok=True)
    (litter / "launch.pyc").touch()
    uv("build", "--wheel", "--python", sys.executable, source)
    return next(source.glob("dist/*.whl"))


def test_it_holds_the_servers_and_locustfiles_under_one_import_name(wheel):
    files = [path for name in SHIPPED for path in (ROOT / name).rglob("*") if path.is_file()]
    expected = {
        "harness/" + str(path.relative_to(ROOT)).removeprefix("harness/")
        for path in files
        if "__pycache__" not in path.parts
    }
    assert {n for n in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in n} == expected


def test_installed_alone_it_brings_no_server_and_still_tests_one(wheel, tmp_path):
    uv("venv", "--python", sys.executable, tmp_path / "env")
    python = tmp_path / "env/bin/python"
    uv("pip", "install", "--python", python, "-c", ROOT / "requirements/dev.txt", wheel)
    installed = {p["name"] for p in json.loads(uv("pip", "list", "--format=json", "-p", python))}
    assert not {n for n in installed if n.startswith(("tensorflow", "ray", "seldon", "mlserver"))}
    checks = ["--check=accuracy.*", "--check=latency.*", "--endpoint=v2-grpc"]
    run = subprocess.run(
        [python.with_name("harness"), "conformance", "mlserver", *checks, "--report=out"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    results = json.loads((tmp_path / "out/report.json").read_text())["results"]
    passed = {result["check"] for result in results if result["outcome"] == "passed"}
    assert {"accuracy.rows", "latency.objectives"} <= passed
    assert (tmp_path / "out/report.html").exists()
