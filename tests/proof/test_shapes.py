"""Every command on models whose rows are not one matrix, and the faults that must still show."""

from contextlib import ExitStack

import pytest

from harness.results.conformance import Settings
from harness.suite.runner.launcher import run_suite
from tests.proof.runner import Trial, assert_all_pass, assert_caught
from tests.support.command import harness
from tests.support.fakes.shapes import MODELS, shaped_server

_SOUND = {name: (name, (), {}) for name in MODELS} | {
    "binary": ("tagger", (), {"encodings": ["binary"], "outputs": ["y"]}),
}
_SERVERS = _SOUND | {
    "reversed": ("tagger", ("reversed",), {}),
    "all_lengths_differ": ("tagger", ("reversed",), {"rows": range(3)}),
    "misspelled": ("tagger", ("misspelled_outputs",), {"outputs": ["y"]}),
}
_CHECKS = {
    "reversed": ["consistency.row_order", "consistency.batch_size", "consistency.resize"],
    "all_lengths_differ": ["consistency.row_order"],
    "misspelled": ["consistency.repeat", "v2.outputs.*", "v2.metadata.replies"],
}
# The other checks on bad requests judge the same replies again.
_USUAL = [
    "consistency.row_order",
    "accuracy.*",
    *(f"v2.{family}.*" for family in ("binary", "tensor", "outputs", "parameters")),
    *("v2.infer.reply", "v2.metadata.replies", "v2.errors.refused"),
]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    with ExitStack() as stack:
        targets = [
            stack.enter_context(shaped_server(folder, model, *flags, name=name, **keys)).target
            for name, (model, flags, keys) in _SERVERS.items()
        ]
        chosen = [f"--harness-check={c}/{n}" for n in _SERVERS for c in _CHECKS.get(n, _USUAL)]
        report = run_suite(targets, Settings(disruptive=True), chosen)
    return {name: [r for r in report.results if r.target == name] for name in _SERVERS}


def outcomes(results, check):
    return {result.outcome for result in results if result.check == check}


@pytest.mark.parametrize("name", _SOUND)
def test_a_sound_server_is_not_blamed(results, name):
    assert_all_pass(results[name], allow=("unsupported", "observed"))
    assert "passed" in outcomes(results[name], "v2.errors.refused")
    has_batches = MODELS[_SOUND[name][0]].keys.get("batch_axis", True)
    wanted = "passed" if has_batches else "unsupported"
    assert outcomes(results[name], "consistency.row_order") == {wanted}


def test_rows_of_mixed_length_still_show_a_reversed_batch(results):
    assert_caught(results["reversed"], Trial(checks=_CHECKS["reversed"]))


def test_rows_that_never_share_a_request_do_not_pass_the_check_of_order(results):
    assert outcomes(results["all_lengths_differ"], "consistency.row_order") == {"unsupported"}
    assert "no two rows can share a request" in results["all_lengths_differ"][0].message


def test_an_output_may_be_spelled_as_replies_spell_it(results):
    assert_all_pass(results["misspelled"], allow=("unsupported", "observed", "warned"))
    assert outcomes(results["misspelled"], "v2.metadata.replies") == {"warned"}


@pytest.mark.parametrize("model", ["graph", "detector", "tagger", "optional", "bf16"])
def test_a_recording_matches_the_server_that_made_it(tmp_path, model):
    with shaped_server(tmp_path, model) as fake:
        recorded = harness("record", fake.file, "--out", tmp_path / "old.parquet")
        assert recorded.code == 0, recorded.text
        compared = harness("diff", tmp_path / "old.parquet", fake.file)
    assert compared.code == 0, compared.text


def test_diff_stacks_rows_of_one_length(tmp_path):
    with (
        shaped_server(tmp_path, "tagger", name="old") as old,
        shaped_server(tmp_path, "tagger", "reversed", name="new") as new,
    ):
        assert harness("diff", old.file, new.file).code == 1
    assert set(old.model.batches) == {1, 4}


@pytest.mark.parametrize(("flags", "code"), [((), 0), (("reversed",), 1)])
def test_load_sends_binary_batches_of_rows_of_mixed_length(tmp_path, flags, code):
    with shaped_server(tmp_path, "tagger", *flags, encodings=["binary"]) as fake:
        ended = harness("load", fake.file, "--batch=3", "--concurrency=1", "--duration=0.5s")
    assert ended.code == code, ended.text
    assert fake.model.batches.count(3) > 6
