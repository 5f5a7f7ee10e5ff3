"""The replay guide: from a log of real calls to Seldon to a verdict on MLServer."""

import pytest

from examples.traffic_log.serve import write_log
from harness import open_targets
from tests.support.command import harness, harness_process

pytestmark = pytest.mark.reference


def test_a_log_of_seldon_judges_its_replacement(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_targets(["seldon", "mlserver"]) as [old, new]:
        write_log(old, log := tmp_path / "traffic.jsonl", seconds=2)
        calls, url = len(log.read_text().splitlines()), new.endpoint("v2-rest").url
        run = harness("init", url, "--model", new.model, "--data", log.name)
        assert run.code == 0 and f"using {calls} calls" in run.text, run.text

        run = harness("diff", log.name, "target.toml")
        assert run.code == 0, run.text
        run = harness_process("load", "target.toml", "--replay", "1", cwd=tmp_path)
        assert f"errors: 0   wrong answers: 0   verified: {calls}" in run.text, run.text

        # The log now says that these callers paid otherwise, so its replies no longer fit.
        log.write_text(log.read_text().replace("Credit Card", "Cash"))
        run = harness("diff", log.name, "target.toml")
        assert run.code == 1 and "rows differ" in run.text, run.text
