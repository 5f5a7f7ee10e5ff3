import json
from contextlib import ExitStack

import pytest
import tomli_w

from harness.clients import retries
from harness.target import load_target
from tests.support.diff import Refusal, seeded_rows
from tests.support.fakes.serving import Reply, http_server, json_reply


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(retries, "sleep", lambda seconds: None)


@pytest.fixture
def serve(tmp_path):
    """Makes a target of a function from a row to its answer, behind a DataFrame endpoint."""

    def serve(name, model, rows=200, data=None, **keys):
        def answer(call):
            try:
                return json_reply({"predictions": [model(row) for row in json.loads(call.body)]})
            except Refusal as refusal:
                return Reply(refusal.args[0], b"will not")

        file = tmp_path / "rows.jsonl"
        if not file.exists():
            records = seeded_rows(rows) if isinstance(rows, int) else rows
            file.write_text("".join(json.dumps(row) + "\n" for row in records))
        url = stack.enter_context(http_server(answer))
        table = {
            "name": name,
            "endpoints": [{"protocol": "dataframe", "url": url, "encodings": ["records"]}],
            "data": [{"file": file.name} | (data or {})],
        }
        (tmp_path / f"{name}.toml").write_text(tomli_w.dumps(table | keys))
        return load_target(tmp_path / f"{name}.toml")

    with ExitStack() as stack:
        yield serve
