import pytest
from typer.testing import CliRunner

from harness._util import text
from harness.cli import build_app


@pytest.fixture(autouse=True)
def own_folder_and_secrets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(text, "_secrets", set())


@pytest.fixture(scope="session")
def harness():
    """Runs the command in this process. An error that `main` would print is raised."""
    app = build_app()
    return lambda line: CliRunner().invoke(app, line.split(), catch_exceptions=False)
