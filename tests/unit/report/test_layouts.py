"""What load, capacity and diff reports show, whichever format draws them."""

import pytest

from harness.report.formats.html import html_page
from harness.report.formats.junit import junit_xml
from harness.report.formats.markdown import markdown_summary
from harness.report.layouts import layouts_of
from harness.report.layouts.blocks import number
from harness.report.redaction import without_rows
from harness.results.diff import Similarity
from harness.results.load import FaultSecond
from tests.support.reports import (
    capacity,
    conformance,
    crowded_load,
    diff,
    load,
    result,
    stream_load,
)
from tests.unit.report.test_terminal import printed

FAULTS = "Errors and wrong answers over time"


def block(report, title):
    return next(block for block in layouts_of(report)[0].blocks if block.title == title)


def column(report, title, name):
    table = block(report, title)
    return [row[table.header.index(name)] for row in table.rows]


def traces(report, title):
    return {trace["meta"]: trace for trace in block(report, title).figure["data"]}


@pytest.mark.parametrize(("name", "ms"), [("p90", 10), ("p95", 14), ("p99.9", 20), ("p99.99", 30)])
def test_each_percentile_of_an_objective_has_its_line_and_column(name, ms):
    report = without_rows(crowded_load())
    assert traces(report, "Latency over time")[name]["y"][0] == ms
    assert column(report, "Percentiles", name)[0] == str(ms)
    for title in ("Stages", "Command 1: the seconds around it"):
        assert column(report, title, f"{name} ms")[0] == str(ms)


def test_capacity_has_a_chart_and_a_column_for_each_percentile_of_an_objective():
    report = capacity()
    report.settings.objectives = ["p90<20ms", "p95<30ms", "errors<1%"]
    charts = [b.figure["data"] for b in layouts_of(report)[0].blocks if b.shape == "chart"]
    assert [(curve["y"][0], goal["meta"]) for curve, goal in charts] == [
        (6, "p90<20ms"),
        (pytest.approx(8.4), "p95<30ms"),
    ]
    assert column(report, "Capacity", "p95 ms") == ["21"]
    assert column(report, "Steps of alpha v2-rest, batch 1", "p90 ms") == ["6", "15", "200"]


@pytest.mark.parametrize("draw", [printed, markdown_summary, html_page, junit_xml])
def test_every_format_says_why_a_capacity_step_failed(draw):
    assert "p99 was 400 ms" in draw(capacity())


def test_a_second_is_drawn_from_its_start_to_its_end():
    report = load()
    report.seconds, report.measured_s = report.seconds[:3], 2.4
    report.seconds[1].requests = 0
    p50 = traces(report, "Latency over time")["p50"]
    assert list(zip(p50["x"], p50["y"], strict=True)) == [(0, 5), (1, 5), (1, None), (2, 5), (3, 5)]
    assert traces(report, "Rate over time")["due"]["x"] == [0, 1, 2]


def test_errors_are_shown_when_they_came_even_after_the_run():
    report = load("too busy")
    assert traces(report, FAULTS)["errors"]["x"] == [4]
    report.fault_seconds = [FaultSecond(first_s=34.5, errors=1)]
    assert traces(report, FAULTS)["errors"]["x"] == [34.5]
    assert block(report, FAULTS).figure["layout"]["xaxis"]["range"] == [0, 35]
    assert column(report, "Command 1: the seconds around it", "errors") == ["0"] * 9 + ["1"]


def test_the_server_is_drawn_as_not_ready_from_when_it_said_so():
    report = load("too busy")
    report.seconds[4].unready_s, report.seconds[5].ready = 4.8, False
    shapes = block(report, FAULTS).figure["layout"]["shapes"]
    assert [(s["x0"], s["x1"]) for s in shapes if s.get("name") == "not ready"] == [(4.8, 6)]


def test_each_wait_of_a_stream_has_its_charts_with_its_own_objectives():
    report = stream_load()
    assert list(traces(report, "Latency over time")) == ["p50", "p99", "p99<50ms", "max"]
    assert traces(report, "First event over time")["p90"]["y"][0] == 4
    assert traces(report, "Gap between events by percentile")["gap.p95<3ms"]["y"] == [3]
    events = traces(report, "Events over time")
    assert (events["events"]["y"][0], events["events>500/s"]["y"][0]) == (1000, 500)


def test_a_capacity_of_streams_shows_the_wait_that_it_held_to():
    report = capacity()
    report.settings.objectives = ["gap.p90<5ms"]
    for step in report.steps:
        step.streams = stream_load().streams
    assert column(report, "Capacity", "gap.p90 ms") == ["1"]
    assert "gap.p90<5ms" in traces(report, "Gap between events against throughput")


def test_a_stage_of_streams_has_a_column_for_each_objective():
    report = stream_load()
    report.stages = [
        crowded_load()
        .stages[0]
        .model_copy(update={"streams": report.streams, "objectives": report.objectives})
    ]
    assert column(report, "Streams by stage", "gap.p95 ms") == ["1.4"]


def test_traces_are_drawn_when_they_were_due():
    drawn = traces(stream_load(), "The listed traces over time")
    assert {name: points["x"] for name, points in drawn.items()} == {"slowest": [2.5, 7.25]}


def test_the_bars_of_connections_say_that_they_are_not_all():
    drawn = block(crowded_load(), "Requests by connection")
    assert (drawn.bars[0].values, drawn.bars[0].text) == ((10, 240, 0, 0), "250 (240 slow)")
    assert drawn.caption.startswith("4 of 40")


def test_cosines_are_labelled_as_min_cosine_is_written():
    report = diff()
    bins = [{"below": below, "rows": 1} for below in (1e-8, 0.01, 1, 10)]
    counts = {"rows": 4, "same_top_1": 3, "same_top_5": 2, "max_relative_error": 2}
    report.outputs[0].similarity = Similarity(
        **counts, lowest_cosine=-1, mean_cosine=0.4, histogram=bins
    )
    labels = [bar.label for bar in block(report, "Cosine in score").bars]
    assert labels == ["> 0.99999999", "> 0.99", "> 0", "≤ 0"]


def test_the_grid_of_datatypes_leaves_out_a_case_that_names_none():
    report = conformance()
    report.results.append(
        result("v2.datatypes.non_text", case="raw", measured={"fidelity": "exact"})
    )
    assert column(report, "Datatypes", "datatype") == ["INT8", "UINT64"]


def test_a_huge_number_stays_short():
    assert [number(value) for value in (1234567.8, 3.4e38)] == ["1,234,568", "3.4e+38"]
