"""The Python API and the plugin, as the manual shows them."""

import subprocess
import sys
from pathlib import Path

import pytest

import harness
from harness.reference import ensure_environment
from harness.reference.builds import clean_env
from tests.integration.docs.pages import ROOT, blocks
from tests.support.fakes import fake_server

PAGE = "docs/reference/python-api.md"
*EXAMPLES, OWN_TESTS = blocks(PAGE, "python")
UNTOUCHED = """
import os, signal, socket, ssl, sys, threading, time

def state():
    patchable = [socket.socket, socket.getaddrinfo, ssl.SSLContext, threading.Thread, time.sleep]
    return patchable, signal.getsignal(signal.SIGTERM), dict(os.environ), threading.active_count()

before = state()
import harness
assert not {"numpy", "pydantic", "grpc"} & set(sys.modules)
from harness import *
assert state() == before
assert not {"gevent", "locust", "mlserver", "pytest"} & set(sys.modules)
"""
BESIDE = """
import importlib, sys

for name in sys.argv[1:]:
    module = importlib.import_module(name)
    if name.startswith("harness"):
        from harness import *
    else:
        theirs = module
"""
THEIRS_READ_OURS = """
with harness.connect(target, "v2-grpc") as client:
    assert theirs.ModelInferRequest.FromString(client.prepare(data).body).model_name == "risk"
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    with (
        fake_server(folder, name="target"),
        fake_server(folder, name="old", protocols=["seldon-rest"]),
        fake_server(folder, name="new", protocols=["v2-grpc"]),
    ):
        yield folder


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_examples_run(folder, monkeypatch, example):
    monkeypatch.chdir(folder)
    exec(example, {})


def test_own_tests_run_on_every_endpoint(folder):
    (folder / "test_mine.py").write_text(OWN_TESTS)
    (command,) = blocks(PAGE, "sh")
    assert "10 passed" in run(sys.executable, "-m", *command.split(), cwd=folder)


def test_every_public_name_exists_and_is_documented():
    text = (ROOT / PAGE).read_text()
    assert [name for name in harness.__all__ if name not in text] == []
    assert all(getattr(harness, name) for name in harness.__all__)
    assert not hasattr(harness, "absent")


def test_importing_patches_nothing():
    run(sys.executable, "-c", UNTOUCHED)


@pytest.mark.reference
@pytest.mark.parametrize(
    "modules",
    [("mlserver.grpc.dataplane_pb2", "harness"), ("harness", "tritonclient.grpc.service_pb2")],
    ids=" then ".join,
)
def test_works_beside_other_v2_stubs(folder, modules):
    requirements = Path(__file__).with_name("beside") / "requirements.txt"
    python = ensure_environment(requirements, precompile=False)
    script = BESIDE + EXAMPLES[0] + THEIRS_READ_OURS
    env = clean_env(python) | {"PYTHONPATH": str(Path(harness.__file__).parents[1])}
    run(python, "-c", script, *modules, cwd=folder, env=env)
