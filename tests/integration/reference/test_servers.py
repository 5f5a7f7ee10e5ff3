"""The three real servers under `harness serve`. Conformance runs judge their answers."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
import requests

from harness.data import load_data
from harness.reference import ensure_environment, shipped
from harness.reference.builds import ensure_model
from harness.reference.process import is_loopback
from harness.results.conformance import Settings
from harness.suite.runner.launcher import run_suite
from tests.support.serving import serving, survivors

pytestmark = pytest.mark.reference

KEY = "taxi-key-90d2"
ORIENTS = ["dict", "list", "records", "split", "index"]
PANDAS_FRAMES = """
import json, sys, pandas
frame = pandas.read_parquet(sys.argv[1]).iloc[[7, 3, 12]].drop(columns=["expected", "label"])
frame = frame.astype(object).where(frame.notna(), float("nan"))
print(json.dumps({orient: frame.to_dict(orient) for orient in sys.argv[2:]}))
"""


@pytest.fixture(scope="class")
def served():
    with serving("--probes", TAXI_API_KEY=KEY) as served:
        yield served


@pytest.fixture(scope="class")
def frames():
    """Held-out rows 7, 3 and 12, from pandas itself, with NaN for what is missing."""
    python = ensure_environment(shipped("servers") / "taxi/requirements.txt", precompile=False)
    command = [python, "-I", "-c", PANDAS_FRAMES, ensure_model() / "raw.parquet", *ORIENTS]
    return json.loads(subprocess.check_output(command))


def post(served, route, document, authorization=KEY):
    url = served.targets["ray_serve"].endpoint().url.replace("/Model", route)
    headers = {"authorization": authorization}
    return requests.post(url, json.dumps(document), headers=headers, timeout=60)


class TestWhileServing:
    def test_every_address_is_printed(self, served):
        assert sorted(served.targets) == ["mlserver", "ray_serve", "seldon"]
        for target in served.targets.values():
            urls = [endpoint.url for endpoint in target.endpoints] + list(target.metrics.urls)
            assert all(url in served.output for url in urls)
        assert "V2 adapter" in served.output

    def test_nothing_listens_or_talks_beyond_loopback(self, served):
        links = [link for process in served.started() for link in process.net_connections()]
        listening = {link.laddr.port for link in links if link.status == "LISTEN"}
        for target in served.targets.values():
            assert {int(e.url.split(":")[2].split("/")[0]) for e in target.endpoints} <= listening
        ends = {end for link in links for end in (link.laddr, link.raddr) if end}
        assert [end for end in ends if not is_loopback(end.ip)] == []

    @pytest.mark.parametrize("orient", ORIENTS)
    def test_ray_takes_what_pandas_gives(self, served, frames, orient):
        [expected] = load_data(served.targets["ray_serve"].data_named()).expected.values()
        answers = [[pytest.approx(value, rel=1e-5, abs=1e-6)] for value in expected[[7, 3, 12]]]
        numbered = dict(zip("012", answers, strict=True))
        labelled = dict(zip(["7", "3", "12"], answers, strict=True))
        kept = numbered if orient in ("list", "records") else labelled

        assert post(served, "/Model", frames[orient]).json() == {"predictions": numbered}
        assert post(served, "/predict", frames[orient]).json() == {"predictions": kept}
        lines = post(served, "/predict_stream", frames[orient]).text.splitlines()
        assert list(map(json.loads, lines)) == [{"predictions": {k: v}} for k, v in kept.items()]

    @pytest.mark.parametrize(
        ("document", "reason"),
        [
            ({"trip_miles": 1}, "each column must be a list"),
            ({"trip_miles": [1], "company": []}, "differ in length"),
            ({"trip_miles": {"0": 1}, "company": {"1": ""}}, "different row labels"),
            ([{"trip_miles": 1}, {"company": ""}], "different columns"),
            ([{}], "absent columns"),
            ({"columns": ["a", "a"], "data": []}, "named twice"),
            ({"columns": [[]], "data": 3}, "a list of names"),
            ({"columns": ["a"], "data": [[1, 2]]}, "one value for each"),
            ({"index": [5, 5], "columns": ["a"], "data": [[1], [2]]}, "a different label"),
        ],
    )
    def test_ray_says_what_is_wrong_with_a_frame(self, served, document, reason):
        reply = post(served, "/predict", document)
        assert reply.status_code == 400
        assert reason in reply.json()["error"]

    def test_ray_takes_its_key_bare_or_as_a_bearer_token(self, served, frames):
        shown = [KEY, f"Bearer {KEY}", KEY[:-1], "é", ""]
        replies = [post(served, "/Model", frames["dict"], key) for key in shown]
        assert [reply.status_code for reply in replies] == [200, 200, 401, 401, 401]

    def test_ray_enforces_its_key_and_nothing_records_it(self, served, monkeypatch):
        monkeypatch.setenv("TAXI_API_KEY", KEY)
        target = served.targets["ray_serve"]
        checks = ["--harness-check=dataframe.authorization", "--harness-check=auth.*"]
        report = run_suite([target], Settings(), checks)
        assert {result.outcome for result in report.results} == {"passed"}
        assert {(result.check, result.protocol) for result in report.results} >= {
            ("dataframe.authorization", "dataframe"),
            ("auth.anonymous", "v2-grpc"),
            ("auth.wrong", "v2-grpc"),
        }
        records = [report.model_dump_json(), served.output]
        records += map(Path.read_text, target.file.parent.iterdir())
        records += [" ".join(process.cmdline()) for process in served.started()]
        assert not [text for text in records if KEY in text]

    def test_sigkill_of_the_harness_leaves_no_process(self, served):
        """Last in its class, since it ends the servers."""
        started = served.started()
        assert len(started) > 15
        served.process.kill()
        assert survivors(started) == []


def test_ctrl_c_leaves_no_process():
    with serving() as served:
        started = served.started()
        os.killpg(served.process.pid, signal.SIGINT)
        assert served.process.wait(60) == 0
        assert survivors(started, patience_s=0) == []
