import json
import random
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import tomli_w

from harness.clients import retries
from harness.explore import cases, findings, search, views
from harness.target import load_target
from tests.support.diff import Refusal
from tests.support.fakes.serving import Reply, http_server, json_reply


def loans(count=200):
    """No row lacks both its age and its city."""
    rng = random.Random(1)
    for n in range(count):
        yield {
            "amount": round(rng.uniform(1, 900), 2),
            "age": None if n % 20 == 3 else rng.randrange(18, 80),
            "city": None if n % 20 == 9 else rng.choice(["Oslo", "Lima", "Accra"]),
        }


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(retries, "sleep", lambda seconds: None)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Each request takes 10 ms, so a run tries the same rows however busy the machine is."""
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    for module in (cases, findings, search, views):
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
def serve(tmp_path, clock):
    """Makes a target of a function from a row, or from a whole `batch`, to its answers."""

    def serve(name, model=None, *, batch=None, rows=None, encodings=("records",), **keys):
        def answer(call):
            clock.now += 0.01
            records = json.loads(call.body)
            try:
                answers = batch(records) if batch else [model(row) for row in records]
            except Refusal as refusal:
                return Reply(refusal.args[0], b"will not")
            return json_reply({"predictions": answers})

        file = tmp_path / "rows.jsonl"
        file.write_text("".join(json.dumps(row) + "\n" for row in rows or loans()))
        url = stack.enter_context(http_server(answer))
        endpoints = [{"protocol": "dataframe", "url": url, "encodings": list(encodings)}]
        table = {"name": name, "endpoints": endpoints, "data": [{"file": file.name}]}
        (tmp_path / f"{name}.toml").write_text(tomli_w.dumps(table | keys))
        return load_target(tmp_path / f"{name}.toml")

    with ExitStack() as stack:
        yield serve
