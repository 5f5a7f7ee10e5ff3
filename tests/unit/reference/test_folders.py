"""Which servers there are, and which of them run without being named."""

from harness.reference import default_server_names, folders, server_names


def test_three_servers_run_by_default():
    assert default_server_names() == ["mlserver", "ray_serve", "seldon"]


def test_a_server_runs_only_when_named_unless_its_folder_says_otherwise(tmp_path, monkeypatch):
    for name, text in {"plain": "", "chosen": "default = true"}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "server.toml").write_text(text)
    monkeypatch.setattr(folders, "shipped", lambda folder: tmp_path)
    assert server_names() == ["chosen", "plain"]
    assert default_server_names() == ["chosen"]
