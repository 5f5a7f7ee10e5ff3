"""A run gets the variant that its checks need."""

import pytest

from harness.reference import default_server_names
from harness.reference.targets import with_variants


@pytest.mark.parametrize("checks", [["trace.*"], ["accuracy.*", "trace.continued"]])
def test_checks_that_need_a_variant_get_it(checks):
    servers = default_server_names()
    assert with_variants(servers, checks) == [f"{server}:tracing" for server in servers]


@pytest.mark.parametrize("checks", [[], ["*"], ["accuracy.*"], ["trace.*/seldon"]])
def test_other_runs_get_the_plain_server(checks):
    assert with_variants(["seldon"], checks) == ["seldon"]


def test_what_the_user_named_stays():
    words = ["seldon:workers", "mlserver", "mlserver:tracing", "kserve", "own.toml"]
    assert with_variants(words, ["trace.*"]) == words
