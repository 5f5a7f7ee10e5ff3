"""The DataFrame checks pass on correct servers, however unusual, and each catches its fault."""

import pytest

from harness.clients import connect
from harness.data import load_data
from harness.errors import ConnectionLost, MalformedReply, Refused, TargetError
from harness.suite.checks.dataframe.contract import ask
from tests.proof.runner import (
    Trial,
    assert_all_pass,
    assert_caught,
    checks_without_fault,
    run_trials,
)
from tests.support.fakes import fake_server
from tests.support.fakes.dataframe import KEY
from tests.support.fakes.model import score


def trial(flags, checks="*", **options):
    names = tuple(f"dataframe.{name}" for name in ([checks] if isinstance(checks, str) else checks))
    return Trial(tuple(flags.split()), names, options)


FAULTS = {
    "drops_a_row": trial("drops_a_row", "reply"),
    "bare_nan": trial("bare_nan", "reply"),
    "plain_text": trial("plain_text", "content_type"),
    "routes_differ": trial("routes_differ", "orients"),
    "reverses_records": trial("reverses_records all_orients", "orients"),
    "lacks_an_orient": trial("dict_only all_orients", "orients"),
    "misreads_records": trial("reverses_records", "other_orients"),
    "sorts_labels_as_text": trial("sorts_labels_as_text", "labels"),
    "sorts_labels": trial("sorts_labels", "any_labels"),
    "lone_null_differs": trial("lone_null_differs", ("nulls", "any_null")),
    "null_crashes": trial("null_crashes", ("nulls", "any_null")),
    "empty_crashes": trial("empty_crashes", "empty"),
    "empty_gets_a_row": trial("empty_gets_a_row", "empty"),
    "errors_crash": trial("errors_crash", "refusal"),
    "wedges": trial("wedges", "refusal"),
    "errors_succeed": trial("errors_succeed", ("refusal", "error_status")),
    "details_succeed": trial("details_succeed", "error_status"),
    "error_pages": trial("error_pages", "error_body"),
    "silent_errors": trial("silent_errors", "error_body"),
    "fills_absent": trial(
        "fills_absent", ("refusal", "error_kind"), protocols=["dataframe", "v2-grpc"]
    ),
    "no_key_needed": trial("declares_key", "authorization"),
    "open_stream": trial("keyed open_stream declares_key", "authorization"),
    "stream_differs": trial("stream_differs", "stream"),
    "stream_cut": trial("stream_cut", "stream"),
    "stream_short": trial("stream_short", "stream"),
    "buffers": trial("buffers", "stream_timing"),
    "never_pauses": trial("never_pauses", "stream_timing"),
    "hides_failure": trial("hides_failure", ("stream_failure", "model_failure")),
    "all_floats": trial("all_floats", "values"),
    "guesses_types": trial("guesses_types", "values"),
}
SOUND = {
    "correct": trial("keyed declares_key all_orients", protocols=["dataframe", "v2-grpc"]),
    "labelled": trial("keeps_labels sorted_keys lines_out_of_order error_line vendor_type"),
    "terse": trial("bare_list bare_lines no_last_newline text_errors dict_only refuses_empty"),
    "records": trial("record_replies rows_per_line blank_lines splits_lines"),
    "split": trial("split_replies keeps_labels"),
    "frames": trial("frame_replies rows_per_line"),
    "record_lines": trial("frame_replies keeps_labels record_lines"),
    "in_fives": trial("rows_per_line sorted_keys"),
    "nested": trial("nested_reply", outputs=["risk"], probes=None),
    "strict": trial(
        "refuses_nulls", "any_null", data=[{"file": "strict.csv", "ignore": ["expected", "label"]}]
    ),
    "one_row_at_a_time": trial("", max_batch=1, probes=None),
}
UNDECLARED = {"undeclared": trial("", dataframe=None, probes=None)}


def _write_rows_with_nulls(file):
    cells = [(round(row / 3 - 1, 2), 20 + 3 * row, "Lima") for row in range(12)]
    lines = [f"{size},{age},{city},{score(size, age, city)}" for size, age, city in cells]
    lines[7:7] = [f",30,Oslo,{score(0, 30)}", f"1.5,40,,{score(1.5, 40, None)}"]
    file.write_text("\n".join(["size,age,city,expected", *lines]))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataframe")
    _write_rows_with_nulls(folder / "nulls.csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FRAME_KEY", KEY)
        return run_trials(
            folder,
            SOUND | UNDECLARED | FAULTS,
            protocols=["dataframe"],
            data=[{"file": "nulls.csv", "expected": "expected"}],
        )


@pytest.mark.parametrize("name", SOUND)
def test_a_correct_server_passes(results, name):
    has_probes = "probes" not in SOUND[name].options
    assert_all_pass([r for r in results[name] if has_probes or "probe model" not in r.message])


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(results, name):
    assert_caught(results[name], FAULTS[name])


def test_every_check_has_a_fault():
    assert checks_without_fault(FAULTS, "dataframe.*") == []


def test_every_check_is_seen_to_pass(results):
    passed = {result.check for result in results["correct"]}
    missed = {check for fault in FAULTS.values() for check in fault.checks} - passed
    assert missed == {"dataframe.other_orients"}  # it declares every orient


def test_what_is_not_declared_is_unsupported(results):
    unsupported = {r.check for r in results["undeclared"] if r.outcome == "unsupported"}
    names = "stream stream_timing stream_failure values number_types model_failure"
    assert unsupported == {f"dataframe.{name}" for name in names.split()}


def test_a_server_that_a_bad_request_wedges_fails_outright(results):
    assert results["wedges"][0].outcome == "failed"
    assert {result.outcome for result in results["errors_crash"]} == {"warned"}


def test_the_key_is_in_no_result(results):
    assert KEY not in repr(results)


@pytest.mark.parametrize(
    ("flag", "error", "words"),
    [
        ("stream_cut", ConnectionLost, "broke the connection"),
        ("stream_short", MalformedReply, "ended after 3 answers for 4 rows"),
        ("keyed", Refused, "no key"),
    ],
)
def test_the_client_takes_no_partial_stream_for_an_answer(tmp_path, flag, error, words):
    with fake_server(tmp_path, protocols=["dataframe"], rows=4) as fake:
        target = fake.target
        data = load_data(target.data_named())
        with connect(target, target.endpoint()) as client:
            [streamed] = ask(client, data.rows, path=target.dataframe.stream_path).values()
            [expected] = data.expected.values()
            assert streamed.ravel().tolist() == pytest.approx(expected.tolist())
            fake.model.flags.add(flag)
            with pytest.raises(error, match=words):
                ask(client, data.rows, path=target.dataframe.stream_path)


def test_a_route_must_be_a_whole_path(tmp_path):
    routes = {"stream_path": "predict_stream"}
    with (
        fake_server(tmp_path, protocols=["dataframe"], dataframe=routes) as fake,
        pytest.raises(TargetError, match="stream_path: give a whole path"),
    ):
        _ = fake.target
