import errno
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from harness._util.text import keep_secret
from harness.errors import HarnessError
from harness.reasons import Reason
from harness.report import Delivery
from harness.report.files import read_report, write_reports
from harness.report.formats.markdown import markdown_summary
from tests.support.fakes import fake_server
from tests.support.reports import HOSTILE, KINDS, load, result, save, suite, written

each_kind = pytest.mark.parametrize("kind", KINDS)


@each_kind
def test_report_json_alone_gives_the_same_files_again(harness, kind):
    report = KINDS[kind](HOSTILE)
    write_reports(report, Path("first"))
    assert harness("report first/report.json --report again").exit_code == report.verdict.exit_code
    assert set(written("first")) == {"report.json", "report.html", "junit.xml", "summary.md"}
    assert written("again") == written("first")


@each_kind
def test_server_text_stays_text_outside_the_page(harness, kind):
    save("in", KINDS[kind](HOSTILE, name=HOSTILE))
    printed = harness("report in --report out").output
    files = written("out")
    assert "[red]\\x1b[2J" in printed
    assert not any(re.search("[\x00\x1b]", text) for text in (printed, *files.values()))
    assert not ElementTree.fromstring(files["junit.xml"]).findall(".//script")
    drawn = MarkdownIt().enable("table").render(files["summary.md"])
    assert "&lt;script&gt;" in drawn
    assert not re.search("<(script|img|a|strong|h1)\\b", drawn)
    assert "@someone" not in re.sub("<code>.*?</code>", "", drawn)


@pytest.mark.parametrize(
    "said", ["www.example.com", "a|b\\|c", "``", "_a_", "#1", ":x:", "<b>", "$a$"]
)
def test_summary_puts_markup_in_code_and_keeps_its_columns(said):
    summary = markdown_summary(suite(result(outcome="failed", message=said)))
    drawn = MarkdownIt().enable("table").render(summary)
    assert f"<td><code>{said.replace('<', '&lt;').replace('>', '&gt;')}</code></td>" in drawn


def test_summary_of_a_huge_report_fits_a_comment():
    results = [result(f"v2.c{n}", "failed", f"t{n}", message=f"{n} " * 900) for n in range(300)]
    summary = markdown_summary(suite(*results))
    assert summary.startswith("## ❌ FAIL")
    assert len(summary) < 65_536


@each_kind
def test_secrets_are_masked_whatever_a_format_would_escape(harness, kind):
    save("in", KINDS[kind]("denied to " + keep_secret('sesame"<&\\tail')))
    printed = harness("report in --report out").output
    assert "denied to ***" in written("out")["report.json"]
    assert "sesame" not in printed + "".join(written("out").values())


def test_a_secret_that_is_also_one_of_our_words_leaves_the_report_readable():
    for secret in ("pass", "1", "load"):
        keep_secret(secret)
    write_reports(load(), Path("out"))
    assert read_report(Path("out")).requests == 1000


@pytest.mark.parametrize("kinds", [*KINDS, " ".join(KINDS)])
def test_without_rows_leaves_them_out_of_every_file(harness, kinds):
    for kind in kinds.split():
        save(kind, KINDS[kind]("Mrs Goldfinch"))
    code = harness(f"report {kinds} --report full").exit_code
    assert "Goldfinch" in written("full")["report.json"]
    run = harness(f"report {kinds} --without-rows --report bare")
    assert run.exit_code == code
    assert "Goldfinch" not in run.output + "".join(written("bare").values())


def test_without_rows_trims_a_reason_that_quotes_a_row(harness):
    save("in", load(reason=Reason("text", "row 3 has text for a number", "Canary")))
    assert "row 3 has text for a number: ...\n" in harness("report in --without-rows").output


def test_without_rows_on_a_real_run(harness, tmp_path):
    with fake_server(tmp_path, "slightly_off") as fake:
        run = harness(f"conformance {fake.file} --check accuracy.rows --report full")
    assert run.exit_code == 1
    harness("report full --without-rows --report bare")
    first_row = Path("fake.csv").read_text("utf-8").splitlines()[1].split(",")
    for value in (first_row[0], first_row[2], first_row[3][:10]):
        assert value in written("full")["report.json"]
        bare = re.sub("<script>.*</script>", "", "".join(written("bare").values()), flags=re.S)
        assert value not in bare


def test_an_unwritable_folder_is_refused_before_the_run():
    Path("taken").touch()
    with pytest.raises(HarnessError, match=r"taken/reports.*give --report another folder"):
        Delivery(Path("taken/reports"))


def test_a_full_disk_says_so_and_spares_the_earlier_report(monkeypatch):
    write_reports(load(), Path("out"))
    before, write = written("out"), Path.write_text

    def fill_up(path, text, *encoding):
        write(path, text[:100_000], *encoding)
        if text[100_000:]:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", fill_up)
    with pytest.raises(HarnessError, match=r"report\.html: No space left.*free some space"):
        write_reports(load("wrong"), Path("out"))
    assert written("out") == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: json.dumps(table)[:200], "is cut short"),
        (lambda table: "[]", "is not a report"),
        (lambda table: json.dumps(table | {"format": 2}), "format 2; upgrade"),
        (lambda table: json.dumps(table | {"requests": "many"}), "is damaged: requests"),
        (lambda table: json.dumps(table | {"kind": "other"}), "is damaged: kind"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(change, message):
    Path("bad.json").write_text(change(load().model_dump(mode="json")))
    with pytest.raises(HarnessError, match=f"bad.json.*{message}"):
        read_report(Path("bad.json"))


def test_keys_of_a_later_release_survive_and_so_does_a_byte_order_mark(harness):
    Path("in.json").write_text(load(novelty=[1]).model_dump_json(), "utf-8-sig")
    harness("report in.json --report out")
    assert json.loads(written("out")["report.json"])["novelty"] == [1]
