"""A call of each method of the probe models in docs/reference/probes.md, and its right answer."""

from typing import Any

import numpy as np

from harness.clients.seldon import SeldonClient
from harness.suite.checks.seldon.messages import Json, ask, ndarray, payload_of, require_equal

COMPONENT = "seldon-component"
QUIET = "seldon-quiet"
RAW = "seldon-raw"
LEGACY = "seldon-legacy"

UNIT, IMAGE = "probe", "probe:1"
FAIL, REFUSE, NAN = ({"strData": f"probe:{word}"} for word in ("fail", "refuse", "nan"))
REFUSAL = "the probe refused on purpose"

_ROWS = [[2, 0.5], [-3, 4]]
_OTHERS = ([[10, 20], [30, 40]], [[100, 200], [300, 400]])
_ANSWERS = {
    "predict": _ROWS,
    "transform-input": [[3, 1.5], [-2, 5]],
    "transform-output": [[4, 1], [-6, 8]],
    "aggregate": [[112, 220.5], [327, 444]],
    "route": [2],
    "send-feedback": [0.5, 3, 3.5, 7],  # the reward, the branch, the sums of request and truth
}
METHODS = tuple(_ANSWERS)[:5]
"""Every method but feedback, which changes a model and so needs --disruptive."""
FORWARDING = METHODS[:4]
"""The methods whose reply goes to a graph's next unit, and so must keep the request's meta."""


def message_for(method: str, meta: Json | None = None) -> Json:
    """A request of this method. `meta` goes with its first or only message."""
    message = ndarray(_ROWS) | ({"meta": meta} if meta else {})
    if method == "aggregate":
        return {"seldonMessages": [message, *map(ndarray, _OTHERS)]}
    if method == "send-feedback":
        response = ndarray([[0.25]]) | {"meta": {"routing": {"other": 1, UNIT: 3}}}
        return {"request": message, "response": response, "reward": 0.5, "truth": ndarray([[7]])}
    return message


def call(client: SeldonClient, method: str, meta: Json | None = None, service: str = "") -> Any:
    return ask(client, method, message_for(method, meta), service)


def require_answer(client: SeldonClient, method: str, service: str = "") -> None:
    answer = payload_of(call(client, method, service=service))
    if method == "route":  # the docs show [2], and the wrapper sends [[2]]
        answer = np.array(answer, dtype=object).ravel().tolist()
    require_equal(_ANSWERS[method], answer, f"{method} gave a wrong answer")
