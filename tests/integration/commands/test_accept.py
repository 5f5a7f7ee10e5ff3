"""`conformance --accept` makes the next run pass, and loses nothing from the file."""

import codecs

import pytest

from harness.results.conformance import Result, Settings
from harness.suite.runner.accept import revise, rewrite, run_accepting
from harness.suite.runner.reporting import report_of
from harness.target import Known, load_target
from tests.support.command import harness
from tests.support.fakes import fake_server

FILE = """\
name = "risk"  # as the team calls it
server = '''
[[known]]
'''

[[endpoints]]
protocol = "seldon-rest"
url = "http://127.0.0.1:8080"

[[endpoints]]
protocol = "seldon-grpc"
url = "grpc://127.0.0.1:8081"
"""
BROAD = Known(check="tags.model", reason="ticket 7")
BROAD_TEXT = '\n[[known]]  # old\ncheck = "tags.model"\nreason = """\nticket 7"""\n'


@pytest.fixture
def file(tmp_path):
    (tmp_path / "t.toml").write_text(FILE)
    return tmp_path / "t.toml"


def result(outcome, endpoint="seldon-rest", check="tags.model", **keys):
    place = {"target": "risk", "protocol": endpoint, "endpoint": endpoint, "case": ""}
    return Result(check=check, level="required", outcome=outcome, **place | keys)


def scripted(*runs, trouble=""):
    runs = iter(runs)
    return lambda targets: report_of(targets, Settings(), next(runs), trouble)


def test_an_imperfect_server_is_gated_from_then_on(tmp_path):
    with fake_server(tmp_path, "drops_request_tags", protocols=["seldon-rest"]) as fake:
        before = "# mine\n" + fake.file.read_text() + '[[known]]\ncheck = "gone"\nreason = "r"\n'
        fake.file.write_text(before)
        words = ["conformance", fake.file, "--check", "tags.*"]
        ended = harness(*words, "--accept")
        assert ended.code == 0 and "accepted tags.request seldon-rest" in ended.text
        assert [known.check for known in fake.target.known] == ["tags.request"]
        assert fake.file.read_text().startswith(before.partition("[[known]]")[0] + "# [[known]]")
        fake.model.flags.add("no_model_tags")
        assert harness(*words).code == 1


def test_a_broad_entry_is_narrowed_to_what_still_fails(file):
    file.write_text(FILE + BROAD_TEXT)
    results = [result("failed", known="ticket 7"), result("known", "seldon-grpc", known="ticket 7")]
    narrow = BROAD.model_copy(update={"endpoint": "seldon-grpc"})
    assert revise(load_target(file), results) == ([BROAD], [narrow])
    assert revise(load_target(file), results[:1]) == ([BROAD], [narrow])  # deselected, so kept


def test_only_failures_are_accepted(file):
    results = [result(outcome) for outcome in ("passed", "warned", "unsupported", "inconclusive")]
    assert all(revise(load_target(file), [one]) == ([], []) for one in results)


def test_a_failure_that_comes_and_goes_is_marked_intermittent(file):
    healed = result("failed", known="some reason")
    run_accepting([load_target(file)], scripted([result("failed")], [healed], [result("passed")]))
    assert [(k.endpoint, k.intermittent) for k in load_target(file).known] == [
        ("seldon-rest", True)
    ]


@pytest.mark.parametrize(("other", "trouble"), [("error", ""), ("passed", "interrupted")])
def test_nothing_is_accepted_from_a_broken_run(file, other, trouble):
    results = [result("failed"), result(other, "seldon-grpc", message="gone")]
    report = run_accepting([load_target(file)], scripted(results, trouble=trouble))
    assert (report.verdict, file.read_text()) == ("fail", FILE)


def test_a_message_stays_text_and_can_be_left_out(file):
    failure = result("failed", message='row "7"\\\x1b\u2028[[known]]')
    rewrite(file, *revise(load_target(file), [failure]))
    (known,) = load_target(file).known
    assert known.reason.endswith('row "7"\\\x1b') and "\x1b" not in file.read_text()
    file.write_text(FILE)
    assert "row" not in revise(load_target(file), [failure], quoting=False)[1][0].reason


def test_retiring_comments_out_that_entry_alone(file):
    file.write_text(FILE + BROAD_TEXT + "\n# why so wide\n[tolerance]\nrtol = 0.5")
    rewrite(file, [BROAD], [])
    target = load_target(file)
    assert (target.known, target.tolerance.rtol, target.server) == ((), 0.5, "[[known]]\n")
    assert '# [[known]]  # old\n# check = "tags.model"' in file.read_text()
    assert "\n# why so wide\n" in file.read_text()


def test_inline_entries_are_kept(file):
    file.write_text('known = [\n  { check = "tags.model", reason = "ticket 7" },\n]\n' + FILE)
    rewrite(file, [], [new := Known(check="tags.request", reason="new")])
    assert load_target(file).known == (BROAD, new)


def test_keeps_the_line_endings_mark_mode_and_link(file):
    saved = codecs.BOM_UTF8 + FILE.strip().replace("\n", "\r\n").encode()
    file.write_bytes(saved)
    file.chmod(0o600)
    (link := file.with_name("link.toml")).symlink_to(file)
    rewrite(link, [], [BROAD])
    after = file.read_bytes()
    assert after.startswith(saved) and b"\n" not in after.replace(b"\r\n", b"")
    assert link.is_symlink() and file.stat().st_mode & 0o777 == 0o600
    assert load_target(link).known == (BROAD,)


def test_an_interrupted_write_leaves_the_file_as_it_was(file, monkeypatch):
    def interrupt(*paths):
        raise KeyboardInterrupt

    monkeypatch.setattr("shutil.copymode", interrupt)
    with pytest.raises(KeyboardInterrupt):
        rewrite(file, [], [BROAD])
    assert [path.read_text() for path in file.parent.iterdir()] == [FILE]


def test_reference_servers_are_not_edited():
    ended = harness("conformance", "seldon", "--accept")
    assert ended.code == 2 and "your own target files" in ended.text
