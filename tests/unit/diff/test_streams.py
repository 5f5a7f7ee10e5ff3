import pytest

from harness.diff.recorder import record
from harness.diff.run import run_diff
from harness.errors import HarnessError
from tests.support.fakes.streams import stream_server


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streams")
    with (
        stream_server(folder, "mlserver", name="old") as old,
        stream_server(folder, "triton", name="new") as new,
    ):
        record(old.target, folder / "old.parquet")
        yield {"server": old.target, "recording": folder / "old.parquet"}, new


@pytest.mark.parametrize("kind", ["server", "recording"])
def test_streamed_answers_are_compared_and_a_new_dialect_is_a_warning(servers, kind):
    olds, new = servers
    report = run_diff(olds[kind], new.target, new_endpoint="v2-grpc")
    assert (report.verdict, report.rows, report.differing) == ("pass", 6, 0)
    assert any("dialect mlserver and NEW in the dialect triton" in n for n in report.notes)
    new.model.flags.add("drops_an_event")
    report = run_diff(olds[kind], new.target)
    new.model.flags.clear()
    assert (report.verdict, report.differing) == ("fail", 3)


def test_the_same_dialect_is_no_warning(servers):
    olds, _ = servers
    assert not [note for note in run_diff(*olds.values()).notes if "dialect" in note]


def test_a_stream_beside_the_plain_call_is_compared_on_request(tmp_path):
    with (
        stream_server(tmp_path, "triton", model="risk", name="old") as old,
        stream_server(tmp_path, "triton", "streams_other_answers", model="risk") as new,
    ):
        plain = run_diff(old.target, new.target)
        assert plain.verdict == "pass" and "give --stream" in plain.notes[0]
        streamed = run_diff(old.target, new.target, stream=True)
        assert (streamed.verdict, streamed.new.title) == ("fail", "fake (v2-rest, streamed)")
        record(old.target, file := tmp_path / "old.parquet", stream=True)
        assert [run_diff(file, side.target).verdict for side in (old, new)] == ["pass", "fail"]
        undeclared = old.target.model_copy(update={"stream": None})
        with pytest.raises(HarnessError, match="neither side streams"):
            run_diff(undeclared, undeclared, stream=True)
