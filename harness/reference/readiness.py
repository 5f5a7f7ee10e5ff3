"""Waits until a target predicts on every endpoint: python -m harness.reference.readiness FILE

This is a separate program because the caller may be a Locust process, which must not open a gRPC
channel before it has forked and switched gRPC to gevent. It prints what it is waiting for.
"""

import math
import sys
from collections.abc import Callable
from functools import partial

import requests

from harness._util.polling import wait_until
from harness.asking.preflight import why_no_answer
from harness.clients import connect, status
from harness.data import DataFile, Dataset
from harness.errors import CallError
from harness.target import Endpoint, Target, load_target

_POLL_S = 0.2
# A server that is still starting says so. One that keeps crashing on a request will not recover.
_MOST_CRASHES = 10


def _predicts(target: Target, endpoint: Endpoint, data: Dataset) -> bool:
    # Each try has a new client, since gRPC backs off for longer after each failed connection.
    with connect(target, endpoint) as client:
        if client.ready() is False:
            return False
        if error := why_no_answer(client, data):
            raise error
    return True


def _says_ready(target: Target, endpoint: Endpoint) -> bool:
    with connect(target, endpoint) as client:
        return client.ready() is not False


def _exports(url: str, name: str) -> bool:
    page = requests.get(url, timeout=10)
    return page.ok and name in page.text


def _wait_for(what: str, holds: Callable[[], bool]) -> None:
    said, crashes = None, 0

    def holds_now() -> bool:
        nonlocal said, crashes
        try:
            if holds():
                return True
            reason = "not yet"
        except (CallError, requests.RequestException) as error:
            reason = str(error)
            crashes += status.has_status(error, status.CRASHED)
            if crashes > _MOST_CRASHES:
                sys.exit(f"gave up waiting for {what}: {reason}")
        if reason != said:
            print(f"waiting for {what}: {reason}", flush=True)
            said = reason
        return False

    wait_until(holds_now, math.inf, _POLL_S)  # the process that started this one has the deadline


def main(target: Target) -> None:
    row = next(DataFile(target.data_named()).chunks(1))
    for endpoint in target.endpoints:
        _wait_for(f"a prediction on {endpoint.name}", partial(_predicts, target, endpoint, row))
    for probe in target.probes:
        hosted = target.probe(probe.kind)
        assert hosted
        for endpoint in probe.endpoints:
            _wait_for(f"the {probe.kind} probe", partial(_says_ready, hosted, endpoint))
    # Ray exports late. The requests above must not show up in the middle of someone's count.
    if metrics := target.metrics:
        for name in filter(None, (metrics.counter, metrics.timer)):
            _wait_for(f"the metric {name}", partial(_exports, metrics.urls[0], name))


if __name__ == "__main__":
    main(load_target(sys.argv[1]))
