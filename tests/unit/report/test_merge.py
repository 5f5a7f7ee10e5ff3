from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness.errors import HarnessError
from harness.reasons import Reason
from harness.report.baseline import against
from harness.report.files import read_report
from tests.support.reports import HOSTILE, KINDS, diff, load, result, save, suite, written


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


def test_a_parts_changes_survive_two_merges(harness):
    save("parts/alpha", against(suite(result(outcome="known")), suite(result()), None))
    harness("report parts --report once")
    save("load", against(load(p99=40), load(), None))
    printed = harness("report once load --report twice").output
    for text in (printed, *written("twice").values()):
        assert "p99 on alpha v2-rest" in text
        assert "accuracy.rows on alpha v2-rest: passed, now known" in text


def test_parts_are_titled_by_their_identity_in_every_format(harness):
    for folder, rate in (("cpu", 10), ("gpu", 10), ("fast", 99)):
        save(f"loads/{folder}", load(rate=rate))
    printed = harness("report loads --report all").output
    for text in (printed, *(t for name, t in written("all").items() if name != "report.json")):
        assert "v2-rest (rate 10, batch 1, json, data rows; gpu)" in text
        assert "v2-rest (rate 99, batch 1, json, data rows)" in text


def test_junit_names_are_unique_and_stable_and_each_problem_is_in_the_text(harness):
    names = []
    for run, order in (("run-1", ("a", "b")), ("run-2", ("b", "a"))):
        for kind, make in KINDS.items():
            for job in order:
                save(f"{run}/{job}/{kind}", make(HOSTILE + "\ufffe"))
        harness(f"report {run}/{order[0]} {run}/{order[1]} --report {run}-all")
        root = ElementTree.parse(f"{run}-all/junit.xml")
        names.append(sorted((c.get("classname"), c.get("name")) for c in root.iter("testcase")))
        problems = [*root.iter("failure"), *root.iter("error")]
        assert problems
        assert all(p.get("message") and p.text.startswith(p.get("message")) for p in problems)
    assert names[0] == names[1] == sorted(set(names[0]))
    assert not any("#" in name for _, name in names[0])


def test_a_reason_keeps_its_statements_through_a_merge(harness):
    save("load", load(verdict="fail", reason=Reason("refused", "HTTP 500", "Canary")))
    harness("report parts load absent --report all")
    harness("report all --without-rows --report bare")
    bare = read_report(Path("bare"))
    assert bare.reason.startswith("fail in load; cannot read absent: No such file")
    assert bare.parts[2].reason == bare.reports[1].reason == "HTTP 500: ..."
