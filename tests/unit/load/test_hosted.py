"""Load keeps its credentials fresh, and its connections open."""

import itertools

import pytest

from harness import connect
from harness.load import Fleet, Plan
from harness.load.launcher import Launcher
from harness.load.pool.workload import build_workload
from tests.support.fakes import Reply, fake_server
from tests.support.load import Front, measured, reaching
from tests.support.sigv4 import KEYS, is_signed


@pytest.mark.parametrize("client", ["tuned", "stock"])
@pytest.mark.parametrize("protocol", ["v2-rest", "v2-grpc"])
def test_a_refused_token_is_replaced_and_costs_no_error(load, tmp_path, protocol, client):
    front, revoked, turns = Front(), set(), itertools.count(1)

    def revoking(call):
        token = call.headers["authorization"]
        if next(turns) == 10:
            revoked.add(token)
        refusal = Reply("UNAUTHENTICATED" if protocol.endswith("grpc") else 401)
        return refusal if token in revoked else front.answer(call)

    with fake_server(tmp_path, protocols=[protocol], wrap=front) as fake:
        target = reaching(fake, auth={"bearer_command": "date +token-%s%N"})
        report = load(target, front.then(revoking), client=client)
    assert (report.errors, report.verified) == (0, 30) and report.generator.resent


@pytest.mark.parametrize("client", ["tuned", "stock"])
def test_tokens_that_are_all_refused_are_an_error_of_ours(load, tmp_path, client):
    with fake_server(tmp_path, protocols=["v2-rest"], wrap=(front := Front())) as fake:
        target = reaching(fake, auth={"bearer_command": "date +token-%s%N"})
        report = load(target, front.then(lambda _: Reply(401)), client=client)
    assert report.verdict == "error" and "credentials stopped working" in report.reason


def test_a_prepared_request_is_signed_afresh(tmp_path, monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    front, dates = Front(), {}

    def verifying(call):
        dates.setdefault(call.body, set()).add(call.headers["x-amz-date"])
        return front.answer(call) if is_signed(call, "eu-west-1") else Reply(403)

    plan = Plan(rate=20, duration_s=3, warmup_s=0)
    with (
        fake_server(tmp_path, protocols=["v2-rest"], wrap=front, rows=4) as fake,
        connect(reaching(fake, auth={"aws": {"region": "eu-west-1"}})) as client,
        Launcher(Fleet()) as launcher,
    ):
        workload = build_workload(client, plan)
        front.instead = verifying
        report = measured(launcher, client, plan, *workload)
    assert (report.errors, report.verified) == (0, 60) and max(map(len, dates.values())) > 1
