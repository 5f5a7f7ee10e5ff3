"""`harness init` writes a target file that works."""

import json
import socket
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import compare_answers, connect, load_data, load_target, open_targets
from harness._util.toml_text import assignment, comment
from tests.support.command import harness
from tests.support.fakes import PROTOCOLS, fake_server
from tests.support.fakes.serving import Reply, http_server, json_reply

CONTRACT = {
    "features": [
        {"name": "size", "ftype": "continuous", "dtype": "FLOAT", "range": [2, 3]},
        {"name": "age", "ftype": "continuous", "dtype": "INT", "range": [18, "inf"]},
        {"name": "city", "ftype": "categorical", "values": ["Oslo", "007", "=1+1"]},
    ],
    "targets": [],
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def fake(tmp_path_factory):
    with fake_server(tmp_path_factory.mktemp("fake")) as served:
        yield served


def init(*words):
    ended = harness("init", *words)
    assert ended.code == 0, ended.text
    return ended.text


def refused(*words):
    ended = harness("init", *words)
    assert ended.code == 2, ended.text
    return ended.text


def answered(file="target.toml"):
    """The target, its rows, and their answers on its first endpoint."""
    target = load_target(file)
    data = load_data(target.data[0])
    with connect(target) as client:
        data = data.take(slice(client.max_batch(data)))
        return target, data, client.predict(data).outputs


def v2_model(inputs, name="m", heard=None):
    """A V2 server that lists one model, takes anything and answers each row with 1."""

    def answer(call):
        if call.path == "/v2":
            return json_reply({"name": name, "version": "1", "extensions": []})
        if call.path == "/v2/repository/index":
            return json_reply([{"name": name}])
        if call.method == "GET":
            specs = [{"name": n, "datatype": kind, "shape": shape} for n, kind, shape in inputs]
            return json_reply({"name": name, "platform": "", "inputs": specs})
        sent = json.loads(call.body)["inputs"]
        if heard is not None:
            heard[:] = [(i["name"], i["datatype"], i["shape"][1:]) for i in sent]
        rows = sent[0]["shape"][0]
        outputs = [{"name": name, "datatype": "FP32", "shape": [rows], "data": [1] * rows}]
        outputs += [{"name": "loss", "datatype": "FP32", "shape": [], "data": [0]}]
        return json_reply({"model_name": name, "outputs": outputs})

    return http_server(answer)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_finds_each_protocol_from_host_and_port(fake, protocol):
    model = ["--model", "risk"] * protocol.startswith("v2")
    init(fake.urls[protocol].partition("//")[2], "--data", fake.target.data[0].file, *model)
    target, data, answers = answered()
    assert [endpoint.protocol for endpoint in target.endpoints] == [protocol]
    assert compare_answers(data.expected, answers).same
    assert target.data[0].label == "label"
    assert target.named_columns


def test_made_up_rows_are_announced_and_pass_the_checks(fake):
    said = init(f"{fake.urls['v2-rest']}/v2/models/risk/infer", fake.urls["v2-grpc"])
    assert "made up from the model's metadata" in said
    assert "made up" in Path("target.toml").read_text()
    assert len(load_target("target.toml").endpoints) == 2
    assert harness("conformance", "target.toml", "--check", "consistency.*").code == 0


def test_the_seed_decides_the_rows(fake):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        init(fake.urls["v2-rest"], "--model", "risk", "--out", f"{name}.toml", "--seed", seed)
    a, b, c = (Path(f"{name}-rows.csv").read_text() for name in "abc")
    assert a == b != c


def test_rows_from_a_contract_keep_to_it(fake):
    Path("contract.json").write_text(json.dumps(CONTRACT), encoding="utf-8-sig")
    assert "made up from contract.json" in init(
        fake.urls["seldon-rest"], "--contract", "contract.json"
    )
    target, data, _ = answered()
    size, age, city = data.rows.columns.values()
    assert 2 <= size.min() < size.max() <= 3
    assert age.dtype.kind == "i" and age.min() >= 18
    assert set(city) == {"Oslo", "007", "=1+1"}
    assert target.data[0].file.suffix == ".jsonl"  # a spreadsheet would run the formula in a CSV


def test_a_repeated_feature_is_numbered_from_one():
    feature = {"name": "f", "ftype": "continuous", "dtype": "FLOAT", "repeat": 3}
    Path("contract.json").write_text(json.dumps({"features": [feature]}))
    with v2_model([("x", "FP32", [-1, 3])]) as url:
        init(url, "--contract", "contract.json")
        assert answered()[1].rows.names == ["f1", "f2", "f3"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ftype": "numeric"}, "features[1].ftype"),
        ({"range": [3, 2]}, "the range of 'size' holds no value"),
        ({"ftype": "categorical"}, "needs `values`"),
        ({"repeat": 10**9}, "features[1].repeat"),
        ({"repeat": 2, "shape": [10**6, 10**6]}, "over 10,000 columns"),
    ],
)
def test_a_bad_contract_is_named(fake, change, message):
    Path("contract.json").write_text(json.dumps({"features": [CONTRACT["features"][0] | change]}))
    assert message in refused(fake.urls["seldon-rest"], "--contract", "contract.json")


