"""Each `curl` and `grpcurl` line is run by a shell, and must send what the harness sent."""

import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from google.protobuf import json_format

from harness._util import text as text_module
from harness.clients import Request, connect
from harness.codecs import binary_data
from harness.protos import inference, seldon
from harness.report import Delivery
from harness.report.files import read_report
from harness.suite.runner.command_line import LARGEST_BODY, command_line
from harness.target import make_target
from tests.support.command import harness
from tests.support.fakes import fake_server
from tests.support.fakes.serving import Reply, grpc_server, http_server
from tests.support.issuer import CLIENT_SECRET, Issuer, oauth
from tests.support.pki import certificates
from tests.support.reports import result as checked
from tests.support.reports import suite

pytestmark = pytest.mark.slow

needs_grpcurl = pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not installed")
CURL, GRPCURL = "curl", pytest.param("grpcurl", marks=needs_grpcurl)
HOSTILE = """@x '; touch owned; ' "$(touch owned)" `touch owned` ${HOME} !! \\n %s [a-c] {1,2} #"""
JSON = {"content-type": "application/json"}
INFER = "inference.GRPCInferenceService/ModelInfer"
_OF_THE_CLIENT = ("user-agent", "accept", "content-length")


@pytest.fixture(autouse=True)
def _own_secrets(monkeypatch):
    monkeypatch.setattr(text_module, "_secrets", set())


def shell(line, folder, **variables):
    environment = os.environ | {"no_proxy": "*", "NO_PROXY": "*"} | variables
    done = subprocess.run(
        ["/bin/sh", "-c", line], cwd=folder, env=environment, capture_output=True, timeout=60
    )
    assert not (folder / "owned").exists()
    return done


class Servers:
    """One of each kind. They keep the calls that they get, and offer no reflection."""

    def __init__(self, stack, pki):
        self.calls, self.pki = [], pki
        self.urls = {
            "http": stack.enter_context(http_server(self._rest)),
            "https": stack.enter_context(http_server(self._rest, pki)),
            "grpc": stack.enter_context(grpc_server(self._grpc)),
            "grpcs": stack.enter_context(grpc_server(self._grpc, pki)),
        }

    def _rest(self, call):
        self.calls.append(call)
        return Reply(200, iter([b"data: first\n\n", b"data: answered\n\n"]))

    def _grpc(self, call):
        reply = inference.ModelInferResponse(id="answered")
        if not isinstance(call.body, bytes):
            self.calls.append(replace(call, body=list(call.body)))
            event = inference.ModelStreamInferResponse(infer_response=reply)
            return Reply("OK", [event.SerializeToString()] * 2)
        self.calls.append(call)
        return Reply("OK", b"" if call.path.endswith("Predict") else reply.SerializeToString())


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    certificates(pki := tmp_path_factory.mktemp("pki"), "models.example")
    pki = pki.rename(pki.with_name("it's a: folder"))
    with ExitStack() as stack:
        yield Servers(stack, pki)


@pytest.fixture
def repeat(servers, tmp_path):
    """Sends a request, runs its line, and requires that the server saw the same twice."""

    def run(scheme, make, route="", variables=dict, **keys):
        protocol = "v2-grpc" if scheme.startswith("grpc") else "v2-rest"
        endpoint = {"protocol": protocol, "url": servers.urls[scheme] + route} | keys
        with connect(make_target({"name": "t", "model": "m", "endpoints": [endpoint]})) as client:
            request = make(client)
            if request.streams:
                with client.transport.stream(request) as (exchange, _, pieces):
                    list(pieces)
            else:
                exchange = client.transport.send(request).exchange
        if (line := command_line(exchange)) is None:
            return None
        for name, content in line.files.items():
            (tmp_path / name).write_bytes(content)
        first, count = servers.calls[-1], len(servers.calls)
        done = shell(str(line), tmp_path, **variables())
        assert (done.returncode, len(servers.calls)) == (0, count + 1), done.stderr
        assert b"answered" in done.stdout or request.path.endswith("Predict")
        by_grpcurl = request.message_classes if line.words[0] == "grpcurl" else None
        assert seen(servers.calls[-1], by_grpcurl) == seen(first, by_grpcurl)
        return line

    return run


