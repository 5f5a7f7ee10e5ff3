import io

import pytest
from rich.console import Console

from harness.report.formats.html import html_page
from harness.report.formats.markdown import markdown_summary
from harness.report.formats.terminal import print_report
from harness.results.base import Verdict
from harness.results.load import Usage
from tests.support.reports import capacity, diff, result, suite, timed

SERVERS = {
    "mlserver": ("v2-rest", "v2-grpc"),
    "seldon": ("seldon-rest", "seldon-grpc"),
    "ray_serve": ("dataframe", "v2-grpc"),
}


def large_report(servers):
    results = []
    for target, endpoints in servers.items():
        for endpoint in endpoints:
            place = {"target": target, "endpoint": endpoint}
            results += [
                result(measured={"accuracy": 0.8912}, **place),
                timed(12.5, 140.25, **place),
            ]
            for number in range(75):
                outcome = ("passed", "known", "unsupported")[number % 3]
                results.append(result(f"{endpoint.split('-')[0]}.c{number}", outcome, **place))
    return suite(*results, result("v2.c3", "failed", "mlserver", case="one", message="it broke"))


def printed(report, width=80):
    out = Console(file=io.StringIO(), width=width)
    print_report(report, out)
    return out.file.getvalue()


def table_lines(report, width):
    text = printed(report, width)
    table = text[text.index("\nChecks\n") + 1 : text.index("What you could turn on")]
    return [line.strip() for line in table.splitlines()]


@pytest.mark.parametrize("width", [80, 120])
def test_a_large_run_has_a_table_that_fits_a_screen(width):
    report = large_report(SERVERS)
    lines = table_lines(report, width)
    assert len(lines) < 30
    assert lines[1].split() == ["check", *SERVERS]
    assert any(line.startswith("v2.c3 ") and "1 failed" in line for line in lines)
    assert any(line.startswith("v2.* (49 others)") and "50 known" in line for line in lines)
    assert " ".join(printed(report, width).split()).count("0.8912 12.5 140") == 6


def test_servers_that_do_not_fit_side_by_side_get_another_table():
    servers = SERVERS | {f"{name}:two": endpoints for name, endpoints in SERVERS.items()}
    headings = [line.split() for line in table_lines(large_report(servers), 80)]
    assert [words[1:] for words in headings if words[:1] == ["check"]] == [
        list(servers)[:3],
        list(servers)[3:],
    ]


@pytest.mark.parametrize("draw", [printed, markdown_summary, html_page])
@pytest.mark.parametrize("confirmed", [True, False])
def test_every_format_marks_an_unconfirmed_capacity(draw, confirmed):
    report = capacity()
    report.searches[0].confirmed = confirmed
    assert ("200 requests/s (unconfirmed)" in draw(report)) != confirmed


def test_the_terminal_leaves_detail_to_the_page_and_ends_with_the_conclusion():
    report = diff("x" * 99)
    report.worst *= 12
    report.causes = ["The classes are in another order."]
    text = printed(report, 400)
    assert text.count("'xxx") == 30 and "x" * 99 + "'" not in text
    assert "and 2 more" in text and "Environment" not in text
    assert text.endswith(f"Likely cause\n  {report.causes[0]}\n\nFAIL: 3 of 40 rows differ\n")


def test_a_table_that_is_too_wide_wraps_between_words():
    report = capacity(name="ray_serve", rps=12_000)
    changes = {"verdict": Verdict.INCONCLUSIVE, "limit": "generator", "confirmed": False}
    usage = Usage(cpu_cores=1.2, memory_mb=1234)
    report.searches[0] = report.searches[0].model_copy(update=changes | {"server_usage": usage})
    words = printed(report).partition("\nCapacity\n")[2].split()
    assert {"inconclusive", "(unconfirmed)", "generator", "1,234"} <= set(words)
