"""A page's figures and verdicts agree with each other. Real commands write the pages."""

import pytest

from harness.report.files import read_report
from harness.report.merge import combine
from tests.integration.browser.test_page import PHONE, section
from tests.support.command import harness
from tests.support.fakes import fake_server
from tests.support.fakes.model import sample_rows
from tests.support.reports import diff, load, save

pytestmark = pytest.mark.browser


@pytest.fixture
def page_of(open_report, tmp_path):
    def run(*words, code=1):
        ended = harness(*words, "--report", tmp_path / "made")
        assert ended.code == code, ended.text
        return open_report(read_report(tmp_path / "made" / "report.json"))

    return run


def rows_of(page, title):
    rows = section(page, title).locator("tbody tr").all()
    return [row.locator("td").all_text_contents() for row in rows]


def tile(page, label):
    return page.locator(f".tiles dt:text-is('{label}') + dd")


@pytest.fixture
def runs(tmp_path):
    """A merged baseline, and two parts of which one has become slower."""
    save(tmp_path / "main", combine({"a": load(p99=6), "b": load(name="beta")}))
    save(tmp_path / "new" / "a", load(p99=45))
    save(tmp_path / "new" / "b", load(name="beta"))
    return tmp_path / "new", ("--baseline", tmp_path / "main" / "report.json", "--margin", 20)


def test_a_part_that_regressed_is_red_wherever_it_appears(page_of, runs):
    page = page_of("report", runs[0], *runs[1])
    for title in ("Parts", "Side by side"):
        assert [row[1] for row in rows_of(page, title)] == ["fail", "pass"]
        assert section(page, title).locator(".pill.bad").count() == 1
    assert tile(page, "verdict").all_inner_texts() == ["fail", "pass"]


def test_one_part_is_compared_with_a_merged_baseline(page_of, runs):
    page = page_of("report", runs[0] / "a", *runs[1])
    assert "worse than the baseline" in page.inner_text("h1")
    assert ["6 ms", "45 ms"] in [row[1:3] for row in rows_of(page, "Shifts since the baseline")]


def test_the_flipped_labels_add_up_to_their_count(open_report):
    page = open_report(diff().model_copy(update={"flipped": 30}))
    listed = sum(int(row[-1]) for row in rows_of(page, "Flipped labels"))
    assert listed == int(tile(page, "flipped labels").inner_text()) == 30


def test_a_row_without_its_name_is_only_a_number(page_of, tmp_path):
    report = diff()
    report.worst[0].name = "tom.png"
    save(tmp_path / "run", report)
    for flags, name in [((), "3 (tom.png)"), (("--without-rows",), "3")]:
        assert rows_of(page_of("report", tmp_path / "run", *flags), "Worst rows")[0][0] == name


def test_wrong_answers_under_load_have_their_inputs_and_are_said_to_be_cut(page_of, tmp_path):
    with fake_server(tmp_path, "inverted", protocols=["v2-rest"]) as fake:
        page = page_of("load", fake.file, "--rate", 40, "--duration", 1, "--warmup", 0)
    wrong = tile(page, "wrong answers").inner_text()
    assert f"keeps 5 of the {wrong} wrong answers" in section(page, "Wrong answers").inner_text()
    rows = rows_of(page, "Wrong answers")
    assert len(rows) == 5
    for number, _, _, inputs in rows:
        row = sample_rows()[int(number) - 1]
        assert inputs == f"size = {row['size']}, age = {row['age']}, city = {row['city']!r}"


def test_explore_and_gate_show_what_matters_on_a_phone(page_of, tmp_path):
    with (
        fake_server(tmp_path, protocols=["v2-rest"], name="old", rows=200) as old,
        fake_server(tmp_path, "inverted", protocols=["v2-rest"], name="new", rows=200) as new,
    ):
        page = page_of("explore", old.file, new.file, "--max-findings", 1)
        page.set_viewport_size(PHONE)
        finding = section(page, "Findings").inner_text()
        assert "size = " in finding and "\nNEW" in finding
        result = section(page_of("gate", old.file, new.file), "Overall").locator(".pill.bad").first
        box = result.bounding_box()
        assert box["x"] + box["width"] < PHONE["width"]
