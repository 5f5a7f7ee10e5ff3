from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness.errors import HarnessError
from harness.report.files import read_report
from tests.support.reports import diff, load, result, save, suite, written


@pytest.fixture(autouse=True)
def two_passing_parts(own_folder_and_secrets):
    for name in ("alpha", "beta"):
        save(f"parts/{name}", suite(result(target=name)))


def test_conformance_parts_become_one_matrix(harness):
    assert harness("report parts --expect 2 --report all").exit_code == 0
    merged = read_report(Path("all"))
    assert (merged.kind, [r.target for r in merged.results]) == ("conformance", ["alpha", "beta"])
    assert [part.source for part in merged.parts] == ["parts/alpha", "parts/beta"]


def test_targets_of_one_name_stay_apart(harness):
    save("parts/newer", suite(result(outcome="failed")))
    assert harness("report parts --report all").exit_code == 1
    names = [target.name for target in read_report(Path("all")).targets]
    assert names == ["alpha (alpha)", "beta", "alpha (newer)"]


@pytest.mark.parametrize(
    "arguments",
    [
        "parts --expect 3",
        "parts/alpha --expect 2",
        "parts/alpha parts/alpha/report.json --expect 2",
        "parts absent",
        "parts empty",
        "matrix",
        "parts cut",
        "parts hollow",
        "absent empty",
    ],
)
def test_a_missing_or_broken_part_is_an_error_in_every_file(harness, arguments):
    save("matrix/alive", suite(result()))
    for name in ("empty", "cut", "matrix/died"):
        Path(name).mkdir()
    Path("cut/report.json").write_text(written("parts/alpha")["report.json"][:-20])
    save("hollow", suite(result(target="gamma")).model_copy(update={"results": []}))
    assert harness(f"report {arguments} --report all").exit_code == 2
    files = written("all")
    assert "ERROR" in files["summary.md"].splitlines()[0]
    assert "<title>ERROR" in files["report.html"]
    assert ElementTree.fromstring(files["junit.xml"]).findall(".//error")
    assert harness("report all").exit_code == 2
    assert harness("report all parts").exit_code == 2


def test_a_failure_outranks_a_missing_part_and_both_are_named(harness):
    save("diff", diff())
    run = harness("report parts diff absent")
    assert run.exit_code == 1
    assert "FAIL: fail in diff; cannot read absent" in run.output


def test_an_earlier_merge_does_not_stand_in_for_a_part(harness):
    assert harness("report parts --expect 2 --report parts/all").exit_code == 0
    Path("parts/beta/report.json").unlink()
    assert harness("report parts --expect 2 --report parts/all").exit_code == 2


def test_a_folder_without_any_report_is_an_error(harness):
    Path("empty").mkdir()
    with pytest.raises(HarnessError, match=r"cannot read empty/report\.json"):
        harness("report empty")


def test_other_kinds_are_kept_whole(harness):
    save("parts/load", load(verdict="inconclusive"))
    assert harness("report parts --report all").exit_code == 3
    merged = read_report(Path("all"))
    assert [merged.kind, *(r.kind for r in merged.reports)] == ["merged", "conformance", "load"]
    assert "Load on alpha v2-rest" in written("all")["summary.md"]
