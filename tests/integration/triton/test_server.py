"""Real Triton, as a reference server and on another repository. Conformance judges its answers."""

import json
import shutil
from pathlib import Path

import pytest
import requests

from harness.reference.process import is_loopback
from harness.target import load_target
from tests.support.command import harness
from tests.support.serving import serving, survivors
from tests.support.triton import FOLDER, triton

pytestmark = pytest.mark.reference


def test_it_stays_on_loopback_and_ends_with_the_harness():
    with serving("triton", "--probes") as served:
        assert list(served.targets) == ["triton"]
        started = served.started()
        links = [link for process in started for link in process.net_connections()]
        # Each of the two servers has a port for REST, for gRPC and for metrics.
        assert len({link.laddr.port for link in links if link.status == "LISTEN"}) == 6
        ends = {end for link in links for end in (link.laddr, link.raddr) if end}
        assert [end for end in ends if not is_loopback(end.ip)] == []
        served.process.kill()
        assert survivors(started) == []


def test_the_launcher_serves_another_repository(tmp_path):
    shutil.copytree(FOLDER / "probe_models" / "echo", tmp_path / "other")
    matrix = {"name": "sum", "datatype": "INT32", "shape": [2, 2], "data": [1, 2, 3, 4]}
    with triton(tmp_path) as server:
        url = f"{server.rest}/v2/models/other/infer"
        reply = requests.post(url, json={"inputs": [matrix]}, timeout=30)
    assert reply.json()["outputs"][0]["data"] == [3, 7]


def test_a_start_frees_the_shared_memory_of_ended_servers_alone(tmp_path):
    def regions(server):
        return list(Path("/dev/shm").glob(f"serving-harness-triton.{server.process.pid}.*"))

    shutil.copytree(FOLDER / "probe_models" / "echo", tmp_path / "echo")
    with triton(tmp_path) as running:
        with triton(tmp_path) as ended:
            assert regions(ended)
        with triton(tmp_path):
            assert regions(running)
            assert not regions(ended)


def test_a_decoupled_model_goes_through_every_command(tmp_path):
    shutil.copytree(FOLDER / "probe_models" / "ticker", tmp_path / "models" / "ticker")
    rows, target, saved = (tmp_path / name for name in ("rows.jsonl", "t.toml", "old.parquet"))
    asked = [{"start": 10 * n, "count": n, "pause_ms": 0, "fail_after": -1} for n in (3, 0, 1, 5)]
    lines = (row | {"expected": [row["start"] + n for n in range(row["count"])]} for row in asked)
    rows.write_text("".join(json.dumps(line) + "\n" for line in lines))
    with triton(tmp_path / "models") as server:
        for words in (
            ("init", server.grpc, server.rest, "--data", rows, "--out", target),
            ("conformance", target),
            ("record", target, "--out", saved),
            ("diff", saved, target, "--new-endpoint", "v2-rest"),
        ):
            done = harness(*words)
            assert done.code == 0, done.text
    stream = load_target(target).stream
    assert (stream.dialect, stream.only) == ("triton", True)
