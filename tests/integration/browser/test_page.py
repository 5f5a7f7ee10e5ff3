import pytest

from harness.report.baseline import against
from harness.report.merge import gather
from tests.support.reports import (
    HOSTILE,
    KINDS,
    capacity,
    conformance,
    crowded_load,
    diff,
    load,
    result,
    save,
    suite,
)

pytestmark = pytest.mark.browser
CHARTS = {"conformance": 1, "load": 4, "capacity": 1, "diff": 1}
PHONE = {"width": 360, "height": 700}
CLASHES = """() => [...document.querySelectorAll("section:has(.chart)")].flatMap((section) => {
  const frame = section.getBoundingClientRect();
  const labels = [...section.querySelectorAll("svg text, .legend > *")]
    .filter((label) => label.textContent && label.checkVisibility({ visibilityProperty: true }))
    .map((label) => [label.textContent, label.getBoundingClientRect()]);
  return labels.flatMap(([text, a], index) => [
    ...(a.left < frame.left || a.right > frame.right ? [`${text} is clipped`] : []),
    ...labels.slice(index + 1)
      .filter(([, b]) => a.left < b.right && b.left < a.right)
      .filter(([, b]) => a.top < b.bottom && b.top < a.bottom)
      .map(([other]) => `${text} overlaps ${other}`),
  ]);
})"""


def section(page, title):
    return page.locator("section").filter(has=page.get_by_role("heading", name=title, exact=True))


def drawn(page, title):
    """The labels of a chart, with its legend."""
    texts = section(page, title).locator("svg text, .legend > *, dl.bars > *")
    texts.first.wait_for(state="attached")
    return [text.strip() for text in texts.all_text_contents()]


@pytest.mark.parametrize("kind", KINDS)
def test_the_verdict_comes_first_and_the_page_fits_any_width_and_theme(open_report, kind):
    report = KINDS[kind]("a long reply " * 40)
    page = open_report(report)
    assert page.inner_text("body").split()[0] == report.verdict.upper()
    assert report.reason in page.inner_text("h1")
    assert page.locator(".chart:has(.xtick), dl.bars").count() == CHARTS[kind]
    assert "serving-harness" in section(page, "Environment").inner_text()
    page.set_viewport_size(PHONE)
    fits = "document.documentElement.scrollWidth <= 360"
    page.wait_for_function(f"() => {fits}")
    ink = "getComputedStyle(document.querySelector('.legend i')).color"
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
    page.get_by_label("Filter by check, case or rule").fill("TAGS")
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
    assert {"alpha v2-rest, batch 1: 200/s", "p99<50ms"} <= set(
        drawn(page, "Latency against throughput")
    )
    assert {"equal", "30", "< 1", "3"} <= set(drawn(page, "Spread of the error"))
    assert "city = 'Oslo'" in section(page, "Worst rows").inner_text()


def crowded_capacity():
    report = capacity(name="a-model-with-a-very-long-name-" * 4, rps=1_200_000)
    report.searches = [report.searches[0].model_copy(update={"batch": n}) for n in range(1, 9)]
    report.settings.objectives = ["p90<49ms", "p90<50ms", "p99<50ms"]
    return report


@pytest.mark.parametrize(
    "report",
    [crowded_load(1e-3), crowded_load(1e4), crowded_capacity()],
    ids=["tiny", "huge", "long names"],
)
def test_no_label_overlaps_or_is_clipped(open_report, report):
    page = open_report(report)
    for width in (1240, PHONE["width"]):
        page.set_viewport_size({"width": width, "height": 700})
        page.wait_for_function(
            """() => [...document.querySelectorAll(".chart")].every(
              (c) => Math.abs(c.querySelector("svg").clientWidth - c.clientWidth) < 2)"""
        )
        assert page.evaluate(CLASHES) == []
        for chart in page.locator(".chart").all():
            assert chart.locator(".xtick text:visible").count() >= 2
            assert chart.locator(".ytick text:visible").count() >= 2


def test_errors_are_drawn_after_the_command_that_caused_them(open_report):
    chart = section(
        open_report(crowded_load(stages=1, commands=1)), "Errors and wrong answers over time"
    )
    left = "(element) => element.getBBox().x + element.getScreenCTM().e"
    command = chart.locator(".layer-above .shapelayer path").evaluate(left)
    assert 0 < chart.locator(".point path").first.evaluate(left) - command < 10


def test_a_legend_hides_its_line(open_report):
    chart = section(open_report(load()), "Rate over time")
    assert chart.locator(".trace").count() == 2
    chart.get_by_role("button", name="due").click()
    assert chart.locator(".trace").count() == 1


def with_cases():
    return suite(
        result("v2.shapes", "failed", case="empty", message="it crashed"),
        result("v2.shapes", "failed", case="ragged", message="it hung"),
        result("v2.names", case="unicode"),
    )


def test_back_brings_the_menus_and_the_matrix_back_together(open_report):
    page = open_report(with_cases())
    page.get_by_label("outcome", exact=True).select_option("passed")
    page.goto("about:blank")
    page.go_back()
    assert page.get_by_label("outcome", exact=True).input_value() == "passed"
    assert page.locator(".check:visible code").all_inner_texts() == ["v2.names"]