def seen(call, classes):
    """grpcurl may write a message's fields in another order."""
    body = call.body
    if classes:
        messages = map(classes[0].FromString, body if isinstance(body, list) else [body])
        body = [message.SerializeToString(deterministic=True) for message in messages]
    headers = {name: value for name, value in call.headers.items() if name not in _OF_THE_CLIENT}
    headers.pop("grpc-accept-encoding", None)
    return call.method, call.path, headers, body


def infer(client, **fields):
    message = json_format.ParseDict({"model_name": "m"} | fields, inference.ModelInferRequest())
    return client.bare_codec.call(INFER, message, inference.ModelInferResponse)


def predict(client):
    return infer(client) if client.endpoint.is_grpc else client.bare_codec.post("/infer", {"x": 1})


@pytest.mark.parametrize(
    ("sent", "files"),
    [
        (Request("/v2", method="GET"), 0),
        (Request("/infer", b'{"x":[1,2.5,"Z\xc3\xbcrich"]}', JSON), 0),
        (Request("/infer", b"", JSON), 0),
        (Request("/infer", b"no type"), 0),
        (Request("/infer", b"{}", JSON, "PUT"), 0),
        (Request("/infer", b"{}", JSON, "GET"), 0),
        (Request("/a b/[1-3]/{x,y}/'$HOME/%2F?json=%7B%7D&q=[1]", method="GET"), 0),
        (Request("/infer", HOSTILE.encode(), {"x-note": HOSTILE, "x-empty": ""}), 0),
        (Request("/infer", b'{"a":\n\t"\x1b[2J\xe2\x80\xae"}\r\n', JSON), 1),
        (Request("/infer", *binary_data.join({"inputs": []}, [bytes(range(256))])), 1),
        (Request("/infer", b"[" + b"0.5," * 400_000 + b"1]", JSON), 1),
    ],
    ids="get json empty untyped put get-body path hostile control binary large".split(),  # noqa: SIM905
)
def test_curl_sends_the_same_request(repeat, sent, files):
    assert len(repeat("http", lambda _: sent).files) == files


TENSOR = {"name": "x", "datatype": "FP32", "shape": [-1, 2]}
EXTREMES = {
    "fp32_contents": [0.1, -0.0, 1e-45, "Infinity", "NaN"],
    "fp64_contents": [5e-324, 1.7976931348623157e308],
    "uint64_contents": [str(2**64 - 1)],
    "bytes_contents": ["", "/wA="],
}


@needs_grpcurl
@pytest.mark.parametrize(
    "fields",
    [
        {"model_name": ""},
        {"id": HOSTILE + "\n\x1b\u202e", "parameters": {"no": {"bool_param": False}}},
        {"inputs": [TENSOR | {"contents": EXTREMES}]},
        {"inputs": [TENSOR], "raw_input_contents": ["AAEC" * 50_000, ""]},
    ],
    ids=["empty", "hostile", "extremes", "large"],
)
def test_grpcurl_sends_the_same_message(repeat, fields):
    headers = {"x-note": f"{HOSTILE}!", "x-bytes-bin": "AP8="}
    given = {"TARGET_X_NOTE": f"{HOSTILE}!", "TARGET_X_BYTES_BIN": "AP8="}
    line = repeat("grpc", lambda c: infer(c, **fields), "", lambda: given, headers=headers)
    assert line.words[0] == "grpcurl"


