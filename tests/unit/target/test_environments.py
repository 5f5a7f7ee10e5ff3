"""One file for many environments and models: variables, overrides, `extends` and folders."""

import json
import shlex

import pytest

from harness.cli.conformance import split_arguments
from harness.errors import HarnessError, TargetError
from harness.reference import expand_folders, open_targets
from harness.results.conformance import Result, Settings
from harness.suite.runner.accept import run_accepting
from harness.suite.runner.reporting import report_of
from harness.target import load_target
from tests.support.command import harness
from tests.support.fakes import fake_server

TOP = 'name = "risk"\nmodel = "risk"\n'


def endpoint(url="http://127.0.0.1:1", protocol="v2-rest"):
    return f'[[endpoints]]\nprotocol = "{protocol}"\nurl = "{url}"\n'


def known(check, reason="shared"):
    return f'[[known]]\ncheck = "{check}"\nreason = "{reason}"\n'


@pytest.fixture
def write(tmp_path):
    def write(name, *parts):
        (file := tmp_path / name).parent.mkdir(exist_ok=True)
        file.write_text("".join(parts))
        return file

    return write


def test_variables_fill_addresses_the_model_and_the_version(write, monkeypatch):
    for name, value in {"HOST": "http://staging\n", "M": "${HOST}", "V": "7"}.items():
        monkeypatch.setenv(name, value)
    top = 'name = "${M}"\nmodel = "${M}"\nversion = "v${V}"\n'
    target = load_target(write("t.toml", top, endpoint("${HOST}/a?$top=$V&x=$${V}&y=$$")))
    assert (target.name, target.model, target.version) == ("${M}", "${HOST}", "v7")
    assert target.endpoint().url == "http://staging/a?$top=$V&x=${V}&y=$$"


def test_a_variable_without_a_value_is_named(write, monkeypatch):
    file = write("t.toml", TOP, endpoint("${NO_SUCH_URL}"))
    with pytest.raises(TargetError, match=r"t.toml: `url` needs .* NO_SUCH_URL, which is not set"):
        load_target(file)
    monkeypatch.setenv("NO_SUCH_URL", "")
    with pytest.raises(TargetError, match="which is empty"):
        load_target(file)


def test_url_leaves_nothing_that_points_at_the_files_deployment(write):
    file = write(
        "t.toml",
        TOP + "pid = 1\n",
        endpoint("grpc://production", "v2-grpc"),
        endpoint("${UNSET}"),
        endpoint("${UNSET}", "seldon-rest"),
        endpoint("http://production/route", "dataframe"),
        '[metrics]\nurls = ["http://production/metrics"]\n',
        '[lifecycle]\nrestart = "restart production"\nburst = 5\n',
        '[[probes]]\nkind = "x"\nendpoints = [{protocol = "dataframe", url = "http://production"}]',
    )
    target = load_target(file, url="http://staging", model="${other}")
    assert [e.name for e in target.endpoints] == ["v2-rest", "seldon-rest"]
    assert "production" not in target.model_dump_json(exclude={"file"})
    assert (target.model, target.pid, target.lifecycle.burst) == ("${other}", None, 5)
    assert load_target(file, url="grpcs://staging").endpoint().name == "v2-grpc"
    assert (
        load_target(file, url="http://s/r", endpoints=["dataframe"]).endpoint().url == "http://s/r"
    )
    with pytest.raises(HarnessError, match="--url leaves out endpoint v2-grpc"):
        run_accepting([target], lambda targets: pytest.fail("it ran"))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"url": "staging:80"}, "--url: write it like"),
        ({"url": ""}, "--url: write it like"),
        ({"url": "grpc://staging"}, "does not fit v2-rest"),
        ({"url": "http://staging", "endpoints": ["other"]}, "has no endpoint 'other'"),
        ({"model": ""}, "--model is empty"),
    ],
)
def test_an_override_that_does_not_fit(write, given, message):
    with pytest.raises(TargetError, match=message):
        load_target(write("t.toml", TOP, endpoint()), **given)


@pytest.mark.parametrize(
    ("words", "message"), [(["seldon"], "reference server"), (["a.toml", "b.toml"], "one target")]
)
def test_model_needs_one_target_file(words, message):
    with pytest.raises(TargetError, match=message), open_targets(words, model="m"):
        pass


def test_a_run_at_another_url_can_be_repeated_and_hides_its_query(tmp_path):
    with fake_server(tmp_path, "drops_request_tags", protocols=["seldon-rest", "v2-grpc"]) as fake:
        url = fake.urls["seldon-rest"]
        text = fake.file.read_text().replace(url, "${UNSET}")
        fake.file.write_text(text + known("v2.health.live"))
        words = ["--url", f"{url}?key=s3cr3t-s3cr3t", "--model", "m", "--report", tmp_path / "r"]
        ended = harness("conformance", fake.file, "--check", "tags.request", *words)
    results = json.loads((tmp_path / "r/report.json").read_text())["results"]
    assert ended.code == 1 and [r["check"] for r in results] == ["tags.request"]
    assert shlex.split(results[0]["rerun"])[3:7] == ["--url", f"{url}?***", "--model", "m"]
    assert "s3cr3t" not in ended.text + "".join(f.read_text() for f in tmp_path.glob("r/*"))


def test_tables_merge_lists_are_replaced_and_known_deviations_add_up(write):
    write("root.toml", "timeout = 5\n", endpoint(), "[tolerance]\nrtol = 0.1\natol = 0.2\n")
    write("base.toml", 'extends = "root.toml"\nmax_batch = 3\n', known("a"), known("b"))
    own = [endpoint("grpc://h", "v2-grpc"), "[tolerance]\natol = 0.5\n", known("b", "mine")]
    target = load_target(write("t.toml", TOP, 'extends = "base.toml"\n', *own))
    assert (target.timeout, target.max_batch) == (5, 3)
    assert (target.tolerance.rtol, target.tolerance.atol) == (0.1, 0.5)
    assert [e.name for e in target.endpoints] == ["v2-grpc"]
    assert [(k.check, k.reason) for k in target.known] == [("b", "mine"), ("a", "shared")]


