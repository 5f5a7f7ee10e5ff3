"""The lifecycle checks pass on a correct server, and each fails on a planted fault."""

import pytest

from tests.proof.runner import Trial, assert_all_pass, assert_caught, run_trials
from tests.support.fakes import PROTOCOLS
from tests.support.fakes.lifecycle import LIMIT_MB, history

LIFE = {"burst": 8, "max_request_mb": LIMIT_MB}
BOTH_TRANSPORTS = ("seldon-rest", "v2-grpc")
REST = ("seldon-rest",)
QUICK = {"recover": 0.2}


def trial(flag, *checks, protocols=BOTH_TRANSPORTS, life=None, **options):
    return Trial(
        (flag,) if flag else (),
        tuple(f"lifecycle.{check}" for check in checks),
        {"protocols": protocols, "life": LIFE | (life or {}), "rows": 6} | options,
    )


def restart_only(name):
    return {"start": None, "stop": None, "start_broken": None} | {
        "restart": f"echo start >> {name}.state"
    }


FAULTS = {
    "ready_too_soon": trial("ready_too_soon", "ready"),
    "ready_too_soon_in_restart": trial(
        "ready_too_soon",
        "ready",
        protocols=REST,
        life=restart_only("ready_too_soon_in_restart"),
    ),
    "loads_lazily": trial("loads_lazily", "broken_model"),
    "stale_when_stopping": trial("stale_when_stopping", "shutdown"),
    "drops_when_stopping": trial(
        "drops_when_stopping", "drain", protocols=REST, life={"drains": True}
    ),
    "stuck_after_cancel": trial("stuck_after_cancel", "cancellation", life=QUICK),
    "cancel_hits_others": trial("cancel_hits_others", "cancellation"),
    "stuck_after_burst": trial("stuck_after_burst", "overload", life=QUICK),
    "sheds_as_bad_request": trial("sheds_as_bad_request", "overload_status"),
    "stuck_after_large": trial("stuck_after_large", "message_size", life=QUICK),
    "low_limit": trial("low_limit", "message_size"),
    "garbled_metrics": trial("garbled_metrics", "metrics_scrape"),
    "page_per_worker": trial("page_per_worker", "metrics_scrape"),
    "racy_counter": trial("racy_counter", "metrics_exact"),
    "swaps_replies": trial("swaps_replies", "batch_rows", "batch_tags"),
    "bad_spoils_batch": trial("bad_spoils_batch", "batch_isolation"),
}
LEGAL = {
    "sheds_load": trial("sheds_load", "overload*", "batch_rows", "metrics_exact"),
    "unpromised_limit": trial("low_limit", "message_size", life={"max_request_mb": None}),
    "unpromised_drain": trial("drops_when_stopping", "shutdown", "drain", protocols=REST),
    "random_model": trial("random", "overload", "batch_isolation", deterministic=False),
    "restarted": trial(None, "ready", "shutdown", life=restart_only("restarted")),
}
OTHERS = {
    "sheds_nearly_all": trial("sheds_nearly_all", "batch_rows", protocols=REST),
    "correct": trial(None, "*", protocols=PROTOCOLS, life={"drains": True}),
    "not_broken": trial("not_broken", "broken_model", protocols=REST),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lifecycle")


@pytest.fixture(scope="module")
def results(folder):
    return run_trials(folder, FAULTS | LEGAL | OTHERS, lifecycle=True)


def test_a_correct_server_passes(results):
    assert_all_pass(results["correct"], allow=["unsupported"])
    unsupported = {(r.check, r.protocol) for r in results["correct"] if not r.verified}
    # That DataFrame server has no readiness call, and no endpoint refuses any of the burst.
    assert unsupported - {("lifecycle.overload_status", p) for p in PROTOCOLS} == {
        ("lifecycle.ready", "dataframe"),
        ("lifecycle.broken_model", "dataframe"),
    }


@pytest.mark.parametrize("name", LEGAL)
def test_legal_behaviour_is_not_blamed(results, name):
    assert_all_pass(results[name])


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(results, name):
    for protocol in FAULTS[name].options["protocols"]:
        assert_caught([r for r in results[name] if r.protocol == protocol], FAULTS[name])


@pytest.mark.parametrize("name", FAULTS | LEGAL | OTHERS)
def test_the_server_is_left_running(results, folder, name):
    assert history(folder, name)[-1:] in ([], ["start"])


def test_all_endpoints_share_each_restart(results, folder):
    assert " ".join(history(folder, "correct")) == "stop start stop start stop broken stop start"


def test_a_stuck_server_is_restarted(results, folder):
    assert history(folder, "stuck_after_burst") == ["stop", "start"] * len(BOTH_TRANSPORTS)


def test_every_request_is_accounted_for(results):
    for result in results["unpromised_drain"]:
        sent, answered, lost = (result.measured[key] for key in ("sent", "answered", "lost"))
        assert answered >= 20 and lost > 0 and sent == answered + lost


def test_shed_requests_and_the_time_to_recover_are_reported(results):
    for result in results["sheds_load"]:
        assert result.verified
        if result.check == "lifecycle.overload":
            assert result.measured["refused"] > 0 and result.measured["recovery_s"] > 0


def test_a_model_that_is_not_broken_is_the_users_mistake(results):
    [result] = results["not_broken"]
    assert result.outcome == "error" and "not broken" in result.message


def test_a_few_answers_among_many_refusals_prove_nothing(results):
    [result] = results["sheds_nearly_all"]
    assert result.outcome == "inconclusive" and "too few to compare" in result.message