@needs_grpcurl
def test_grpcurl_gets_the_well_known_types_too(repeat):
    rows = {"data": {"ndarray": [[1.5, None, "a", True, {"k": []}]]}}
    message = json_format.ParseDict(rows, seldon.SeldonMessage())
    line = repeat(
        "grpc", lambda c: c.bare_codec.call("seldon.protos.Seldon/Predict", message, type(message))
    )
    assert line.words[0] == "grpcurl"


@pytest.mark.parametrize(
    ("route", "change"),
    [
        ("/behind/gateway", lambda body: body),
        ("", lambda body: body[:-1]),
        ("", lambda body: body + b"\xf8\x7f\x01"),
        ("", lambda body: body + body),
    ],
    ids=["prefix", "cut-short", "unknown-field", "field-twice"],
)
def test_curl_sends_the_grpc_calls_that_grpcurl_cannot(repeat, route, change):
    def make(client):
        return replace(infer(client), body=change(infer(client).body))

    assert repeat("grpc", make, route).words[0] == "curl"


@pytest.mark.parametrize("program", [CURL, GRPCURL])
def test_a_grpc_stream_of_several_messages(repeat, program):
    def make(client):
        first, later = infer(client, id="1"), (infer(client, id="2").body,)
        classes = (inference.ModelInferRequest, inference.WrappedEvents)
        path = first.path.replace("ModelInfer", "ModelStreamInfer")
        return replace(first, path=path, later=later, streams=True, message_classes=classes)

    assert repeat("grpc", make, "/prefix" if program == CURL else "").words[0] == program


def test_server_sent_events(repeat):
    assert repeat("http", lambda client: replace(predict(client), streams=True), "/prefix")


@pytest.mark.parametrize(
    ("scheme", "route"),
    [("https", "/prefix"), ("grpcs", "/prefix"), pytest.param("grpcs", "", marks=needs_grpcurl)],
)
def test_mutual_tls_under_another_name(repeat, servers, scheme, route):
    files = {"ca": "ca.pem", "cert": "client.pem", "key": "client.key"}
    tls = {key: str(servers.pki / name) for key, name in files.items()}
    assert repeat(scheme, predict, route, tls=tls, authority="models.example")


SCHEMES = ["http", pytest.param("grpc", marks=needs_grpcurl)]


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("token", ["tok'en $(touch owned)", "Bearer with-its-scheme"])
def test_secrets_are_the_variables_that_the_target_names(repeat, monkeypatch, scheme, token):
    secrets = {"MY_TOKEN": token, "MY_KEY": "key-123456", "MY_TENANT": "tenant-123"}
    for name, value in secrets.items():
        monkeypatch.setenv(name, value)
    auth = {"bearer_env": "MY_TOKEN", "api_key_env": "MY_KEY", "headers_env": {"T": "MY_TENANT"}}
    line = str(repeat(scheme, predict, auth=auth, gateway={"deployment": "d"}))
    assert re.findall(r"\$\{(\w+)", line) == list(secrets)
    assert not any(value.removeprefix("Bearer ") in line for value in secrets.values())


def test_secrets_that_the_target_spells_out_are_variables_too(repeat, monkeypatch, tmp_path):
    monkeypatch.setenv("FROM_URL", "signature-1")
    given = {"TARGET_V": "zq", "TARGET_QUERY": "bare-token-1==", "TARGET_COOKIE": "a=zq"}
    route, headers = "/p?sig=signature-1&v=zq&bare-token-1==", {"cookie": "a=zq", "x-debug": "1"}
    line = str(repeat("http", predict, route, lambda: given, headers=headers))
    assert "${FROM_URL:?}" in line and "x-debug: 1" in line
    assert not re.search("signature|zq|bare", line)
    assert b"TARGET_" in shell(line, tmp_path).stderr


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_secret_in_a_short_body_is_a_variable(repeat, monkeypatch, scheme):
    monkeypatch.setenv("MY_TOKEN", "token-in-a-body")

    def make(client):
        if scheme == "grpc":
            return infer(client, parameters={"key": {"string_param": "token-in-a-body"}})
        return client.bare_codec.post("/infer", {"key": "token-in-a-body", "x": HOSTILE})

    assert "token-in" not in str(repeat(scheme, make, auth={"bearer_env": "MY_TOKEN"}))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_an_oauth_token_is_a_variable(repeat, monkeypatch, scheme):
    monkeypatch.setenv("CLIENT_SECRET", CLIENT_SECRET)
    with http_server(issuer := Issuer()) as url:
        line = repeat(
            scheme, predict, "", lambda: {"ACCESS_TOKEN": issuer.granted[0]}, auth=oauth(url)
        )
    assert "issued" not in str(line)