@pytest.mark.parametrize(
    ("url", "inherits"), [("http://production/other", True), ("http://staging/risk", False)]
)
def test_another_deployment_inherits_nothing_that_reaches_the_bases(write, url, inherits):
    write("root.toml", '[lifecycle]\nrestart = "restart production"\nburst = 5\n')
    metrics = '[metrics]\nurls = ["http://production/metrics"]\ncounter = "n"\n'
    write("base.toml", 'extends = "root.toml"\npid = 1\n', endpoint("http://production/a"), metrics)
    target = load_target(write("t.toml", TOP, 'extends = "base.toml"\n', endpoint(url)))
    assert [bool(target.pid), bool(target.metrics), bool(target.lifecycle.restart)] == [
        inherits
    ] * 3
    assert target.lifecycle.burst == 5
    pages = '[metrics]\nurls = ["http://staging/metrics"]\n'
    metrics = load_target(
        write("t.toml", TOP, 'extends = "base.toml"\n', endpoint(url), pages)
    ).metrics
    assert (list(metrics.urls), metrics.counter) == (["http://staging/metrics"], "n")


def test_url_does_not_send_one_models_rows_to_anothers_route(write):
    a, same, other = (
        str(write(f"{name}.toml", TOP, endpoint(f"http://production/{route}", "json")))
        for name, route in [("a", "risk"), ("b", "risk"), ("c", "churn")]
    )
    with open_targets([a, same], url="http://staging/risk") as targets:
        assert [t.endpoint().url for t in targets] == ["http://staging/risk"] * 2
    with (
        pytest.raises(TargetError, match="their files give different"),
        open_targets([a, other], url="http://staging/risk"),
    ):
        pass


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('extends = "~nobody-at-all/base.toml"', "cannot read the target file"),
        (endpoint("http://user:s3cr3t/x@host"), "port must be a number up to 65535$"),
        (endpoint(protocol="json") + "request_fields.n = nan", "cannot carry nan"),
        (endpoint(protocol="json") + f"request_fields.n = {2**70}", "over 64 bits"),
    ],
)
def test_a_value_that_cannot_be_used_is_named(write, text, message):
    with pytest.raises(TargetError, match=message):
        load_target(write("t.toml", TOP, text))


def test_a_path_is_relative_to_the_file_that_names_it(write, tmp_path):
    tls = 'tls = { ca = "ca.pem" }\n'
    write("shared/base.toml", 'check_files = ["own.py"]\n', endpoint("https://h"), tls)
    own = 'extends = "../shared/base.toml"\n[[data]]\nfile = "rows.csv"\n'
    target = load_target(write("models/t.toml", TOP, own))
    paths = [target.endpoint().tls.ca, *target.check_files, target.data[0].file]
    names = ["shared/ca.pem", "shared/own.py", "models/rows.csv"]
    assert [path.resolve() for path in paths] == [tmp_path / name for name in names]


@pytest.mark.parametrize(
    ("base", "message"),
    [
        ('extends = "t.toml"', r"t.toml extends \S+base.toml extends \S+t.toml, so the files"),
        ('extends = "gone.toml"', r"base.toml: extends: cannot read the target file \S+gone.toml"),
        ('extends = ["a", "b"]', "base.toml: extends: name one file"),
        ("timeot = 1", r"t.toml \(with \S+base.toml\): unknown key 'timeot'"),
    ],
)
def test_a_mistake_in_a_base_is_named(write, base, message):
    write("base.toml", base)
    with pytest.raises(TargetError, match=message):
        load_target(write("t.toml", TOP, 'extends = "base.toml"\n', endpoint()))


def test_a_folder_is_its_targets_without_their_base(write, tmp_path):
    write("base.toml", endpoint())
    write(".hidden.toml", "?")
    risk = write("risk.toml", TOP, 'extends = "base.toml"')
    canary = write("canary.toml", 'name = "canary"\nextends = "risk.toml"')
    words = [str(tmp_path), str(risk), "seldon"]
    assert expand_folders(words) == [str(canary), str(risk), "seldon"]
    assert split_arguments(["-x", str(tmp_path)], []) == ([str(tmp_path)], ["-x"])
    assert "is a folder" in harness("load", tmp_path, "--rate", 1).text
    (tmp_path / "empty").mkdir()
    assert "holds no target file" in harness("conformance", tmp_path / "empty").text


def test_accept_overrides_an_inherited_entry_and_leaves_the_base_alone(write):
    text = endpoint(protocol="seldon-rest") + known("tags.model") + known("v2.health.live")
    base, file = write("base.toml", text), write("t.toml", TOP, 'extends = "base.toml"\n')
    place = {"target": "risk", "protocol": "seldon-rest", "endpoint": "seldon-rest", "case": ""}
    place |= {"check": "tags.model", "level": "required"}
    runs = iter(
        [Result(outcome="failed", known="shared", **place), Result(outcome="passed", **place)]
    )
    report = run_accepting([load_target(file)], lambda t: report_of(t, Settings(), [next(runs)]))
    assert [result.outcome for result in report.results] == ["passed"]
    assert base.read_text() == text
    assert [(k.check, k.intermittent) for k in load_target(file).known] == [
        ("tags.model", True),
        ("v2.health.live", True),
        ("tags.model", False),
    ]
