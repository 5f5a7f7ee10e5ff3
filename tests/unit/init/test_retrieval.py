"""`init` needs only the route and a file of texts for embeddings and reranking."""

from pathlib import Path

import pytest

from harness.target import load_target
from tests.support.command import harness
from tests.support.fakes.retrieval import retrieval_server, vector
from tests.unit.init.test_init import answered, in_empty_folder, init  # noqa: F401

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
