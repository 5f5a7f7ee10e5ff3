"""A newcomer's first minutes: from `init` on, each command is the one that the last suggested."""

import csv
import json
import shlex

import pytest

from tests.support.command import harness
from tests.support.fakes.model import sample_rows, score
from tests.support.fakes.serving import Reply, http_server

ROWS = [{name: row[name] for name in ("size", "age", "city")} for row in sample_rows(60)]
SHORT = {
    "load": ("--duration", 1),
    "capacity": ("--max-rate", 50, "--step", 2, "--max-time", 8),
    "explore": ("--max-time", 3),
}


def answer(row):
    risk = score(row["size"], row["age"], row["city"])
    return {"risk": risk, "band": "high" if risk > 0.5 else "low"}


def serve(call):
    if call.path != "/predict":
        return Reply(404, b"{}")
    try:
        return Reply(200, json.dumps(answer(json.loads(call.body))).encode())
    except (KeyError, TypeError, ValueError):
        return Reply(422, b"{}")


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with http_server(serve) as address:
        yield address


def follow(*words, steps):
    """Runs a command and those that it leads to, and returns their names."""
    names = []
    for _ in range(steps):
        ended = harness(*words, *SHORT.get(words[0], ()))
        last = ended.text.splitlines()[-1]
        # A search this short may be undecided, or fail on a busy machine. It must still run.
        allowed = {"capacity": (0, 1, 3), "explore": (0, 3)}.get(words[0], (0,))
        assert ended.code in allowed and last.startswith("Next: "), ended.text
        names.append(words[0])
        words = shlex.split(last.partition(": harness ")[2])
    return names


def test_from_a_curl_command_and_a_log(url, tmp_path):
    calls = [{"ts": 1.7e9 + n, "request": r, "response": answer(r)} for n, r in enumerate(ROWS)]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, calls)))
    (tmp_path / "call").write_text(f"curl {url}/predict --json '{json.dumps(ROWS[0])}'")
    assert follow("init", "--curl", "call", "--data", "log.jsonl", steps=2)[1] == "conformance"
    assert follow("diff", "log.jsonl", "target.toml", steps=3) == ["diff", "load", "capacity"]


def test_from_an_address_and_a_labelled_table(url, tmp_path):
    with (tmp_path / "rows.csv").open("w") as file:
        lines = ([*row.values(), answer(row)["band"]] for row in ROWS)
        csv.writer(file).writerows([[*ROWS[0], "truth"], *lines])
    rows = ("--data", "rows.csv", "--label", "truth")
    assert "such as /predict, add that to the address" in harness("init", url, *rows).text
    assert follow("init", f"{url}/predict", *rows, steps=2) == ["init", "conformance"]
    assert follow("record", "target.toml", "--out", "old.parquet", steps=2) == ["record", "diff"]
    with http_server(serve) as other:
        follow("init", f"{other}/predict", *rows, "--out", "new.toml", steps=1)
        assert follow("diff", "target.toml", "new.toml", steps=2) == ["diff", "explore"]
