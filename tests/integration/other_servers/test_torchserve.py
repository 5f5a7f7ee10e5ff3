"""From `init` to a verdict on stock TorchServe, with no edit to the file that `init` writes."""

import json
import random
import shlex
import sys
import zlib
from pathlib import Path

import pytest
import requests

from harness import connect, load_target
from harness.data import DataFile
from tests.integration.any_model.journey import init, load, passes, report_in
from tests.integration.other_servers.deviations import DEVIATIONS
from tests.integration.other_servers.servers import torchserve
from tests.support.command import harness

pytestmark = pytest.mark.other_servers

PICTURES = [b"\x89PNG\r\n\x1a\n" + random.Random(n).randbytes(2000 + n) for n in range(8)]
PRINT_KEY = "import json, sys; print(json.load(open(sys.argv[1]))['inference']['key'])"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with torchserve(tmp_path_factory.mktemp("torchserve")) as served:
        yield served


@pytest.fixture
def pictures():
    Path("pictures").mkdir()
    for number, content in enumerate(PICTURES):
        Path("pictures", f"{number}.png").write_bytes(content)
    return "--data", "pictures"


def checksums(client):
    rows = DataFile(client.target.data_named()).first(len(PICTURES))
    return [client.predict(rows.take([n])).outputs["checksum"].item() for n in range(len(rows))]


@pytest.mark.parametrize(
    ("option", "protocol"), [("-T pictures/0.png", "raw"), ("-F data=@pictures/0.png", "multipart")]
)
def test_a_curl_command_gets_a_verdict(server, pictures, monkeypatch, option, protocol):
    monkeypatch.setenv("TOKEN", server.key("inference"))
    url = f"{server.url}/predictions/tiny"
    Path("call.sh").write_text(f'curl {url} {option} -H "Authorization: Bearer $TOKEN"')
    (endpoint,) = init("--curl", "call.sh", *pictures)["endpoints"]
    assert (endpoint["protocol"], endpoint["auth"]) == (protocol, {"bearer_env": "TOKEN"})
    with connect(load_target("target.toml")) as client:
        assert checksums(client) == list(map(zlib.crc32, PICTURES))
    assert "auth.anonymous" in passes("conformance", "target.toml").partition("could turn on")[0]
    load(protocol, checked_against="self")


def test_a_token_that_was_replaced_is_fetched_again(server, pictures):
    url = f"{server.url}/predictions/tiny"
    without = harness("init", url, *pictures)
    assert without.code == 2 and "sent as 400" in without.text and "credentials" in without.text
    command = shlex.join([sys.executable, "-S", "-c", PRINT_KEY, str(server.key_file)])
    init(url, *pictures, "--bearer-command", command)
    with connect(load_target("target.toml")) as client:
        before, old_key = checksums(client), server.key("inference")
        headers = {"authorization": f"Bearer {server.key('API')}"}
        requests.get(f"{server.management_url}/token?type=inference", headers=headers, timeout=30)
        headers = {"authorization": f"Bearer {old_key}"}
        assert requests.post(url, PICTURES[0], headers=headers, timeout=30).status_code == 400
        assert checksums(client) == before


def test_v2_without_metadata_gets_right_answers_and_only_its_deviations(tmp_path):
    lines = (f"{n}.5,2.25,{n * 2}.0,{n * 3 + 2.75}\n" for n in range(12))
    Path("rows.csv").write_text("a,b,c,expected\n" + "".join(lines))
    settings = {"ts_open_inference_protocol": "true", "disable_token_authorization": "true"}
    with torchserve(tmp_path, service_envelope="kservev2", **settings) as server:
        body = {"inputs": [{"name": "x", "shape": [1, 2], "datatype": "FP32", "data": [1, 2.5]}]}
        url = f"{server.url}/v2/models/tiny/infer"
        Path("call.sh").write_text(f"curl {url} --json '{json.dumps(body)}'")
        assert "speaks v2-rest" in passes("init", "--curl", "call.sh", "--out", "curl.toml")
        init(server.url, "--model", "tiny", "--data", "rows.csv")
        run = harness("conformance", "target.toml", "--report", "report")
    outcomes = {(each["check"], each["outcome"]) for each in report_in("report")["results"]}
    assert run.code == 1 and ("accuracy.rows", "passed") in outcomes, run.text
    sound = ("passed", "observed", "unsupported")
    assert {check for check, outcome in outcomes if outcome not in sound} == {
        check for each in DEVIATIONS if each.server == "TorchServe" for check in each.checks
    }, run.text