@pytest.mark.parametrize(
    ("declared", "sent"),
    [
        ([("image", "UINT8", [-1, 8, 8, 3])], [[8, 8, 3]]),
        ([("tokens", "INT32", [-1, -1]), ("text", "BYTES", [-1, 1])], [[4], [1]]),
        ([("x", "FP32", [1, 5])], [[5]]),
        ([("x", "FP32", [5])], [[5]]),
        ([("flag", "BOOL", [-1]), ("A", "INT8", [-1]), ("a", "FP32", [-1])], [[], [], []]),
        ([("file", "FP32", [-1, 2])], [[2]]),
    ],
)
def test_made_up_rows_have_the_declared_types_and_shapes(declared, sent):
    heard = []
    with v2_model(declared, heard=heard) as url:
        init(url)
        target, _, _ = answered()
    assert heard == [
        (name, kind, shape) for (name, kind, _), shape in zip(declared, sent, strict=True)
    ]
    assert target.max_batch == 256
    assert "m" in target.outputs or declared[0][2][0] == 1  # `loss` is not one for each row


def test_large_rows_get_no_untested_batch_limit_and_huge_ones_a_refusal():
    with v2_model([("image", "FP32", [-1, 32, 32])]) as url:
        assert "Set max_batch" not in init(url)
    assert load_target("target.toml").max_batch == 256
    with v2_model([("image", "FP32", [-1, 10**9, 10**9])]) as url:
        assert "give rows with --data" in refused(url, "--force")


def test_text_from_the_server_stays_text():
    name, heard = 'm"\n[[known]]\ncheck = "x"\n\x1b[31m\u202e', []
    with v2_model([(f"=cmd|{name}", "FP32", [-1])], name, heard) as url:
        said = init(url)
        target, _, _ = answered()
    assert (target.model, target.known, heard[0][0]) == (name, (), f"=cmd|{name}")
    for text in (said, Path("target.toml").read_text()):
        assert "\x1b" not in text and "\u202e" not in text and "\n[[known]]" not in text
    assert "=" not in Path("target-rows.csv").read_text()


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(st.text(), st.text())
def test_any_text_survives_as_a_key_a_value_or_a_comment(key, text):
    document = "\n".join([*comment(text), assignment(key, {text: [{key: text}]})])
    assert tomllib.loads(document) == {key: {text: [{key: text}]}}


def test_columns_are_matched_to_the_metadata(fake):
    Path("rows.csv").write_text("ID;City;Size;Age\n1;7;1,5;30\n2;8;2,5;40\n")
    init(fake.urls["v2-rest"], "--model", "risk", "--data", "rows.csv", "--out", "deep/t.toml")
    assert answered("deep/t.toml")[1].rows.record(0) == {"size": 1.5, "age": 30, "city": "7"}


def test_a_model_that_reads_columns_by_position_is_described_so(tmp_path):
    with fake_server(tmp_path, "columns_by_position", protocols=["seldon-rest"]) as served:
        said = init(served.urls["seldon-rest"], "--data", "fake.csv")
    assert "Set named_columns = false" in said
    assert not load_target("target.toml").named_columns


def test_finds_the_orient_that_a_dataframe_route_reads():
    def only_records(call):
        if (call.method, call.path) != ("POST", "/score"):
            return Reply(404)
        frame = json.loads(call.body)
        return json_reply([1] * len(frame)) if isinstance(frame, list) else Reply(422)

    Path("rows.csv").write_text("a,b\n1,2\n3,4\n")
    with http_server(only_records) as url:
        assert "--data or --contract" in refused(f"{url}/score")
        init(f"{url}/score", "--data", "rows.csv")
    assert load_target("target.toml").endpoint().encodings == ("records",)


def test_rows_that_do_not_fit_leave_a_file_to_edit(fake):
    Path("rows.csv").write_text("size,years\n1,2\n")
    said = refused(fake.urls["v2-rest"], "--model", "risk", "--data", "rows.csv")
    assert "target.toml does not work yet" in said and "the model takes age, city" in said
    assert load_target("target.toml").model == "risk"


