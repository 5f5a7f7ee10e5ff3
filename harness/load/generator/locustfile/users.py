"""The Locust user behind the locustfiles, and the events that join it to the master and workers."""

import logging
import os
import signal
import sys
from typing import Any, ClassVar, NoReturn

import gevent
from gevent.event import Event
from locust import User, events, tag, task
from locust.argument_parser import get_parser
from locust.env import Environment
from locust.runners import MasterRunner, WorkerRunner

from harness._util.text import sanitize
from harness.errors import HarnessError
from harness.load import worker_key
from harness.load.generator.link import secure_link
from harness.load.generator.locustfile.neighbours import forward_failures
from harness.load.generator.locustfile.options import add_options
from harness.load.generator.worker import Worker
from harness.load.plan import LONGEST_S
from harness.reasons import Reason
from harness.results.base import Verdict

logger = logging.getLogger(__name__)

_TAG = "predict"
_LOCAL_KEY = worker_key.fresh_key()
"""Locust forks for --processes after it imports the locustfile, so those workers have it too."""


class ModelUser(User):
    """One caller of a closed loop. With --rate, the schedule sends and users do not matter.

    A subclass sets `is_grpc`, and may set `host`, `weight`, `fixed_count`, `on_start` and
    `on_stop`. Its requests leave from the worker's loop, so it takes no tasks or `wait_time`.
    """

    abstract = True
    is_grpc: ClassVar[bool] = False
    worker: ClassVar[Worker]

    def wait_time(self) -> float:
        return LONGEST_S

    @task
    @tag(_TAG)
    def call(self) -> None:
        self.worker.add_users(1)
        try:
            self.wait()  # type: ignore[no-untyped-call]  # --stop-timeout ends a waiting user at once
        finally:
            self.worker.add_users(-1)


def _attach(environment: Environment, **_: Any) -> None:
    ours = [user for user in environment.user_classes if issubclass(user, ModelUser)]
    if not ours:  # the command line chose other users only
        return
    main, interrupted = gevent.getcurrent(), Event()

    def interrupt() -> None:
        # Ctrl-C is raised in the main greenlet, so it cannot leave a request half counted.
        interrupted.set()
        main.throw(KeyboardInterrupt)

    gevent.signal_handler(signal.SIGINT, interrupt)
    if not isinstance(environment.runner, MasterRunner):
        ModelUser.worker = Worker(environment)
        forward_failures(environment)
    if isinstance(environment.runner, WorkerRunner):
        _attach_worker(environment, ModelUser.worker)
        return
    try:
        _attach_leader(environment, ours, interrupted)
        # The loop's clock stood still meanwhile, and Locust is about to time --run-time by it.
        gevent.get_hub().loop.update_now()
    except HarnessError as error:
        if environment.runner:
            environment.runner.quit()
        _exit_with(error.reason)


def _exit_with(reason: Reason) -> NoReturn:
    print(f"error: {sanitize(reason, None)}", file=sys.stderr)
    sys.exit(Verdict.ERROR.exit_code)


def _link_key() -> str:
    # Parsed anew, since Locust has by now marked each forked process as a master or a worker.
    options, _ = get_parser().parse_known_args()
    if options.processes and not options.worker and not worker_key.withdraw_key():
        return _LOCAL_KEY
    try:
        return worker_key.given_key()
    except HarnessError as error:
        _exit_with(error.reason)


def _attach_worker(environment: Environment, worker: Worker) -> None:
    def finish(wait: bool) -> None:
        worker.stop(wait=wait)
        worker.join()

    hooks: Any = environment.events
    hooks.test_stopping.add_listener(lambda **_: finish(wait=True))
    hooks.quitting.add_listener(lambda **_: finish(wait=False))


def _attach_leader(
    environment: Environment, ours: list[type[ModelUser]], interrupted: Event
) -> None:
    # Workers need none of what these import.
    from harness.load.generator.locustfile.page import extend_page
    from harness.load.generator.locustfile.session import Session

    _require_usable(environment, ours)
    session = Session(environment, ours, ours[0].is_grpc)
    hooks: Any = environment.events
    hooks.test_start.add_listener(lambda **_: session.begin())
    hooks.test_stopping.add_listener(lambda **_: session.drain(wait=not interrupted.is_set()))
    hooks.test_stop.add_listener(lambda **_: session.conclude())
    hooks.quitting.add_listener(lambda **_: session.quit())
    if environment.web_ui:
        extend_page(environment, session)


def _require_usable(environment: Environment, ours: list[type[ModelUser]]) -> None:
    """Refuses what would otherwise be ignored without a word."""
    options: Any = environment.parsed_options
    if len({(user.is_grpc, user.host) for user in ours}) > 1:
        raise HarnessError(
            Reason(
                "users-differ",
                "every ModelUser of a run has the same is_grpc and host, so give either grpc.py "
                "or rest.py",
                advice="`harness load` takes several targets",
            )
        )
    for user in ours:
        if set(user.tasks) != {ModelUser.call} or user.call is not ModelUser.call:
            raise HarnessError(
                Reason(
                    "user-has-tasks",
                    f"{user.__name__} has tasks of its own, but a ModelUser only sends predictions",
                    advice="move them to another User class in the same file",
                )
            )
        if user.wait_time is not ModelUser.wait_time:
            raise HarnessError(
                Reason(
                    "user-waits",
                    f"{user.__name__} has a wait_time, but a ModelUser never pauses, since a user "
                    "that waits hides the server's stalls",
                    advice="set the pace with --rate or --stage",
                )
            )
    if _TAG not in (options.tags or [_TAG]) or _TAG in (options.exclude_tags or []):
        raise HarnessError(
            Reason(
                "tag-excluded",
                f"the tags leave {ours[0].__name__} nothing to do",
                advice=f"include the tag {_TAG}, or name the User classes to run",
            )
        )


os.environ.setdefault("GRPC_VERBOSITY", "NONE")
worker_key.withdraw_key()
secure_link(
    _link_key,
    on_stranger=lambda: logger.warning("%s", worker_key.TURNED_AWAY),
    on_wrong_key=lambda: _exit_with(worker_key.WRONG_KEY),
)
events.init_command_line_parser.add_listener(add_options)  # type: ignore[no-untyped-call]
events.init.add_listener(_attach)  # type: ignore[no-untyped-call]
