"""The Locust user behind the locustfiles, and the events that join it to the master and workers."""

import os
import signal
import sys
from typing import Any, ClassVar

import gevent
from gevent.event import Event
from locust import User, events, task
from locust.env import Environment
from locust.runners import MasterRunner, WorkerRunner

from harness._util.text import sanitize
from harness.errors import HarnessError
from harness.load.generator.options import add_options
from harness.load.generator.worker import Worker
from harness.results.base import Verdict


class ModelUser(User):
    """One caller of a closed loop. With --rate, the schedule sends and users do not matter."""

    abstract = True
    is_grpc: ClassVar[bool]
    worker: ClassVar[Worker]

    @task
    def call(self) -> None:
        self.worker.add_users(1)
        try:
            Event().wait()
        finally:
            self.worker.add_users(-1)


def _attach(environment: Environment, **_: Any) -> None:
    # Ctrl-C is raised in the main greenlet, so it cannot leave a request half counted.
    main = gevent.getcurrent()
    gevent.signal_handler(signal.SIGINT, main.throw, KeyboardInterrupt)
    if not isinstance(environment.runner, MasterRunner):
        ModelUser.worker = Worker(environment)
    if isinstance(environment.runner, WorkerRunner):
        _attach_worker(environment, ModelUser.worker)
        return
    try:
        _attach_leader(environment)
        # The loop's clock stood still meanwhile, and Locust is about to time --run-time by it.
        gevent.get_hub().loop.update_now()
    except HarnessError as error:
        print(f"error: {sanitize(str(error), None)}", file=sys.stderr)
        if environment.runner:
            environment.runner.quit()
        sys.exit(Verdict.ERROR.exit_code)


def _attach_worker(environment: Environment, worker: Worker) -> None:
    def finish(wait: bool) -> None:
        worker.stop(wait=wait)
        worker.join()

    hooks: Any = environment.events
    hooks.test_stopping.add_listener(lambda **_: finish(wait=True))
    hooks.quitting.add_listener(lambda **_: finish(wait=False))


def _attach_leader(environment: Environment) -> None:
    from harness.load.generator.session import Session  # workers need none of what this imports

    kinds = {user.is_grpc for user in environment.user_classes if issubclass(user, ModelUser)}
    if len(kinds) != 1:
        raise HarnessError("give one locustfile, either grpc.py or rest.py")
    session = Session(environment, kinds.pop())
    hooks: Any = environment.events
    hooks.test_start.add_listener(lambda **_: session.begin())
    hooks.test_stopping.add_listener(lambda **_: session.end(wait=True))
    hooks.quitting.add_listener(lambda **_: session.end(wait=False))


os.environ.setdefault("GRPC_VERBOSITY", "NONE")
events.init_command_line_parser.add_listener(add_options)  # type: ignore[no-untyped-call]
events.init.add_listener(_attach)  # type: ignore[no-untyped-call]
