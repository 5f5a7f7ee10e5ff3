"""One worker's share of a run: what is sent when, and when to stop."""

import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import monotonic, process_time

import gevent
import psutil
from gevent.event import Event

from harness._util.text import sanitize
from harness.clients import Client
from harness.errors import CallError, HarnessError, TimedOut
from harness.load.checking.batch import Batch
from harness.load.checking.checker import Checker, StreamChecker
from harness.load.checking.refusals import Refusals
from harness.load.figures.traces import trace_header
from harness.load.generator.alarm import Alarm
from harness.load.generator.collector import Collector
from harness.load.generator.feedback import Feedback
from harness.load.generator.saturation import Saturation
from harness.load.generator.senders.base import Call, Ended, OutOfSockets, Sender, explained
from harness.load.generator.senders.stock import StockSender
from harness.load.generator.senders.stock_streams import StockStreamSender
from harness.load.generator.senders.stream_times import StreamTimes
from harness.load.generator.senders.tuned import TunedSender
from harness.load.generator.senders.tuned_streams import TunedStreamSender
from harness.load.generator.tracer import Tracer
from harness.load.messages import SAMPLE, Job, Outcome, WorkerReport
from harness.load.pool.repeats import rotation
from harness.load.schedule import listed, planned_times

_TICK_S = 0.05
_REPORT_S = 0.25
# Replies are read between bursts, so a generator that falls behind shows lag, not a queue.
_BURST = 64
_CATCH_UP_S = 0.1
_GRACE_S = 1.0
_LEAST_SILENCE_S = 10.0
_RIGHT, _ERROR_REPLY = int(Outcome.RIGHT), int(Outcome.ERROR_REPLY)  # an enum is slow to look up
_OUTCOME_AT = list(SAMPLE.names or ()).index("outcome")
Settle = Callable[[Ended, float], None]


