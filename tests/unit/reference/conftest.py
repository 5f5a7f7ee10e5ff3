import pytest


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, under a name with a space in it."""
    folder = tmp_path / "the cache"
    monkeypatch.setenv("HARNESS_CACHE", str(folder))
    return folder