@pytest.mark.parametrize(
    "sent",
    [
        Request("/infer", b"\0 token-in-a-body"),
        Request("/infer", b"{}", {"x-note": "token-in-a-body"}),
        Request("/infer", b"{}", {"x-note": "Zürich"}),
        Request("/infer", b" " * (LARGEST_BODY + 1)),
    ],
    ids=["secret-in-body", "secret-in-header", "latin-1-header", "huge"],
)
def test_no_line_rather_than_a_wrong_or_leaking_one(repeat, monkeypatch, sent):
    monkeypatch.setenv("MY_TOKEN", "token-in-a-body")
    assert repeat("http", lambda _: sent, auth={"bearer_env": "MY_TOKEN"}) is None


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    """A run whose request is too long for a line, with its server still up."""
    folder, bodies = tmp_path_factory.mktemp("failed"), []

    def wrap(answer):
        return lambda call: bodies.append(call.body) or answer(call)

    with fake_server(folder, "inverted", protocols=["v2-rest"], rows=200, wrap=wrap) as fake:
        ended = harness("conformance", fake.file, "--check=accuracy.rows", "--report", folder / "a")
        yield ended, folder / "a", bodies


def test_every_format_has_the_same_line_and_it_works_after_a_merge(failed, tmp_path):
    ended, folder, bodies = failed
    [result] = read_report(folder).results
    assert f"  curl      {result.command}\n" in ended.text
    assert result.command in ElementTree.parse(folder / "junit.xml").find(".//failure").text
    assert result.files[0] in (folder / "report.html").read_text("utf-8")
    assert "contents" not in (folder / "report.json").read_text("utf-8")
    harness("report", folder, shutil.copytree(folder, tmp_path / "b"), "--report", tmp_path / "all")
    done = shell(read_report(tmp_path / "all").results[0].command, tmp_path / "all")
    assert b'"outputs"' in done.stdout and bodies[-1] in bodies[:-1]


def test_a_line_is_shown_only_with_its_files(failed, tmp_path):
    printed = harness("report", failed[1]).text
    assert "add --report DIR" in printed and "--data-binary" not in printed
    [file] = shutil.copytree(failed[1], tmp_path / "b").glob("request-*")
    file.write_bytes(b"changed")
    assert not read_report(tmp_path / "b").results[0].command


def test_without_a_folder_a_grpcurl_line_does_without_its_descriptors(servers, capsys):
    endpoint = {"protocol": "v2-grpc", "url": servers.urls["grpc"]}
    with connect(make_target({"name": "t", "model": "m", "endpoints": [endpoint]})) as client:
        exchange = client.transport.send(infer(client)).exchange
    line = command_line(exchange)
    shown = suite(checked(outcome="failed", command=str(line), files=list(line.files)))
    Delivery(None).finish(shown)
    printed = capsys.readouterr().out
    assert """grpcurl -plaintext -d '{"model_name": "m"}' 127.0.0.1:""" in printed
    assert "reflection" in printed and "protoset" not in printed


def test_without_rows_leaves_neither_line_nor_file(failed, tmp_path):
    folder = shutil.copytree(failed[1], tmp_path / "b")
    harness("report", folder, "--without-rows", "--report", folder)
    assert not list(folder.glob("request-*")) and not read_report(folder).results[0].command
