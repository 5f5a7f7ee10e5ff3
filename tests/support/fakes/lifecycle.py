"""A front for a fake endpoint that starts, stops and strains, with faults to plant in each.

Its commands only append a word to a file. Phases last for a number of calls, not of seconds, so
that a busy machine changes nothing. While down, it answers as an ingress with no server would.
"""

import threading
import time

from tests.support.fakes.serving import Hangup, Reply

LIMIT_MB = 0.01
_LOADING_CALLS = 10
_OVERLAP_S = 0.03
_SLOWED_BY = {
    "swaps_replies",
    "racy_counter",
    "stuck_after_cancel",
    "cancel_hits_others",
    "stuck_after_burst",
    "sheds_load",
    "sheds_as_bad_request",
    "sheds_nearly_all",
}
_READY_CALLS = ("/ready", "Ready", "/ping", "Seldon/ModelMetadata", "/v1/models/risk")
_PREDICT_CALLS = (
    "/infer",
    "Infer",
    "/predictions",
    "/Predict",
    "/invocations",
    ":predict",
    "/score",
)


def commands(name):
    words = {"start": "start", "stop": "stop", "start_broken": "broken"}
    return {key: f"echo {word} >> {name}.state" for key, word in words.items()} | {"linger": 0.01}


def history(folder, name):
    file = folder / f"{name}.state"
    return file.read_text().split() if file.exists() else []


class Life:
    def __init__(self, answer, model, protocol, folder, name):
        self._answer, self._model, self._protocol = answer, model, protocol
        self._history = lambda: history(folder, name)
        self._lock = threading.Lock()
        self._commands_seen = self._calls = self._in_flight = 0
        self._is_stuck = self._is_spoiled = False
        self._last_reply = None

    def __call__(self, call):
        has = self._model.has
        asks_ready = call.path.endswith(_READY_CALLS)
        predicts = call.path.endswith(_PREDICT_CALLS) or self._protocol == "dataframe"
        if not (asks_ready or predicts):
            return self._answer(call)
        with self._lock:
            words = self._history()
            if len(words) != self._commands_seen:
                self._commands_seen, self._calls, self._is_stuck = len(words), 0, False
            self._calls += predicts or not has("ready_too_soon")
            state, is_early = words[-1] if words else "up", self._calls <= _LOADING_CALLS
        if state == "stop" and predicts and has("stale_when_stopping") and is_early:
            return self._last_reply or self._answer(call)
        if state == "stop" and has("drops_when_stopping"):
            raise Hangup
        if state == "broken":
            is_fooled = has("not_broken") or (asks_ready and has("loads_lazily"))
            return self._answer(call) if is_fooled else self._refusal(503)
        if state == "stop" or (state == "start" and is_early):
            is_lying = asks_ready and state == "start" and has("ready_too_soon")
            return self._answer(call) if is_lying else self._refusal(503)
        return self._predict(call) if predicts else self._answer(call)

    def _refusal(self, status):
        codes = {413: "RESOURCE_EXHAUSTED", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}
        code = codes.get(status, "INTERNAL") if self._protocol.endswith("grpc") else status
        return Reply(code, b"the message is too large" if status == 413 else b"")

    def _predict(self, call):
        with self._lock:
            self._in_flight += 1
            others = self._in_flight - 1
        try:
            if self._model.flags & _SLOWED_BY:
                time.sleep(_OVERLAP_S)
            return self._strained(call, others)
        finally:
            with self._lock:
                self._in_flight -= 1

    def _strained(self, call, others):
        has, share_of_limit = self._model.has, len(call.body) / (LIMIT_MB * 2**20)
        if (
            (has("stuck_after_cancel") and call.is_cancelled())
            or (has("stuck_after_burst") and others > 2)
            or (has("stuck_after_large") and share_of_limit > 1)
        ):
            self._is_stuck = True
        if self._is_stuck:
            return self._refusal(500)
        if share_of_limit > (0.5 if has("low_limit") else 1):
            return self._refusal(413)
        if has("sheds_load") and others > 2:
            return self._refusal(429)
        if has("sheds_as_bad_request") and others > 2:
            return self._refusal(400)
        if has("sheds_nearly_all") and (others or self._in_flight > 1):
            return self._refusal(503)
        reply = self._answer(call)
        is_good = reply.status in (200, "OK")
        with self._lock:
            if (has("bad_spoils_batch") and not is_good) or (
                has("cancel_hits_others") and call.is_cancelled()
            ):
                self._is_spoiled = True
            elif self._is_spoiled:
                self._is_spoiled = False
                return self._refusal(500)
            if has("racy_counter") and others:
                self._model.requests -= 1
            earlier, self._last_reply = self._last_reply, reply
        return earlier if has("swaps_replies") and others and earlier else reply
