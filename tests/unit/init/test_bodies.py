"""`init` finds routes that take other bodies than JSON, and every command then works on them."""

from dataclasses import replace
from pathlib import Path

import pytest

from harness.target import load_target
from tests.support.command import harness
from tests.support.fakes.bodies import body_server, form_parts, score
from tests.support.fakes.serving import Reply, http_server, json_reply
from tests.unit.init.test_init import answered, in_empty_folder, init  # noqa: F401

pytestmark = pytest.mark.slow

PICTURES = [b"\xff\xd8\xff\xe0\r\n--%d" % n for n in range(8)]


@pytest.fixture(scope="module")
def url():
    with body_server() as served:
        yield served


@pytest.fixture(autouse=True)
def _rows(in_empty_folder):  # noqa: F811
    lines = (f"{n}.5,{n % 3},{n + 0.5 + 2 * (n % 3)}\n" for n in range(8))
    Path("rows.csv").write_text("a,b,expected\n" + "".join(lines))
    Path("pictures").mkdir()
    for number, content in enumerate(PICTURES):
        Path("pictures", f"{number}.jpg").write_bytes(content)


@pytest.mark.parametrize(
    ("route", "protocol", "encoding", "reply_format"),
    [
        ("csv", "csv", "values", None),
        ("one-line", "csv", "values", None),
        ("csv-to-json", "csv", "values", "json"),
        ("header", "csv", "header", None),
        ("lines", "json-lines", "values", None),
        ("form", "form", "record", None),
        ("azure", "json", "split", None),
        ("csv-file", "multipart", "header", None),
    ],
)
def test_a_table_gets_its_expected_answers(url, route, protocol, encoding, reply_format):
    init(f"{url}/{route}", "--data", "rows.csv")
    target, data, answers = answered()
    found = target.endpoint()
    assert (found.protocol, *found.encodings, found.reply_format) == (
        protocol,
        encoding,
        reply_format,
    )
    assert [a.tolist() for a in answers.values()] == [e.tolist() for e in data.expected.values()]


@pytest.mark.parametrize(
    ("route", "protocol"),
    [
        ("raw", "raw"),
        ("upload", "multipart"),
        ("lenient", "multipart"),
        ("with-field", "multipart"),
    ],
)
def test_a_file_is_scored_and_its_echoed_name_is_no_answer(url, route, protocol):
    init(f"{url}/{route}", "--data", "pictures")
    target, _, answers = answered()
    assert target.endpoint().protocol == protocol
    assert {name: a.tolist() for name, a in answers.items()} == {"score": [score(PICTURES[0])]}


def test_a_sentence_is_one_answer(url):
    init(f"{url}/label", "--data", "pictures")
    assert answered()[2]["output"].tolist() == [f"class {score(PICTURES[0])}, surely"]


def test_diff_takes_one_file_for_two_addresses(url):
    init(f"{url}/upload", "--data", "pictures")
    with body_server(lambda call: replace(call, body=call.body.replace(b"--3", b"--9"))) as other:
        words = ("diff", "target.toml", "target.toml")
        changed = harness(*words, "--new-url", f"{other}/upload")
        assert (changed.code, "3.jpg" in changed.text) == (1, True), changed.text
        same = harness(*words, "--old-url", f"{url}/lenient", "--new-url", f"{url}/upload")
        assert same.code == 0, same.text
    assert harness("diff", "mlserver", "target.toml", "--old-url", url).code == 2


@pytest.mark.parametrize(("route", "rows"), [("upload", "pictures"), ("csv", "rows.csv")])
def test_the_tuned_client_verifies_every_reply(url, load, route, rows):
    init(f"{url}/{route}", "--data", rows)
    report = load(load_target("target.toml"), client="tuned")
    assert (report.wrong, report.errors, report.verified) == (0, 0, 30), report.reason


@pytest.mark.parametrize("said", ["No picture part in the request", "picture is required"])
def test_a_refusal_names_the_field_without_quotes(said):
    def answer(call):
        if b'name="picture"' not in call.body:
            return json_reply({"error": said}, 400)
        return json_reply({"score": score(form_parts(call)["picture"].get_payload(decode=True))})

    with http_server(answer) as served:
        init(f"{served}/up", "--data", "pictures", "--protocol", "multipart")
    assert load_target("target.toml").endpoint().request_path == "picture"


def test_a_curl_command_with_two_files_gives_a_row():
    def answer(call):
        if call.method != "POST":
            return Reply(404)
        parts = form_parts(call)
        return json_reply({n: score(parts[n].get_payload(decode=True)) for n in ("left", "right")})

    with http_server(answer) as served:
        files = "-F left=@pictures/1.jpg -F right=@pictures/2.jpg"
        Path("call.sh").write_text(f"curl {served}/pair {files}")
        init("--curl", "call.sh")
        answers = answered()[2]
    assert [each.item() for each in answers.values()] == [score(PICTURES[1]), score(PICTURES[2])]