class Loop:
    def __init__(self, name: str, client: Client, job: Job, share: tuple[int, int]) -> None:
        """`share` is this worker's number and the count of workers."""
        self._plan = plan = job.plan
        self._share = worker, workers = share
        self._timeout = plan.timeout_s or job.target.timeout
        # A rollout may be meant to take the server away for a while.
        self._patience = math.inf if plan.commands else max(self._timeout, _LEAST_SILENCE_S)
        self._checker = (StreamChecker if client.streams else Checker)(client, job.workload)
        self._batch = Batch[tuple[Call, int]](self._checker)
        self._collector = Collector(name, self._checker)
        self._feedback = Feedback(client, job.workload) if job.feedback else None
        self._is_stock = plan.client == "stock"
        self._times = StreamTimes() if client.streams else None
        kind: Callable[..., Sender] = StockSender if self._is_stock else TunedSender
        if self._times:
            with suppress(CallError, HarnessError):
                _ = client.codec  # Events are read by the model's metadata, which this fetches.
            kind = partial(StockStreamSender if self._is_stock else TunedStreamSender, self._times)
        self._tracer = tracer = None
        if plan.trace_share:
            propagation = trace_header(job.target)
            self._tracer = tracer = Tracer(plan.trace_share, propagation, f"{plan.seed} {worker}")
        settle: Settle = self._settle_traced if tracer else self._settle
        settle = partial(self._settle_streams, settle) if client.streams else settle
        self._sender: Sender = kind(
            client, job, self._timeout, settle, self._give_up, tracer.headers if tracer else None
        )
        pool = job.workload
        self._sends = None if job.sends is None else job.sends[worker::workers]
        self._requests = (
            rotation(
                pool.count, pool.requests, pool.history, pool.held_back, plan, monotonic, share
            )
            if self._sends is None
            else listed(self._sends["request"])
        )
        self.callers = len(range(worker, plan.concurrency or 0, workers))
        """This worker's number of closed-loop callers. It may change during the run."""
        self._in_flight = self._unsent = 0
        self._lag_allowance = self._allowance_until = self._silent_s = self._replied_at = 0.0
        self._unanswered_since = self._abandon_at = self._next_due = self._end = math.inf
        self._last_chance = math.inf
        self._fault = ""
        self._refusals = Refusals()
        self._over = Event()

    def run(self, report: Callable[[WorkerReport], None]) -> None:
        plan = self._plan
        self._start = self._next_tick = monotonic()
        self._zero, self._busy_before = self._start + plan.warmup_s, process_time()
        self._end = min(self._end, self._zero + (plan.duration_s or math.inf))
        if plan.rate is not None:
            times = (
                planned_times(plan, *self._share)
                if self._sends is None
                else itertools.chain(listed(self._sends["due"] + plan.warmup_s), [math.inf])
            )
            # Rounded so that float error moves no request into the warm-up or past the end.
            self._due_times = (round(t - plan.warmup_s, 9) + self._zero for t in times)
            self._next_due = next(self._due_times)
        self._alarm, self._saturation = Alarm(self._ring), Saturation(self._start)
        if self._times:
            self._times.watch_for_stalls(self._allow)
        try:
            report(self._progress())
            self._alarm.set(self._start)
            while not self._over.wait(_REPORT_S):
                report(self._progress())
        finally:
            self._alarm.close()
            self._saturation.close()
            if self._times:
                self._times.close()
            now = monotonic()
            for call in self._sender.close():
                self._collector.samples += call.due, call.sent, now, 0.0, Outcome.UNFINISHED
                self._collector.samples += call.request, call.connection
                if self._tracer and (trace := self._tracer.in_flight.get(call)):
                    self._collector.trace_latest(trace.trace_id)
        if self._feedback:
            self._feedback.finish(self._timeout)
        report(self._progress(final=True))

    def stop(self, *, wait: bool) -> None:
        """Send no more. Calls in flight get their whole deadline if `wait`, and else a second."""
        self._end = min(self._end, now := monotonic())
        if not wait:
            self._abandon_at = min(self._abandon_at, now + _GRACE_S)

    def _ring(self) -> None:
        try:
            now = monotonic()
            due = self._next_due if self._next_due < self._end else math.inf
            self._note_lag(now - min(due, self._next_tick), now)
            if due <= now:
                self._release(now)
            if now >= self._next_tick:
                self._next_tick = now + _TICK_S
                # Capped, since the allowance also delays timeouts.
                self._note_lag(min(self._saturation.delay_s(now), self._timeout), now)
                gevent.get_hub().loop.run_callback(self._tick)
            due = self._next_due if self._next_due < self._end else math.inf
            self._alarm.set(min(due, self._next_tick))
        except Exception as error:
            self._give_up(error)

    def _note_lag(self, lag_s: float, now: float) -> None:
        """A lag stays in force for twice its length, while the server clears the burst after it."""
        if lag_s >= self._lag_allowance or now > self._allowance_until:
            self._lag_allowance, self._allowance_until = max(lag_s, 0.0), now + 2 * lag_s

    def _allow(self, lag_s: float, now: float) -> float:
        self._note_lag(min(lag_s, self._timeout), now)
        return self._lag_allowance

    def _release(self, now: float) -> None:
        waiting, due, end = self._sender.waiting, self._next_due, self._end
        for _ in range(_BURST):
            waiting.append(Call(next(self._requests), due, now))
            self._in_flight += 1
            due = next(self._due_times)
            if due > now or due >= end:
                break
        self._next_due = due
        self._sender.dispatch()
        if now > end:
            self._last_chance = min(self._last_chance, now + _CATCH_UP_S)
        if due < end and now > self._last_chance:
            self._unsent += self._count_due(max(due - self._zero, 0), end - self._zero)
            self._next_due = math.inf

    def _count_due(self, start_s: float, end_s: float) -> int:
        if self._sends is not None:
            first, end = self._sends["due"].searchsorted([start_s - 1e-6, end_s])
            return int(end - first)
        return math.ceil((end_s - start_s) * (self._plan.rate_at(start_s) or 0) / self._share[1])

    def _fill(self) -> None:
        now = monotonic()
        if now < self._end:
            for _ in range(self.callers - self._in_flight):
                self._sender.waiting.append(Call(next(self._requests), now, now))
                self._in_flight += 1

    def _settle(self, ended: Ended, now: float) -> None:
        samples, is_known = self._collector.samples, self._checker.is_known
        batch, replied = self._batch, False
        self._in_flight -= len(ended)
        for call, result in ended:
            request = call.request
            try:
                if is_known(request, result) or batch.hold(request, result, (call, len(samples))):
                    outcome = _RIGHT  # until `_check_batch` finds otherwise
                elif type(result) is TimedOut and self._used_up_deadline(call, now):
                    outcome = Outcome.UNFINISHED
                else:
                    outcome = self._collector.judge(call, result, call.due >= self._zero)
            except OutOfSockets:
                self._unsent += call.due >= self._zero
                continue
            except Exception as error:
                self._give_up(error)
                outcome = Outcome.UNFINISHED
            samples += call.due, call.sent, now, self._lag_allowance, outcome
            samples += request, call.connection
            if outcome <= _ERROR_REPLY:
                replied = True
                if self._feedback and outcome < _ERROR_REPLY and isinstance(result, tuple):
                    self._feedback.send(request, self._checker.response(result))
            elif not replied:
                self._unanswered_since = min(self._unanswered_since, call.sent)
        # After a failure without a reply, a closed loop waits for the next tick rather than spin.
        if replied:
            self._unanswered_since, self._replied_at = math.inf, now
            if self.callers:
                self._fill()
        if batch.room <= 0:
            self._check_batch()

    def _settle_traced(self, ended: Ended, now: float) -> None:
        """Takes the place of `_settle`, so that a run without traces does no work for them."""
        assert self._tracer
        samples, untraced = self._collector.samples, []
        for one in ended:
            if trace := self._tracer.in_flight.pop(one[0], None):
                before = len(samples)
                self._settle([one], now)
                if len(samples) > before:
                    self._collector.trace_latest(trace.trace_id)
            else:
                untraced.append(one)
        self._settle(untraced, now)

    def _settle_streams(self, settle: Settle, ended: Ended, now: float) -> None:
        """Our small delays add up over a stream's events, so each has an allowance of its own."""
        assert self._times
        shared = self._lag_allowance
        for one in ended:
            self._lag_allowance = max(shared, self._times.reading_s.pop(one[0], 0.0))
            settle([one], now)
        self._lag_allowance = shared

    def _check_batch(self) -> None:
        """A late verdict goes into the call's own sample, which keeps its times and connection."""
        samples, judge = self._collector.samples, self._collector.judge
        try:
            doubtful = self._batch.doubtful()
            for (_, sample_at), _ in doubtful:  # none stays right if a fault of ours ends this
                samples[sample_at + _OUTCOME_AT] = Outcome.UNFINISHED
            for (call, sample_at), reply in doubtful:
                samples[sample_at + _OUTCOME_AT] = judge(call, reply, call.due >= self._zero)
        except Exception as error:
            self._give_up(error)

    def _used_up_deadline(self, call: Call, now: float) -> bool:
        """Whether the generator's own lag, not the server, made a stock client time out."""
        was_slow = self._is_stock and self._lag_allowance > self._timeout / 2
        return was_slow and now - call.sent - self._lag_allowance < self._timeout

    def _tick(self) -> None:
        try:
            now = monotonic()
            self._sender.expire(now - self._timeout - self._lag_allowance, now)
            silent_s = now - max(self._unanswered_since, self._replied_at)
            if silent_s > self._patience and now < self._end:
                self._silent_s = silent_s
                self.stop(wait=True)
            if self.callers:
                self._fill()
            self._sender.dispatch()
            all_sent = now >= self._end and self._next_due >= self._end
            if (all_sent and not self._in_flight) or now >= self._abandon_at:
                self._over.set()
        except Exception as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        self._fault = self._fault or sanitize(explained(error))
        self.stop(wait=False)
        self._over.set()

    def _progress(self, *, final: bool = False) -> WorkerReport:
        self._check_batch()
        progress, now = self._collector.take(self._zero), monotonic()
        progress.clock_s = now - self._zero
        if self._times:
            progress.waits = self._times.take_waits(self._zero)
        if not self._plan.commands and (refused := self._refusals.reason_to_stop(progress)):
            self._give_up(HarnessError(refused))
        progress.measured_s = round(max(0.0, min(now, self._end) - self._zero), 6)
        progress.busy_s, progress.wall_s = process_time() - self._busy_before, now - self._start
        progress.unsent, progress.resent = self._unsent, self._sender.resent
        progress.connections, progress.waited = self._sender.take_news()
        progress.silent_s, progress.fault, progress.final = self._silent_s, self._fault, final
        if self._feedback:
            progress.feedback = self._feedback.counts.model_dump()
        if final:
            progress.memory_mb = psutil.Process().memory_info().rss / 2**20
        return progress