@pytest.mark.parametrize("text", ["RAGGED", "v2.shapes[ragged]"])
def test_search_finds_a_case_and_unfolds_it(open_report, text):
    page = open_report(with_cases())
    page.get_by_role("searchbox").fill(text)
    page.locator(".check:visible button").click()
    assert "it hung" in page.inner_text("details[open]")


def test_a_problem_opens_its_own_case_even_if_it_is_filtered_out(open_report):
    page = open_report(with_cases())
    page.get_by_role("searchbox").fill("unicode")
    section(page, "Problems").locator("tr", has_text="it hung").get_by_role("button").click()
    assert "it hung" in page.inner_text("details[open]")


def test_back_closes_the_dialog_and_closing_it_leaves_no_step_behind(open_report):
    page = open_report(with_cases())
    page.get_by_label("outcome", exact=True).select_option("failed")
    for close in (lambda: page.evaluate("history.back()"), page.get_by_text("Close").click):
        page.locator(".check:visible button").click()
        close()
        page.wait_for_function("() => !history.state.dialog")
        assert page.locator("dialog").is_hidden()
        assert page.locator(".check:visible code").all_inner_texts() == ["v2.shapes"]
    page.go_back()
    assert page.url == "about:blank"


def test_close_stays_in_sight_on_a_phone(open_report):
    page = open_report(suite(result(outcome="failed", message="a long reply " * 400)))
    page.set_viewport_size(PHONE)
    page.locator(".check button").click()
    assert page.locator("dialog").evaluate("box => (box.scrollTop = 1e5, box.scrollTop)") > 700
    box = page.get_by_text("Close").bounding_box()
    assert 0 < box["y"] < 100
    page.mouse.click(box["x"] + 10, box["y"] + 10)
    assert page.locator("dialog").is_hidden()


def test_only_a_whole_click_outside_closes_the_dialog(open_report):
    page = open_report(with_cases())
    page.locator(".check button").first.click()
    box = page.locator("dialog dd").first.bounding_box()
    inside, outside = (box["x"] + 40, box["y"] + 8), (2, 2)
    for start, end, stays in [(inside, outside, 1), (outside, inside, 1), (outside, outside, 0)]:
        page.mouse.move(*start)
        page.mouse.down()
        page.mouse.move(*end, steps=2)
        page.mouse.up()
        assert page.locator("dialog[open]").count() == stays


@pytest.mark.parametrize(
    ("text", "outcome", "unfolded"),
    [("", "", ["ragged"]), ("rule", "", ["ragged", "ruler"]), ("", "warned", ["empty"])],
)
def test_a_mixed_cell_opens_its_failure_or_what_was_asked_for(open_report, text, outcome, unfolded):
    cases = {"ruler": "passed", "empty": "warned", "ragged": "failed"}
    page = open_report(suite(*(result("v2.shapes", own, case=n) for n, own in cases.items())))
    page.get_by_role("searchbox").fill(text)
    page.get_by_label("outcome", exact=True).select_option(outcome)
    page.locator(".check button").click()
    found = page.locator("details[open]").all()
    assert [one.get_attribute("data-case") for one in found] == unfolded


@pytest.mark.parametrize(
    ("source", "links"),
    [
        (
            "The spec, part 2: https://example.com/a#b",
            [["The spec, part 2", "https://example.com/a#b"]],
        ),
        ('http://example.com/"onfocus="x', [['http://example.com/"onfocus="x'] * 2]),
        ("javascript:alert(1)//https://example.com", []),
        ("The spec: file:///etc/hosts", []),
    ],
)
def test_only_a_web_address_becomes_a_link(open_report, source, links):
    report = suite(result())
    report.checks["accuracy.rows"].source = source
    page = open_report(report)
    page.locator(".check button").click()
    found = page.locator("a").all()
    assert [[link.inner_text(), link.get_attribute("href")] for link in found] == links


def test_a_long_table_is_folded_until_asked_for(open_report):
    report = diff()
    report.worst *= 12
    table = section(open_report(report), "Worst rows")
    assert table.locator("tbody tr:visible").count() == 10
    table.get_by_role("button", name="Show all 12 rows").press("Enter")
    assert table.locator("tbody tr:visible").count() == 12
    assert table.locator("tbody tr:nth-child(11):focus").count() == 1


def test_a_table_says_when_it_hides_columns(open_report):
    page = open_report(capacity())
    sign = section(page, "Capacity").get_by_text("Scroll sideways")
    assert sign.is_hidden()
    page.set_viewport_size(PHONE)
    sign.wait_for()


def test_focus_never_lies_under_the_sticky_header_or_column(open_report):
    places = [(f"v2.c{row}", "passed", f"server{n}") for row in range(25) for n in range(3)]
    page = open_report(suite(*(result(*place) for place in places)))
    page.set_viewport_size({"width": 360, "height": 400})
    page.locator(".check button").last.focus()
    for _ in range(45):
        page.keyboard.press("Shift+Tab")
        assert page.evaluate(
            """() => {
              const { left, top } = document.activeElement.getBoundingClientRect();
              return document.elementFromPoint(left + 4, top + 4) === document.activeElement;
            }"""
        )
