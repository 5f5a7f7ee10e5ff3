"""SERVER@FOLDER, without starting a server."""

import sys
from pathlib import Path

import pytest

from harness.cli.conformance import split_arguments
from harness.reference import Server, artifact, expand_folders, is_server, server_names
from tests.support.command import harness


@pytest.fixture
def model(cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "harness.reference.server.ensure_environment", lambda _: Path(sys.executable)
    )
    (folder := tmp_path / "a model@12:30").mkdir()
    for name, (offset, mark) in artifact.FILES.items():
        (folder / name).write_bytes(bytes(offset) + mark)
    return folder


@pytest.mark.parametrize("name", ["seldon", "mlserver:batching"])
def test_a_server_is_built_with_the_folder_after_its_name(model, name):
    word = f"{name}@{model.name}"
    assert expand_folders([word]) == [word]
    assert split_arguments(["-x", word], server_names()) == ([word], ["-x"])
    assert Server(word).build()[1] == model


def test_a_tilde_is_the_home_folder(model, monkeypatch):
    monkeypatch.setenv("HOME", str(model))
    assert Server("seldon@~").build()[1] == model


def test_a_file_with_such_a_name_is_still_a_target_file(model):
    Path("mlserver@staging.toml").touch()
    assert not is_server("mlserver@staging.toml")


@pytest.mark.parametrize("command", ["serve", "conformance", "load --rate 1", "diff seldon"])
def test_every_command_refuses_a_folder_that_lacks_a_file(model, command):
    (model / "raw.parquet").unlink()
    run = harness(*command.split(), f"mlserver@{model.name}")
    assert run.code == 2
    assert "is not a taxi model: it lacks raw.parquet" in run.text


@pytest.mark.parametrize(
    ("folder", "fault"),
    [
        ("", "no folder is named"),
        ("absent", "there is no such folder"),
        ("a model@12:30", "model.tflite is not in the format"),
    ],
)
def test_the_refusal_names_the_fault(model, folder, fault):
    (model / "model.tflite").write_text("version https://git-lfs.github.com/spec/v1")
    run = harness("serve", f"mlserver@{folder}")
    assert run.code == 2
    assert fault in run.text
