"""Feedback for each answer: reward 1 if it agrees with the row's label, and else 0."""

from time import monotonic

from gevent.pool import Pool
from locust import events

from harness._util.text import sanitize
from harness.answers.scores import score
from harness.clients import Client, Response
from harness.clients.status import accepted
from harness.errors import CallError, HarnessError
from harness.load.generator.senders.stock import let_grpc_yield
from harness.load.pool.workload import Workload
from harness.results.load import FeedbackCounts
from harness.rows import missing

_MOST_IN_FLIGHT = 256


class Feedback:
    def __init__(self, client: Client, workload: Workload) -> None:
        assert workload.labels is not None
        self._client, self._workload, self._labels = client, workload, workload.labels
        self._greenlets = Pool(_MOST_IN_FLIGHT)
        self.counts = FeedbackCounts()
        let_grpc_yield()

    def send(self, request: int, reply: Response) -> None:
        if self._greenlets.full():
            self.counts.skipped += 1
        else:
            self._greenlets.spawn(self._send, request, reply)

    def finish(self, timeout: float) -> None:
        self._greenlets.join(timeout)

    def _send(self, request: int, reply: Response) -> None:
        client, label = self._client, self._labels[self._workload.rows_of(request)]
        if missing(label).all():
            return
        started, failure = monotonic(), None
        try:
            prediction = client.codec.read(reply, 1)
            reward = score(prediction.outputs, label, client.target.accuracy)["accuracy"]
            asked = self._workload.requests[request]
            feedback = client.codec.feedback(reward, prediction.routing, prediction.id, asked=asked)
            accepted(client.send(feedback))
            self.counts.accepted += 1
            self.counts.rewarded += int(reward)
        except (CallError, HarnessError) as error:
            self.counts.failed += 1
            self.counts.example = failure = self.counts.example or sanitize(str(error), 300)
        events.request.fire(  # type: ignore[no-untyped-call]
            request_type=client.endpoint.protocol,
            name="feedback",
            response_time=(monotonic() - started) * 1000,
            response_length=0,
            exception=failure,
            is_ours=True,
        )
