"""A gateway's limit is not the server's fault, and its wrapper does not hide one that is."""

from tests.scenarios.scenario import ASKING, ERROR, FAIL, PASS, Scenario, score
from tests.scenarios.servers import each
from tests.support.fakes.serving import Reply, json_reply

sound = each(score)
THROTTLED = json_reply({"message": None}, 400, **{"x-amzn-ErrorType": "ThrottlingException"})
NGINX_LIMIT = Reply(503, b"<h1>503 Service Temporarily Unavailable</h1><center>nginx</center>")


def limited(reply):
    """The third and fourth predictions come too fast."""
    return lambda asked: reply if asked.number in (3, 4) else sound(asked)


SCENARIOS = [
    *(
        Scenario(name, PASS, limited(reply), target={"max_batch": 10}, commands=ASKING)
        for name, reply in {"nginx-rate-limit": NGINX_LIMIT, "throttled-as-400": THROTTLED}.items()
    ),
    Scenario(
        "crash-inside-424",
        FAIL,
        lambda asked: json_reply({"OriginalStatusCode": 500, "OriginalMessage": "crashed"}, 424),
        says=(r"500 \(sent as 424\)",),
    ),
    Scenario(
        "bad-token-as-400",
        ERROR,
        lambda asked: json_reply({"code": 400, "type": "InvalidKeyException"}, 400),
        says=("`auth`",),
    ),
]
