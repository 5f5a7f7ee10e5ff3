"""Answers that cross between two models of one server are caught."""

import time
from dataclasses import replace

import pytest

from harness.results.conformance import Settings
from harness.suite.runner.launcher import run_suite
from harness.target import load_target
from tests.proof.runner import Trial, assert_caught
from tests.support.fakes import fake_server
from tests.support.fakes.model import Model
from tests.support.fakes.v2 import V2

FAULTS = {"one_buffer": Trial(checks=("isolation.models",))}
SERVERS = {"apart": ["inverted"], "one_buffer": ["inverted"], "twins": []}
"""The flags of each server's second model."""


def two_models(name):
    """Serves the second model below /second, and to requests with the header `x-model`."""
    second, buffer = V2(Model(SERVERS[name])), {}

    def wrap(answer):
        def route(call):
            path = call.path.removeprefix("/second")
            model = (
                answer
                if path == call.path and "x-model" not in call.headers
                else getattr(second, answer.__name__)
            )
            reply = model(replace(call, path=path))
            if name != "one_buffer" or not path.lower().endswith("infer"):
                return reply
            buffer[answer] = reply
            time.sleep(0.005)
            return buffer[answer]

        return route

    return wrap


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder, options = tmp_path_factory.mktemp("isolation"), {"protocols": ["v2-rest", "v2-grpc"]}

    def serve(name):
        return fake_server(folder, name=name, wrap=two_models(name), rows=6, max_batch=1, **options)

    with serve("apart") as apart, serve("one_buffer") as crossing, serve("twins") as twins:
        targets = []
        for fake in (apart, crossing, twins):
            text = fake.file.read_text().replace(f'"{fake.file.stem}"', f'"{fake.file.stem}_2"')
            for url in fake.urls.values():
                by_header = f'"{url}", headers = {{ x-model = "second" }}'
                text = text.replace(f'"{url}"', by_header if fake is apart else f'"{url}/second"')
            (second := fake.file.with_stem(f"{fake.file.stem}_2")).write_text(text)
            targets += [fake.target, load_target(second)]
        report = run_suite(targets, Settings(), ["--harness-check=isolation.*"])
    return {name: [r for r in report.results if r.target.startswith(name)] for name in SERVERS}


def test_models_that_stay_apart_pass(results):
    assert [result.standing for result in results["apart"]] == ["passed"] * 4


@pytest.mark.parametrize("protocol", ["v2-rest", "v2-grpc"])
def test_a_buffer_that_models_share_is_caught(results, protocol):
    own = [result for result in results["one_buffer"] if result.protocol == protocol]
    assert_caught(own, FAULTS["one_buffer"])


def test_models_with_the_same_answers_prove_nothing(results):
    assert {result.standing for result in results["twins"]} == {"observed"}
