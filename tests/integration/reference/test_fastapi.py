"""A real FastAPI app, from `init` to `load` with no edit by hand."""

import csv
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
import requests

from harness import load_target
from harness.reference import ensure_environment, shipped
from harness.reference.builds import clean_env
from tests.support.command import harness_process
from tests.support.fakes.model import sample_rows

pytestmark = pytest.mark.reference


@contextmanager
def fastapi_app(page):
    python = ensure_environment(shipped("servers") / "mlserver" / "requirements.txt")
    script = Path(__file__).with_name("fastapi_app.py")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        words = [python, "-B", script, str(listener.fileno()), page]
        with subprocess.Popen(words, env=clean_env(python), pass_fds=[listener.fileno()]) as app:
            try:
                url = f"http://127.0.0.1:{listener.getsockname()[1]}"
                requests.get(f"{url}/healthz", timeout=60).raise_for_status()
                yield url
            finally:
                app.terminate()


@pytest.mark.parametrize(("page", "ready_path"), [("/openapi.json", "/healthz"), ("", None)])
def test_from_init_to_load(tmp_path, page, ready_path):
    rows = sample_rows()
    with (tmp_path / "rows.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    with fastapi_app(page) as url:
        for words in (
            ("init", f"{url}/score", "--data", "rows.csv"),
            ("conformance", "target.toml", "--disruptive"),
            ("record", "target.toml", "--out", "old.jsonl"),
            ("diff", "old.jsonl", "target.toml"),
            ("load", "target.toml", "--rate", "20", "--duration", "2s"),
        ):
            ended = harness_process(*words, cwd=tmp_path, timeout=120)
            print(ended.text)
            assert ended.code == 0
    target = load_target(tmp_path / "target.toml")
    endpoint = target.endpoint()
    assert (endpoint.protocol, endpoint.encodings) == ("json", ("record",))
    assert (endpoint.request_path, endpoint.ready_path) == ("customer", ready_path)
    assert list(target.outputs) == ["risk", "high"]
