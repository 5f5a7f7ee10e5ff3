"""`diff`, `record` and load on MLflow, V1 and a JSON app."""

import pytest

from tests.support.command import harness
from tests.support.fakes import JSON_PROTOCOLS, fake_server


@pytest.fixture(params=JSON_PROTOCOLS)
def fake(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with fake_server(tmp_path, protocols=[request.param], rows=12) as served:
        yield served


def test_a_recording_matches_until_the_answers_change(fake):
    recorded = harness("record", fake.file, "--out", "old.jsonl")
    assert recorded.code == 0, recorded.text
    same = harness("diff", "old.jsonl", fake.file)
    assert same.code == 0, same.text
    fake.model.flags.add("inverted")
    assert harness("diff", "old.jsonl", fake.file).code == 1


def test_diff_compares_with_another_protocol(fake, tmp_path):
    with fake_server(tmp_path, protocols=["v2-rest"], name="new", rows=12) as new:
        same = harness("diff", fake.file, new.file)
        assert same.code == 0, same.text


def test_the_tuned_client_verifies_every_reply(fake, load):
    report = load(fake.target, client="tuned")
    assert (report.wrong, report.errors, report.verified) == (0, 0, 30), report.reason
    report = load(fake.target, lambda: fake.model.flags.add("inverted"), client="tuned")
    assert (report.verdict, report.wrong) == ("fail", 30)


def test_an_address_in_place_of_a_target_points_to_init():
    ended = harness("conformance", "http://127.0.0.1:1/score?key=hush")
    assert (ended.code, "harness init URL" in ended.text, "hush" in ended.text) == (2, True, False)
