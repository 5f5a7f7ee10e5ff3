"""`init` needs only the route and a file of texts for embeddings and reranking."""

import json
import time
from pathlib import Path

import pytest

from harness.target import load_target
from tests.support.command import harness
from tests.support.fakes.retrieval import retrieval_server, vector
from tests.support.fakes.serving import Reply, http_server, json_reply
from tests.unit.init.test_init import answered, in_empty_folder, init, refused  # noqa: F401

TEXTS = [f'Hello, "number" {n}' for n in range(8)]


@pytest.fixture(scope="module")
def url():
    with retrieval_server() as served:
        yield served


@pytest.fixture(autouse=True)
def _texts(in_empty_folder):  # noqa: F811
    Path("texts.txt").write_text("\n".join(TEXTS))


@pytest.mark.parametrize(
    ("route", "encoding", "model"),
    [
        ("any_order/v1/embeddings", "input", ""),
        ("needs_model/v1/embeddings", "input", "mini"),
        ("tei/embed", "inputs", ""),
    ],
)
def test_each_text_gets_its_vector(url, route, encoding, model):
    init(f"{url}/{route}", "--data", "texts.txt")
    target, _, answers = answered()
    assert (target.endpoint().protocol, *target.endpoint().encodings, target.model) == (
        "embeddings",
        encoding,
        model,
    )
    assert answers["embedding"].tolist() == list(map(vector, TEXTS))


def test_the_two_shapes_of_reranking_are_compared(url, load):
    for name in ("sound", "tei", "rank_as_index"):
        init(f"{url}/{name}/rerank", "--model", "m", "--data", "texts.txt", "--out", f"{name}.toml")
    target, data, _ = answered("tei.toml")
    assert (target.endpoint().protocol, *target.endpoint().encodings) == ("rerank", "texts")
    assert TEXTS[0] == data.rows.record(0)["query"] in data.rows.record(0)["documents"]
    assert harness("diff", "sound.toml", "tei.toml").code == 0
    assert harness("diff", "sound.toml", "rank_as_index.toml").code == 1
    report = load(load_target("sound.toml"), client="tuned")
    assert (report.wrong, report.errors, report.verified) == (0, 0, 30), report.reason


def slow_embedder(seconds_for):
    def answer(call):
        if call.path != "/embed":
            return Reply(404)
        texts = json.loads(call.body)["input"]
        time.sleep(seconds_for(len(texts)))
        return json_reply(list(map(vector, texts)))

    return http_server(answer)


def test_a_slow_model_gets_batches_that_it_answers_in_time():
    sizes = []
    with slow_embedder(lambda count: sizes.append(count) or count / 100) as served:
        init(f"{served}/embed", "--data", "texts.txt", "--timeout", "1.5s")
    assert max(sizes) == load_target("target.toml").max_batch <= 64


def test_a_timeout_ends_the_guessing():
    with slow_embedder(lambda count: 0.6) as served:
        assert "raise --timeout" in refused(
            f"{served}/embed", "--data", "texts.txt", "--timeout", "0.5s"
        )


def test_the_refusal_is_that_of_the_route_s_own_protocol():
    with http_server(lambda call: Reply(400 if call.path == "/embed" else 404)) as served:
        assert "as embeddings: " in refused(f"{served}/embed", "--data", "texts.txt")


@pytest.mark.parametrize("route", ["v1/embeddings", "rerank"])
@pytest.mark.parametrize("flag", ["sound", "rounds_by_place", "leaks"])
def test_only_rounding_earns_a_tolerance(url, flag, route):
    said = init(f"{url}/{flag}/{route}", "--data", "texts.txt")
    atol = load_target("target.toml").tolerance.atol
    assert ("Set tolerance" in said) == (1e-3 < atol < 5e-3) == (flag == "rounds_by_place")
