"""`harness init --curl` turns a command that works into a target file that works."""

import base64
import json
import os
from pathlib import Path

import pytest

from harness import load_target
from harness.clients import connect
from harness.data import DataFile
from tests.support.command import harness
from tests.support.fakes import fake_server
from tests.support.fakes.serving import Reply, http_server, json_reply
from tests.unit.init.test_init import answered, in_empty_folder, init, refused  # noqa: F401

ROWS = [{"age": 20 + n, "zip": f"0{n}1"} for n in range(8)]


def command(url, body, options=""):
    Path("call.sh").write_text(f"curl '{url}' {options} -d '{json.dumps(body)}'")
    return "--curl", "call.sh"


def table(*names):
    lines = [names, *([str(({"id": "r"} | row)[name]) for name in names] for row in ROWS)]
    Path("rows.csv").write_text("".join(",".join(line) + "\n" for line in lines))
    return "--data", "rows.csv"


def strict(build, sizes=(1,)):
    """Answers only what `build` makes of some consecutive or repeated rows."""

    def answer(call):
        if call.method != "POST":
            return Reply(404)
        body = json.loads(call.body)
        text = json.dumps(body)
        ages = sorted((at, row["age"]) for row in ROWS for at in _places(text, str(row["age"])))
        rows = [ROWS[age - 20] for _, age in ages]
        if not rows or body != build(rows) or (sizes == (1,) and len(rows) > 1):
            return json_reply({"error": "no"}, 400)
        scores = [row["age"] / 100 for row in rows]
        return json_reply({"p": scores[0] if sizes == (1,) else scores})

    return http_server(answer)


def _places(text, part):
    return [
        at
        for at in range(len(text))
        if text.startswith(f" {part}", at) or text.startswith(f"[{part}", at)
    ]


