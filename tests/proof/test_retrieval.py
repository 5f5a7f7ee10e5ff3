"""The checks of embeddings and reranking catch their faults, and blame nothing that is legal."""

import json

import pytest

from harness.results.conformance import Settings
from harness.suite.runner.launcher import run_suite
from harness.target import make_target
from tests.support.fakes.retrieval import retrieval_server

FAULTS = {
    "zero_index": "embeddings.index",
    "turned_index": "embeddings.index",
    "big_endian": "embeddings.base64",
    "single_differs": "embeddings.single",
    "short_vectors": "embeddings.dimension",
    "rank_as_index": "rerank.index",
    "counts_from_one": "rerank.index",
    "unsorted": "rerank.sorted",
    "cuts_first": "rerank.top_n",
}
LACKING = {
    "embeddings": {"sound": "", "any_order": "", "ignores": "base64", "plain": "base64 single"},
    "rerank": {
        "sound": "",
        "near_ties": "",
        "rounds_by_place": "",
        "ignores": "top_n",
        "plain": "top_n",
    },
}
"""For each legal server, the checks of the features that it lacks."""
LEGAL = [(family, flag) for family, flags in LACKING.items() for flag in flags]
TEXTS = [f"text {'long ' * n}{n}" for n in range(8)]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("retrieval")
    rows = {
        "embeddings": [{"text": text} for text in TEXTS],
        "rerank": [{"query": text, "documents": TEXTS[: 4 + n]} for n, text in enumerate(TEXTS)],
    }
    for family, lines in rows.items():
        (folder / f"{family}.jsonl").write_text("\n".join(map(json.dumps, lines)))
    servers = [(check.partition(".")[0], flag) for flag, check in FAULTS.items()]
    with retrieval_server() as url:
        targets = [
            make_target(
                {
                    "name": f"{family}-{flag}",
                    "endpoints": [{"protocol": family, "url": f"{url}/{flag}/{route}"}],
                    "data": [{"file": folder / f"{family}.jsonl"}],
                }
            )
            for family, flag in [*servers, *LEGAL, *((family, "constant") for family in rows)]
            for route in ["rerank" if family == "rerank" else "v1/embeddings"]
        ]
        report = run_suite(targets, Settings(), [f"--harness-check={family}.*" for family in rows])
    return {
        t.name: {r.check: r.outcome for r in report.results if r.target == t.name} for t in targets
    }


@pytest.mark.parametrize(("flag", "check"), FAULTS.items())
def test_a_fault_gives_one_finding(outcomes, flag, check):
    found = outcomes[f"{check.partition('.')[0]}-{flag}"]
    assert {c: o for c, o in found.items() if o in ("failed", "error")} == {check: "failed"}


@pytest.mark.parametrize(("family", "flag"), LEGAL)
def test_a_legal_server_passes_what_it_offers(outcomes, family, flag):
    found, lacking = outcomes[f"{family}-{flag}"], LACKING[family][flag].split()
    assert len(found) >= 3
    assert found == {
        c: "unsupported" if c.partition(".")[2] in lacking else "passed" for c in found
    }


@pytest.mark.parametrize("family", LACKING)
def test_a_constant_server_passes_nothing(outcomes, family):
    assert set(outcomes[f"{family}-constant"].values()) == {"inconclusive"}
