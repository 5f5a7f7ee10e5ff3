"""What a new user runs, in the working folder, with no edit to the file that `init` writes."""

import json
import tomllib
from pathlib import Path

from tests.support.command import harness


def passes(*words):
    run = harness(*words)
    assert run.code == 0, run.text
    return run.text


def save_rows(records):
    Path("rows.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return "rows.jsonl"


def init(*words):
    """The keys of the file that was written."""
    said = passes("init", *words)
    assert "not with the expected" not in said, said
    return tomllib.loads(Path("target.toml").read_text())


def report_in(folder):
    return json.loads(Path(folder, "report.json").read_text())


def check_and_load(failing=()):
    """Returns how many rows got their expected answer, by endpoint.

    `failing` holds the checks, each with its case, that the server is known to fail.
    """
    run = harness("conformance", "target.toml", "--report", "conformance")
    assert run.code == (1 if failing else 0), run.text
    results = report_in("conformance")["results"]
    failed = {(each["check"], each["case"]) for each in results if each["outcome"] == "failed"}
    assert failed == set(failing), run.text
    assert not [each for each in results if each["outcome"] in ("error", "inconclusive")], run.text
    accuracy = [each for each in results if each["check"] == "accuracy.rows"]
    assert [each["outcome"] for each in accuracy] == ["passed", "passed"], run.text
    for each in accuracy:
        load(each["endpoint"])
    return {each["endpoint"]: each["measured"]["rows"] for each in accuracy}


def load(endpoint, checked_against="expected"):
    """A busy machine may leave the run inconclusive, so only its answers are judged."""
    words = ["--rate", "20", "--duration", "1s", "--warmup", "0s", "--report", endpoint]
    run = harness("load", "target.toml", "--endpoint", endpoint, *words)
    assert run.code in (0, 3), run.text
    report = report_in(endpoint)
    assert (report["checked_against"], report["errors"], report["wrong"]) == (checked_against, 0, 0)
    assert report["verified"] > 0
