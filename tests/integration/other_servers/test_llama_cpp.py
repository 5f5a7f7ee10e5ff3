"""From `init` to a verdict on llama.cpp's server, with no edit to the file that `init` writes."""

import json
from pathlib import Path

import pytest
import requests

from tests.integration.any_model.journey import init, load, passes, report_in
from tests.integration.other_servers.servers import llama_server

pytestmark = pytest.mark.other_servers

# The server rounds otherwise once a batch holds about 32 tokens, which four of these do.
TEXTS = [
    "The cat sleeps on the stairs.",
    "My plane is late again today.",
    "Most banks close at five.",
    "Her garden looks lovely in spring.",
    "It has rained for a week.",
    "Prices rose, and wages did not.",
]


@pytest.fixture(autouse=True)
def _texts(_in_empty_folder):
    Path("texts.txt").write_text("\n".join(TEXTS))


def passed_checks(family):
    passes("conformance", "target.toml", "--report", "report")
    results = report_in("report")["results"]
    passed = {each["check"] for each in results if each["outcome"] == "passed"}
    assert {"accuracy.rows", "consistency.concurrent"} <= passed
    return {check.partition(".")[2] for check in passed if check.startswith(f"{family}.")}


def test_embeddings(tmp_path):
    with llama_server(tmp_path, "sentence-transformers/all-MiniLM-L6-v2", "--embedding") as root:
        url = f"{root}/v1/embeddings"
        assert init(url, "--data", "texts.txt")["tolerance"]["atol"] < 0.002
        assert passed_checks("embeddings") == {"index", "base64", "single", "dimension"}
        load("embeddings", checked_against="self")
        # The server's own route nests its vectors otherwise.
        passes("diff", "target.toml", "target.toml", "--new-url", f"{root}/embeddings")
        for body in (json.dumps({"input": "word " * 600}), '{"input"'):
            assert requests.post(url, body, timeout=30).status_code == 500


def test_reranking_in_both_shapes(tmp_path):
    with llama_server(tmp_path, "cross-encoder/ms-marco-MiniLM-L6-v2", "--reranking") as root:
        init(f"{root}/rerank", "--data", "texts.txt")
        assert passed_checks("rerank") == {"index", "sorted", "top_n"}
        body = json.dumps({"query": "pets", "texts": TEXTS})
        Path("call.sh").write_text(f"curl {root}/rerank --json '{body}'")
        passes("init", "--curl", "call.sh", "--out", "tei.toml")
        assert 'encodings = ["texts"]' in Path("tei.toml").read_text()
        passes("diff", "target.toml", "tei.toml")
