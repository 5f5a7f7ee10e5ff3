"""The Locust process behind `harness load`, `harness capacity` and `harness worker`.

`alone` and `master HOST PORT PROCESSES WORKERS` take orders on stdin and answer on stdout, as
launcher.py expects. `worker HOST PORT` serves one master. Each ends when its stdin closes.
The key to the link between them comes in the environment.
"""

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable
from time import monotonic
from typing import Any

import gevent
import gevent.os
import msgpack
from gevent.event import Event
from gevent.lock import Semaphore
from locust.env import Environment
from locust.exception import RPCError
from locust.runners import MasterRunner

from harness.load import worker_key
from harness.load.generator.link import secure_link
from harness.load.generator.master import Master
from harness.load.generator.worker import Worker
from harness.load.launcher import generator_command
from harness.reasons import Reason

_JOIN_WITHIN_S = 300.0
_writing = Semaphore()
_turned_away = Event()


def answer(kind: str, content: object) -> None:
    with _writing, contextlib.suppress(BrokenPipeError):
        data = memoryview(msgpack.packb((kind, content)))
        while data:
            data = data[gevent.os.nb_write(1, data) :]


def give_up(*reasons: Reason | None) -> None:
    answer("error", Reason.joined(reasons).statements)


def note_stranger() -> None:
    _turned_away.set()
    answer("warning", worker_key.TURNED_AWAY.statements)


def take_orders(obey: Callable[[str, Any], None]) -> None:
    orders = msgpack.Unpacker(max_buffer_size=0)
    while data := gevent.os.nb_read(0, 2**16):
        orders.feed(data)
        for kind, content in orders:
            obey(kind, content)


def conduct(environment: Environment, expected: int, children: list[Any]) -> None:
    master = Master(environment, lambda job, progress: answer("progress", (job, progress.pack())))

    def run(jobs: list[dict[str, Any]]) -> None:
        deadline = monotonic() + _JOIN_WITHIN_S
        while (present := len(master.workers())) < expected:
            if any(child.poll() is not None for child in children):
                return give_up(
                    Reason("worker-ended", "a worker process has ended", advice="run again")
                )
            if monotonic() > deadline:
                came = f"only {present} of {expected} workers came"
                return give_up(
                    Reason("workers-missing", came, advice="start the rest"),
                    worker_key.TURNED_AWAY if _turned_away.is_set() else None,
                )
            gevent.sleep(0.05)
        if isinstance(environment.runner, MasterRunner):
            gevent.sleep(0.2)  # a worker is listed a moment before it can take a job
        master.begin(jobs)
        master.join()
        return answer("done", None)

    def obey(kind: str, content: Any) -> None:
        if kind == "jobs":
            gevent.spawn(run, content).link_exception(lambda _: os._exit(1))
        elif kind == "more":
            master.extend(*content)
        else:
            master.stop(wait=False)

    take_orders(obey)


def lead(environment: Environment, host: str, port: int, processes: int, workers: int) -> None:
    try:
        runner = environment.create_master_runner(host, port)
    except (RPCError, SystemExit):
        sentence = f"cannot listen for workers on {host}:{port}"
        give_up(Reason("cannot-listen", sentence, advice="change --listen"))
        return take_orders(lambda *_: None)
    reachable = "127.0.0.1" if host in ("0.0.0.0", "*") else host
    command = generator_command("worker", reachable, runner.server.port)
    with_key = worker_key.environment_with(worker_key.given_key())
    children = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env=with_key)
        for _ in range(processes)
    ]
    try:
        return conduct(environment, processes + workers, children)
    finally:
        for child in children:
            child.kill()
            child.wait()
        if workers:
            runner.quit()


def serve(environment: Environment, host: str, port: int) -> None:
    gevent.spawn(take_orders, lambda *_: None).link(lambda _: os._exit(0))
    try:
        runner = environment.create_worker_runner(host, port)
    except ConnectionError:  # Locust tries for five minutes
        os._exit(1)
    Worker(environment)
    runner.greenlet.join()


def main(role: str, host: str = "", *numbers: str) -> None:
    gevent.os.make_nonblocking(0)
    worker_key.withdraw_key()
    secure_link(
        worker_key.given_key,
        on_stranger=note_stranger,
        on_wrong_key=lambda: os._exit(worker_key.WRONG_KEY_STATUS),
    )
    environment = Environment()
    if role == "worker":
        return serve(environment, host, int(numbers[0]))
    gevent.os.make_nonblocking(1)
    if role == "master":
        return lead(environment, host, *map(int, numbers))
    environment.create_local_runner()
    Worker(environment)
    return conduct(environment, 1, [])


if __name__ == "__main__":
    main(*sys.argv[1:])
    os._exit(0)  # grpcio's threads can hang an orderly exit under gevent
