import pytest

from harness.report.baseline import against
from harness.report.merge import gather
from tests.support.reports import HOSTILE, KINDS, capacity, conformance, diff, load, save

pytestmark = pytest.mark.browser
CHARTS = {"conformance": 1, "load": 4, "capacity": 1, "diff": 1}


def section(page, title):
    return page.locator("section").filter(has=page.get_by_role("heading", name=title, exact=True))


def drawn(page, title):
    """The texts of a chart, once Plotly has drawn it."""
    texts = section(page, title).locator("svg text")
    texts.first.wait_for(state="attached")
    return [text.strip() for text in texts.all_text_contents()]


@pytest.mark.parametrize("kind", KINDS)
def test_the_verdict_comes_first_and_the_page_fits_any_width_and_theme(open_report, kind):
    report = KINDS[kind]("a long reply " * 40)
    page = open_report(report)
    assert page.inner_text("body").split()[0] == report.verdict.upper()
    assert report.reason in page.inner_text("h1")
    assert page.locator(".chart:has(.trace)").count() == CHARTS[kind]
    assert "serving-harness" in section(page, "Environment").inner_text()
    page.set_viewport_size({"width": 360, "height": 700})
    fits = "document.documentElement.scrollWidth <= 360"
    page.wait_for_function(f"() => {fits}")
    ink = "getComputedStyle(document.querySelector('.xtick text')).fill"
    light = page.evaluate(ink)
    page.emulate_media(color_scheme="dark")
    page.wait_for_function(f"light => {ink} != light", arg=light)


@pytest.mark.parametrize("kind", KINDS)
def test_server_text_stays_text(open_report, kind):
    report = KINDS[kind](HOSTILE, name=HOSTILE)
    page = open_report(against(report, KINDS[kind](name=HOSTILE), None))
    if kind == "conformance":
        page.locator(".matrix button.bad").first.click()
        assert "<script>window.hacked=1</script>" in page.inner_text("dialog")
    if title := {"conformance": "Latency", "capacity": "Latency against throughput"}.get(kind):
        assert any('<a href="hacked.html">link</a>' in text for text in drawn(page, title))
    assert '<a href="hacked.html">link</a>' in page.inner_text("body")
    assert page.locator("a, img, [onfocus]").count() == 0
    assert page.evaluate("window.hacked") is None


def test_filters_narrow_the_matrix(open_report):
    page = open_report(conformance())

    def checks():
        return page.locator(".check:visible code").all_inner_texts()

    assert len(checks()) == 6
    page.get_by_label("outcome", exact=True).select_option("failed")
    assert checks() == ["tags.model", "v2.datatypes.extremes"]
    page.get_by_label("server", exact=True).select_option("beta")
    assert checks() == []
    page.get_by_label("outcome", exact=True).select_option("")
    assert checks() == ["tags.model", "tags.request", "latency.objectives"]
    assert page.locator(".endpoints th:visible").all_inner_texts() == ["seldon-grpc"]
    page.get_by_label("Filter by check or rule").fill("TAGS")
    page.get_by_label("level", exact=True).select_option("recommended")
    assert checks() == ["tags.request"]
    assert page.inner_text("output") == "1 of 6 checks"


def test_a_cell_opens_from_the_keyboard_to_all_that_explains_it(open_report):
    page = open_report(conformance())
    page.get_by_label("tags.model on alpha v2-rest: failed").press("Enter")
    panel = " ".join(page.inner_text("dialog").split())
    assert "rule The rule of tags.model. level required source section 4" in panel
    assert "sent too busy reply too busy repeat harness conformance a.toml" in panel
    page.keyboard.press("Escape")
    assert page.locator("dialog").is_hidden()
    assert "INT8 exact UINT64 corrupted" in " ".join(
        section(page, "Datatypes").inner_text().split()
    )
    assert "0.9123" in section(page, "Accuracy and latency").inner_text()


def test_objectives_and_commands_are_drawn_into_a_load(open_report):
    page = open_report(load("too busy"))
    assert {"p50", "p90", "p99", "p99<50ms"} <= set(drawn(page, "Latency by percentile"))
    assert {"p99<50ms", "command 1", "not ready"} <= set(drawn(page, "Latency over time"))
    assert "10% of a core" in section(page, "The generator's health").inner_text()


def test_a_merged_report_draws_each_of_its_parts(open_report, tmp_path):
    for name, report in {"a": capacity(), "b": diff()}.items():
        save(tmp_path / "parts" / name, report)
    page = open_report(gather([tmp_path / "parts"], 3, None))
    assert "expected 3 reports, but found 2" in page.inner_text("h1")
    assert {"200/s", "p99<50ms"} <= set(drawn(page, "Latency against throughput"))
    assert {"equal", "30", "< 1", "3"} <= set(drawn(page, "Spread of the error"))
    assert "city = 'Oslo'" in section(page, "Worst rows").inner_text()