def test_without_any_description_of_inputs_it_says_that_no_answer_is_checked():
    with v2_model([]) as url:
        assert "no answer will be checked" in init(url)
    assert load_target("target.toml").data == ()


@pytest.mark.parametrize("existing", ["target.toml", "target-rows.csv"])
def test_replaces_a_file_only_when_forced(fake, existing):
    Path(existing).write_text("mine")
    assert f"{existing} exists" in refused(fake.urls["v2-rest"], "--model", "risk")
    assert {path.name: path.read_text() for path in Path().iterdir()} == {existing: "mine"}
    init(fake.urls["v2-rest"], "--model", "risk", "--force")
    assert len(answered()[1]) == 100


def test_nothing_listening_writes_nothing():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "cannot connect to http://" in refused(f"127.0.0.1:{closed.getsockname()[1]}")
    assert not list(Path().iterdir())


def test_asks_no_other_address():
    calls = []
    with (
        http_server(lambda call: calls.append(call) or Reply(200)) as elsewhere,
        http_server(lambda call: Reply(307, headers={"location": elsewhere + call.path})) as url,
    ):
        assert f"redirects to {elsewhere}" in refused(url)
    assert not calls


@pytest.mark.parametrize("open_to_all", ["GET", None])
def test_credentials_are_asked_for_and_kept_out_of_the_file(tmp_path, monkeypatch, open_to_all):
    def guarded(answer):
        def guard(call):
            is_welcome = call.method == open_to_all or call.headers.get("x-key") == "k-93718264"
            return answer(call) if is_welcome else Reply(401)

        return guard

    monkeypatch.setenv("RISK_KEY", "k-93718264")
    with fake_server(tmp_path, protocols=["v2-rest"], wrap=guarded) as served:
        words = [served.urls["v2-rest"], "--model", "risk"]
        assert "--bearer-env" in refused(*words)
        said = init(*words, "--api-key-env", "RISK_KEY", "--api-key-header", "x-key")
        answered()
    assert "93718264" not in said + Path("target.toml").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["ftp://127.0.0.1"], "write the address like"),
        (["http://127.0.0.1:port"], "write the address like"),
        (["http://me:hunter2@127.0.0.1"], "keep credentials out"),
        (["{url}", "--header", "Authorization=Bearer hunter2"], "use --header-env"),
        (["{url}", "--header", "Authorization: Basic hunter2=="], "an equals sign"),
        (["{url}", "--bearer-env", "hunter2"], "its name, not its value"),
        (["{url}", "--protocol", "v2rest"], "did you mean 'v2-rest'"),
        (["{url}", "--model", "absent"], "has no model 'absent'"),
        (["{url}", "--model", "risk", "--data", "absent.csv"], "absent.csv"),
        (["{url}", "--oauth-client", "me"], "OAuth needs --oauth-url"),
        (["{url}", "--data", "a.csv", "--out", "a.csv", "--force"], "one of the files to read"),
        (["{url}", "--label", "y"], "describe --data"),
        (["{url}", "--timeout", "soon"], "timeout"),
    ],
)
def test_bad_arguments(fake, words, message):
    said = refused(*(word.format(url=fake.urls["v2-rest"]) for word in words))
    assert message in said and "hunter2" not in said


@pytest.mark.reference
def test_works_on_the_real_mlserver_and_seldon():
    with open_targets(["mlserver", "seldon"]) as servers:
        for server in servers:
            urls = [endpoint.url.partition("//")[2] for endpoint in server.endpoints]
            init(*urls, "--model", "taxi", "--out", f"{server.name}.toml")
            target, data, _ = answered(f"{server.name}.toml")
            assert [e.protocol for e in target.endpoints] == [e.protocol for e in server.endpoints]
            assert set(data.rows.names) == set(load_data(server.data[0]).rows.names)
        for endpoint in servers[0].endpoints:  # MLServer lists its models
            assert "did you mean 'taxi'" in refused(endpoint.url, "--model", "taxy")


@pytest.mark.parametrize("flags", [(), ("constant",)])
def test_rows_that_all_get_one_answer_are_pointed_out(tmp_path, flags):
    with fake_server(tmp_path, *flags, protocols=["v2-rest"]) as fake:
        options = ["--data", "fake.csv", "--ignore", "expected", "--ignore", "label"]
        said = init(fake.urls["v2-rest"], "--model", "risk", *options)
    assert ("one and the same answer" in said) == bool(flags)
