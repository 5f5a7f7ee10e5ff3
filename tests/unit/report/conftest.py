import pytest

from harness._util import text
from tests.support.command import invoke


@pytest.fixture(autouse=True)
def own_folder_and_secrets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(text, "_secrets", set())


@pytest.fixture(scope="session")
def harness():
    """Runs the command in this process. An error that `main` would print is raised."""
    return lambda line: invoke(*line.split())
