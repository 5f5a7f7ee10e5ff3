"""Collects one worker's samples and errors between its reports to the master."""

import numpy as np

from harness._util.text import sanitize
from harness.errors import (
    CallError,
    ConnectionLost,
    MalformedReply,
    Refused,
    StreamFailed,
    TimedOut,
    Unreachable,
)
from harness.load.checking.checker import Checker
from harness.load.generator.senders.base import Call
from harness.load.messages import (
    MALFORMED,
    MOST_EXAMPLES,
    PROTOCOL_ERROR,
    SAMPLE,
    Outcome,
    WorkerReport,
    refusal_kind,
)
from harness.load.wire.base import NotTaken, ProtocolError, Result

_SAMPLE_FIELDS = SAMPLE.itemsize // 8
_KINDS: list[tuple[type[CallError], str, Outcome]] = [
    (TimedOut, "timed out", Outcome.UNANSWERED),
    (Unreachable, "unreachable", Outcome.UNANSWERED),
    (NotTaken, "turned away", Outcome.UNANSWERED),
    (ConnectionLost, "connection lost", Outcome.UNANSWERED),
    (ProtocolError, PROTOCOL_ERROR, Outcome.UNANSWERED),
    (MalformedReply, MALFORMED, Outcome.ERROR_REPLY),
]


class Collector:
    def __init__(self, worker: str, checker: Checker) -> None:
        self._worker, self._checker = worker, checker
        self._progress = WorkerReport(worker)
        self.samples: list[float] = []
        """The fields of SAMPLE, one call after another, with the clock's own times."""

    def judge(self, call: Call, result: Result, measured: bool) -> Outcome:
        """The outcome of one call. An error that is not the server's fault is raised."""
        try:
            if isinstance(result, Exception):
                if not isinstance(result, CallError):
                    raise result
                return self._count_error(call, result, measured)
            mistake = self._checker.mistake(call.request, result)
        except CallError as error:
            return self._count_error(call, error, measured)
        if mistake is None:
            return Outcome.RIGHT
        if len(self._progress.wrong) < MOST_EXAMPLES:
            self._progress.wrong.append(mistake)
        return Outcome.WRONG

    def trace_latest(self, trace_id: str) -> None:
        """The latest sample is that of a traced call."""
        self._progress.traces.append((len(self.samples) // _SAMPLE_FIELDS - 1, trace_id))

    def take(self, zero: float) -> WorkerReport:
        progress, self._progress = self._progress, WorkerReport(self._worker)
        samples = np.array(self.samples, "<f8").reshape(-1, _SAMPLE_FIELDS)
        self.samples.clear()
        samples[:, :3] -= zero
        progress.kept_replies, progress.excused = self._checker.take_kept()
        progress.wrong_replies = self._checker.take_wrong()
        progress.samples = samples.tobytes()
        return progress

    def _count_error(self, call: Call, error: CallError, measured: bool) -> Outcome:
        if isinstance(error, StreamFailed):
            kind, outcome = "error event", Outcome.ERROR_REPLY
        elif isinstance(error, Refused):
            kind, outcome = refusal_kind(error.status), Outcome.ERROR_REPLY
        else:
            kind, outcome = next((k, o) for cls, k, o in _KINDS if isinstance(error, cls))
        if measured:
            errors, suspects = self._progress.errors, self._progress.suspects
            count, example = errors.get(kind) or (0, sanitize(str(error), 300))
            errors[kind] = count + 1, example
            if kind in (PROTOCOL_ERROR, MALFORMED) and len(suspects) < MOST_EXAMPLES:
                suspects.append(call.request)
        return outcome
