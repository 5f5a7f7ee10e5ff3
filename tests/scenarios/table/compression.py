"""Every command asks for compression only if the endpoint does, so all meet the same replies."""

import gzip
from dataclasses import replace

from tests.scenarios.scenario import FAIL, PASS, Scenario, score
from tests.support.fakes.serving import json_reply


def compressing(headers):
    """A server that compresses its reply when asked to, and then adds these headers."""

    def server(asked):
        reply = json_reply({"predictions": [score(row) for row in asked.rows]})
        if "gzip" not in asked.headers.get("accept-encoding", ""):
            return reply
        return replace(reply, body=gzip.compress(reply.body), headers=reply.headers | headers)

    return server


ASKS = {"headers": {"accept-encoding": "gzip"}}
SCENARIOS = [
    Scenario("gzip", PASS, compressing({"content-encoding": "gzip"}), endpoint=ASKS),
    Scenario(
        "gzip-unmarked", FAIL, compressing({}), endpoint=ASKS, says=("gzip|content-encoding",)
    ),
]