MODE = {"mode": {"explain": False, "say": "${HOME}"}}
SHAPES = {
    "a record beside constants": (lambda r: MODE | {"job": {"who": r[0] | {"kind": "a"}}}, False),
    "columns in two objects": (
        lambda r: {"who": {"Age": r[0]["age"], "kind": "a"}, "where": [{"zip": r[0]["zip"]}]},
        False,
    ),
    "records": (lambda r: MODE | {"batch": r}, True),
    "records with a constant in each": (lambda r: {"batch": [r[0] | {"kind": "a"}]}, False),
    "nested records": (lambda r: [{"who": {"age": e["age"]}, "zip": e["zip"]} for e in r], True),
    "a list for each column": (lambda r: MODE | {k: [e[k] for e in r] for k in r[0]}, True),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("columns", [("age", "zip"), ("id", "zip", "age")])
def test_each_row_goes_into_the_body_and_the_rest_stays(shape, columns):
    build, takes_batches = SHAPES[shape]
    with strict(build, () if takes_batches else (1,)) as url:
        init(*command(url, build(ROWS[:1])), *table(*columns))
        _, data, answers = answered()
    assert answers["p"].tolist() == [row["age"] / 100 for row in ROWS[: len(data)]]
    assert len(data) == (8 if takes_batches else 1)


@pytest.mark.parametrize(
    ("build", "takes_batches"),
    [
        (lambda r: MODE | {"x": [r[0]["age"]], "model": "m"}, False),
        (lambda r: MODE | {"x": [e["age"] for e in r]}, True),
    ],
)
def test_a_column_of_another_name_goes_where_its_like_is(build, takes_batches):
    with strict(build, () if takes_batches else (1,)) as url:
        init(*command(url, build(ROWS[:1])), *table("age"))
        assert len(answered()[1]) == (8 if takes_batches else 1)


def test_without_data_the_body_is_the_rows():
    build, _ = SHAPES["records"]
    with strict(build, ()) as url:
        init(*command(url, build(ROWS[:3])))
        target, _, answers = answered()
    assert (target.data[0].file.name, answers["p"].tolist()) == (
        "target-rows.jsonl",
        [0.2, 0.21, 0.22],
    )


@pytest.mark.parametrize("protocol", ["v2-rest", "mlflow", "seldon-rest"])
def test_a_known_protocols_request_gives_that_protocol(tmp_path_factory, protocol):
    with fake_server(tmp_path_factory.mktemp("fake"), protocols=[protocol], rows=6) as fake:
        target = load_target(fake.file)
        with connect(target) as client:
            request = client.prepare(DataFile(target.data_named()).first(6))
        init(*command(client.address.origin + request.path, json.loads(request.body)))
        written, data, _ = answered()
    assert (written.endpoint().protocol, len(data)) == (protocol, 6)


SECRETS = {name: f"{name}-9f2c41d7e8a05b" for name in ("bearer", "own", "query", "body", "cookie")}


@pytest.mark.parametrize("has_data", [True, False])
def test_credentials_work_but_are_only_named(has_data, monkeypatch):
    def answer(call):
        if call.method != "POST":
            return Reply(404)
        whole = f"{call}{getattr(call, 'query', '')}"
        if not all(secret in whole for secret in SECRETS.values()):
            return json_reply({"error": f"not enough in {whole}"}, 401)
        return json_reply({"p": json.loads(call.body)["age"] / 100})

    monkeypatch.setenv("MY_TOKEN", SECRETS["bearer"])
    options = f"-H \"Authorization: Bearer $MY_TOKEN\" -H 'x-acme: {SECRETS['own']}'"
    options += f" -b 'sid={SECRETS['cookie']}' -H 'x-team: risk' -H 'Idempotency-Key: 7'"
    body, before = {"age": 30, "auth": {"apiKey": SECRETS["body"]}}, dict(os.environ)
    with http_server(answer) as url:
        words = command(f"{url}/score?v=2&code={SECRETS['query']}", body, options)
        said = init(*words, *(table("age") if has_data else ()))
        written = said + "".join(file.read_text() for file in Path().glob("target*"))
        assert not [secret for secret in SECRETS.values() if secret in written]
        assert os.environ == before and "export MY_TOKEN" not in said
        values = SECRETS | {"cookie": f"sid={SECRETS['cookie']}"}
        for name, key in {
            "ACME": "own",
            "COOKIE": "cookie",
            "CODE": "query",
            "APIKEY": "body",
        }.items():
            assert f"export TARGET_{name}," in said
            monkeypatch.setenv(f"TARGET_{name}", values[key])
        endpoint = answered()[0].endpoint()
    assert (endpoint.auth.bearer_env, endpoint.headers) == ("MY_TOKEN", {"x-team": "risk"})


def scored(call):
    return json_reply({"p": json.loads(call.body)["age"] / 100}) if call.body else Reply(404)


def test_a_proxy_and_a_user_come_from_the_command():
    def proxy(call):
        pairs = [call.headers.get(n, "")[6:] for n in ("proxy-authorization", "authorization")]
        is_known = [*map(base64.b64decode, pairs)] == [b"bo:p@ss-word", b"ann:sesame-77"]
        return scored(call) if is_known else Reply(407)

    with http_server(proxy) as url:
        options = f"-x {url} -U bo:p@ss-word -u ann:sesame-77"
        said = init(*command("http://127.0.0.1:9/score", {"age": 1}, options), *table("age"))
    written = said + Path("target.toml").read_text()
    assert "bo:${TARGET_PROXY_PASSWORD}@" in written
    assert "ss-word" not in written and "sesame" not in written


def test_a_command_for_the_token_runs_only_if_it_is_given_as_an_option():
    def answer(call):
        return scored(call) if call.headers.get("authorization") == "Bearer t0ken" else Reply(401)

    with http_server(answer) as url:
        words = command(url, {"age": 1}, '-H "Authorization: Bearer $(touch ran)"')
        assert "--bearer-command" in refused(*words)
        init(*words, *table("age"), "--bearer-command", "echo t0ken")
    assert not Path("ran").exists()


def test_aws_keys_sign_the_trials_and_stay_out_of_the_file():
    def answer(call):
        signed = call.headers.get("authorization", "")
        return (
            scored(call)
            if "AKIDEXAMPLE/" in signed and "/eu-west-1/lambda/" in signed
            else Reply(403)
        )

    with http_server(answer) as url:
        options = "--aws-sigv4 aws:amz:eu-west-1:lambda -u AKIDEXAMPLE:wJalrXUtnFEMI"
        said = init(*command(url, {"age": 1}, options), *table("age"))
    assert "wJalr" not in said + Path("target.toml").read_text()
    assert "export AWS_SECRET_ACCESS_KEY" in said


def test_an_address_and_a_command_exclude_each_other():
    assert harness("init").code == harness("init", "http://h", "--curl", "-").code == 2


@pytest.mark.parametrize("header", ["", "review\n"])
def test_a_file_of_texts_fills_the_body_and_a_literal_variable_stays(header):
    def answer(call):
        body = json.loads(call.body or "{}")
        return json_reply({"size": len(body["review"])}) if body.get("to") == "${X}" else Reply(404)

    Path("texts.txt").write_text(f"{header}good\nquite bad\n")
    with http_server(answer) as url:
        init(*command(url, {"review": "a fine film", "to": "${X}"}), "--data", "texts.txt")
        _, data, answers = answered()
    assert (len(data), answers["size"].tolist()) == (1, [4])
