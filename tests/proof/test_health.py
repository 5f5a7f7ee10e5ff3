"""A server that says ready while it cannot predict is caught, whenever it stops."""

from itertools import count

import pytest

from tests.proof.runner import Trial, assert_caught, run_trials
from tests.support.fakes.serving import Reply

CHECK = "health.readiness"


def stopping(after, *, admits=False):
    """Predictions fail from the one numbered `after`. So does readiness, if it `admits` that."""

    def wrap(answer):
        numbers, failed = count(), []

        def front(call):
            predicts = call.path.endswith(("nfer", "/predictions"))
            if (predicts and next(numbers) >= after) or (failed and admits):
                failed.append(call)
                return Reply("INTERNAL" if answer.__name__ == "grpc" else 500)
            return answer(call)

        return front

    return Trial((), ("consistency.repeat", CHECK), {"wrap": wrap})


TRIALS = {
    "never_predicts": stopping(0),
    "stops_mid_run": stopping(5),
    "admits_it": stopping(5, admits=True),
    "keeps_going": stopping(10_000),
}
FAULTS = {"never_predicts": CHECK, "stops_mid_run": CHECK}
PROTOCOLS = ["v2-rest", "v2-grpc", "seldon-rest"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    found = run_trials(tmp_path_factory.mktemp("health"), TRIALS, protocols=PROTOCOLS, rows=6)
    return {name: [r for r in found[name] if r.check == CHECK] for name in TRIALS}


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("name", FAULTS)
def test_false_readiness_is_caught(results, name, protocol):
    assert_caught([r for r in results[name] if r.protocol == protocol], Trial(checks=(CHECK,)))


def test_the_result_says_when_it_stopped(results):
    assert "from the start" in results["never_predicts"][0].message
    assert "since consistency.repeat" in results["stops_mid_run"][0].message


def test_only_a_server_that_was_put_to_the_test_passes(results):
    assert {result.standing for result in results["admits_it"]} == {"passed"}
    assert {result.standing for result in results["keeps_going"]} == {"observed"}
