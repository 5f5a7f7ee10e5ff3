import io

import pytest
from rich.console import Console

from harness.report.conformance import print_report
from tests.support.reports import result, suite, timed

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


def table_lines(report, width):
    out = Console(file=io.StringIO(), width=width)
    print_report(report, out)
    text = out.file.getvalue()
    return text[text.index("\ncheck ") : text.index("The result is partial")].splitlines()


@pytest.mark.parametrize("width", [80, 120])
def test_a_large_run_ends_with_a_table_that_fits_a_screen(width):
    lines = table_lines(large_report(SERVERS), width)
    assert len(lines) < 30
    assert lines[1].split() == ["check", *SERVERS]
    assert any(line.startswith("v2.c3 ") and "1 failed" in line for line in lines)
    assert any(line.startswith("v2.* (49 others)") and "50 known" in line for line in lines)
    assert sum(line.count("0.8912") for line in lines) == 3
    assert sum(line.count("12.5 / 140.2") for line in lines) == 6


def test_servers_that_do_not_fit_side_by_side_get_another_table():
    servers = SERVERS | {f"{name}:two": endpoints for name, endpoints in SERVERS.items()}
    headings = [line.split() for line in table_lines(large_report(servers), 80)]
    assert [words[1:] for words in headings if words[:1] == ["check"]] == [
        list(servers)[:3],
        list(servers)[3:],
    ]
