"""A file or a target that does not fit its model is named as the cause. The server is not."""

import json
from pathlib import Path

import numpy as np
import pytest

from harness import (
    HarnessError,
    Verdict,
    compare_answers,
    connect,
    load_data,
    load_target,
    make_target,
    run_diff,
)
from harness.asking.advice import rounding_advice
from harness.asking.choosing import ask
from harness.asking.preflight import make_contact
from harness.errors import Refused, TargetError
from harness.target.model import Tolerance
from tests.support.command import harness
from tests.support.fakes import PROTOCOLS, fake_server
from tests.support.fakes.serving import Reply, http_server, json_reply

SHEET = "Trip Miles ;Expected\n" + "".join(f"{n},5;{2 * n + 1}\n" for n in range(12))


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sheet.csv").write_text(SHEET)
    Path("clean.csv").write_text(SHEET.replace("Trip Miles ", "trip_miles"))


def doubler(*, lenient=False, most=256, answer=int):
    def reply(request):
        frame = json.loads(request.body or "{}")
        if request.path != "/score" or "data" in frame or not frame:
            return Reply(404, b"")
        if "trip_miles" not in frame:
            zeros = [0 for _ in next(iter(frame.values()))] if lenient else None
            return json_reply({"predictions": zeros}) if lenient else Reply(400, b"no column")
        if len(frame["trip_miles"]) > most:
            return Reply(413, b"too many")
        return json_reply(
            {"predictions": [answer(int(2 * m)) for m in frame["trip_miles"].values()]}
        )

    return http_server(reply)


def target_of(url, file, **keys):
    endpoint = {"protocol": "dataframe", "url": f"{url}/score"}
    data = {"file": file, "expected": "expected"}
    return make_target({"name": "t", "endpoints": [endpoint], "data": [data]} | keys)


def initialised(url, file):
    ended = harness("init", f"{url}/score", "--data", file)
    assert ended.code == 0, ended.text
    return load_target("target.toml")


def test_a_respelled_header_works_or_is_named_on_every_protocol(tmp_path):
    with fake_server(tmp_path) as fake:
        file = tmp_path / "fake.csv"
        file.write_text(file.read_text("utf-8").replace("size,age", "Size, AGE ", 1), "utf-8")
        data = load_data(fake.target.data[0])
        for protocol in PROTOCOLS:
            with connect(fake.target, protocol) as client:
                if protocol.startswith("v2"):
                    assert len(next(iter(client.predict(data).outputs.values()))) == len(data)
                    continue
                with pytest.raises(HarnessError, match=r'columns = \["size", "age", "city"\]'):
                    make_contact(client, data)


@pytest.mark.parametrize("lenient", [False, True])
def test_init_finds_the_models_spelling(lenient):
    with doubler(lenient=lenient) as url:
        assert initialised(url, "sheet.csv").data[0].columns == ("trip_miles",)


def test_diff_names_the_header_when_a_model_ignores_unknown_columns():
    with doubler() as old_url, doubler(lenient=True) as new_url:
        data = {"file": "sheet.csv", "expected": "expected", "columns": ["trip_miles"]}
        report = run_diff(target_of(old_url, "", data=[data]), target_of(new_url, "sheet.csv"))
    assert report.verdict == Verdict.FAIL
    assert any("NEW" in note and "'Trip Miles'" in note for note in report.notes)


@pytest.mark.parametrize("most", [1, 5, 100])
def test_init_finds_the_largest_batch(most):
    with doubler(most=most) as url:
        assert initialised(url, "clean.csv").max_batch == most


def test_a_limit_on_batches_is_a_fault_only_against_a_declared_one():
    with doubler(most=5) as url:
        silent, declared = target_of(url, "clean.csv"), target_of(url, "clean.csv", max_batch=12)
        data = load_data(silent.data[0])
        with connect(silent) as client, pytest.raises(HarnessError, match="max_batch = 5 "):
            ask(client, data, "dict")
        with connect(declared) as client, pytest.raises(Refused):
            ask(client, data, "dict")


def test_text_labels_that_look_like_numbers():
    with doubler(answer=str) as url:
        target = target_of(url, "clean.csv")
        with connect(target) as client, pytest.raises(HarnessError, match="under `text`"):
            make_contact(client, load_data(target.data[0]))
        assert load_data(initialised(url, "clean.csv").data[0]).expected["Expected"][0] == "1"


@pytest.mark.parametrize("cell", ['"[0.25, 0.75]"', "75%"])
def test_expected_numbers_that_were_saved_as_text(cell):
    Path("text.csv").write_text(f"trip_miles,expected\n1.5,{cell}\n")
    with doubler() as url:
        target = target_of(url, "text.csv")
        with connect(target) as client, pytest.raises(HarnessError, match="one plain number"):
            make_contact(client, load_data(target.data[0]))


def test_init_finds_the_expected_column_of_a_vector():
    with doubler(answer=lambda value: [-value, value]) as url:
        target = initialised(url, "clean.csv")
        data = load_data(target.data[0])
        with connect(target) as client:
            assert compare_answers(data.expected, client.predict(data).outputs).same


@pytest.mark.parametrize(("off", "advised"), [(0.334, True), (0.35, False)])
def test_init_says_when_rounding_explains_wrong_answers(off, advised):
    Path("round.csv").write_text("trip_miles,expected\n1.5,3.33\n2.5,5.33\n")
    with doubler(answer=lambda value: value + off) as url:
        said = " ".join(harness("init", f"{url}/score", "--data", "round.csv").text.split())
    assert "not with the expected answers" in said
    assert ("atol = 0.01 " in said) == advised


@pytest.mark.parametrize(("error", "advice"), [(3e-4, "atol = 0.001 in"), (0.2, ""), (np.nan, "")])
def test_only_small_errors_point_to_the_tolerance(error, advice):
    expected = {"score": np.array([0.123456789, 0.987654321])}
    said = rounding_advice(expected, {"score": expected["score"] + error}, Tolerance())
    assert advice in said and bool(said) == bool(advice)


def test_a_rate_limit_is_not_taken_for_a_misspelled_column():
    replies = iter([Reply(429)])
    with http_server(lambda _: next(replies, json_reply({"predictions": [1]}))) as url:
        target = target_of(url, "sheet.csv")
        with connect(target) as client:
            assert make_contact(client, load_data(target.data[0])).failure is None


def test_a_mistyped_reply_path_is_the_targets_fault(tmp_path):
    with fake_server(tmp_path, protocols=["dataframe"]) as fake:
        endpoint = fake.target.endpoint().model_copy(update={"reply_path": "predictoins"})
        with connect(fake.target, endpoint) as client, pytest.raises(TargetError, match="reply_pa"):
            make_contact(client, load_data(fake.target.data[0]))
