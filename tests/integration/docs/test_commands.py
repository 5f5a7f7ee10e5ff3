"""Runs each page's commands in order, in a folder of their own, against fake servers."""

import os
import re
import shlex
import shutil
import signal
import socket
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from itertools import filterfalse, takewhile
from pathlib import Path
from types import SimpleNamespace

import pytest

from examples.traffic_log.serve import write_log
from harness import connect, load_data, reference
from tests.integration.docs.pages import PAGES, blocks, commands
from tests.support.command import harness, start_harness
from tests.support.fakes import fake_server
from tests.support.fakes.serving import json_reply

PROTOCOLS = {
    "target": ("v2-rest", "v2-grpc", "seldon-rest", "seldon-grpc", "dataframe"),
    "old": ("seldon-rest", "seldon-grpc"),
    "new": ("v2-rest", "v2-grpc"),
    "seldon": ("seldon-rest", "seldon-grpc"),
    "mlserver": ("v2-rest", "v2-grpc"),
    "ray_serve": ("dataframe", "v2-grpc"),
    "mlflow": ("mlflow",),
}
ADDRESSES = {"http://127.0.0.1:8080": "v2-rest", "grpc://127.0.0.1:8081": "v2-grpc"}
# The last value of an option wins, so a page's own is still parsed.
SHORTER = {
    "explore": ["--max-time", "1s"],
    "gate": ["--max-time", "1s"],
    "load": ["--duration", "1s", "--warmup", "0s"],
    "capacity": [
        "--step",
        "0.5s",
        "--warmup",
        "0s",
        "--start-rate",
        "40",
        "--max-rate",
        "40",
        "--max-time",
        "3s",
    ],
}
WORKER = re.compile(r"harness worker \S+")
WORKER_KEY = {"HARNESS_WORKER_KEY": "0123456789abcdef" * 4}
# To save time, a pattern runs only one of these, if it covers one.
QUICK_CHECKS = (
    "accuracy.rows",
    "v2.health.live",
    "seldon.reply.message",
    "dataframe.reply",
    "lifecycle.batch_rows",
)
STAND_INS = {
    "--check": lambda like: next((id for id in QUICK_CHECKS if fnmatchcase(id, like)), like),
    "--listen": lambda address: "127.0.0.1:5557",
    "--rate": lambda rate: str(min(float(rate), 100)),
    "--run-at": lambda command: "0.2s:true",
    "--stage": lambda stage: "0.2s:" + re.sub(r"\d{3,}", "100", stage.partition(":")[2]),
    "--prometheus": lambda port: str(free_port()),
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def listing_its_model(answer):
    """As most V2 servers do, though the protocol does not ask it."""
    listing = json_reply({"models": ["risk"]})
    return lambda call: listing if call.path == "/v2/models" else answer(call)


@pytest.fixture(scope="module")
def fakes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fakes")
    with ExitStack() as stack:
        yield {
            name: stack.enter_context(
                fake_server(folder, name=name, protocols=protocols, wrap=listing_its_model)
            )
            for name, protocols in PROTOCOLS.items()
        }


@pytest.fixture
def workplace(fakes, tmp_path, monkeypatch):
    """The files that the pages name, and a fake in the place of each reference server."""

    def press_ctrl_c():
        raise KeyboardInterrupt

    @contextmanager
    def running(names, **options):
        stand_ins = {name: fakes[name.partition(":")[0]] for name in names}
        yield [
            SimpleNamespace(
                name=name, target=f.target, target_file=f.file, log="", check_alive=press_ctrl_c
            )
            for name, f in stand_ins.items()
        ]

    shutil.copytree(fakes["target"].file.parent, tmp_path, dirs_exist_ok=True)
    shutil.copy(tmp_path / "target.csv", tmp_path / "rows.csv")
    own_checks, _ = blocks("docs/guides/write-your-own-checks.md", "python")
    (tmp_path / "risk_checks.py").write_text(own_checks)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(reference, "running", running)
    monkeypatch.setattr(reference.targets, "running", running)
    handler = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, handler)


def arguments_of(line, fakes):
    for address, protocol in ADDRESSES.items():
        line = line.replace(address, fakes["new"].urls[protocol])
    assert not re.search(r"://(?!127\.0\.0\.1:)", line), f"use one of {list(ADDRESSES)} in: {line}"
    words = shlex.split(line, comments=True)
    words = list(takewhile(lambda w: w not in (">", ">>", "|", "&"), words))
    words = words[words.index("harness") + 1 :]
    words = [
        STAND_INS[option](word) if option in STAND_INS else word
        for option, word in zip(["", *words], words, strict=False)
    ]
    if words[0] == "conformance" and "--check" not in words:
        words += ["--check", "accuracy.rows"]
    if "--stage" in words:
        return [*words, "--warmup", "0s"]
    return words + SHORTER.get(words[0], [])


def curl_command(target):
    with connect(target, "v2-rest") as client:
        request = client.prepare(load_data(target.data_named()).take([0]))
    url, body = target.endpoint("v2-rest").url + request.path, request.body.decode()
    return shlex.join(["curl", url, "-H", "content-type: application/json", "-d", body])


@contextmanager
def worker_for(words, lines):
    """The page's `harness worker`, on loopback, while the command that waits for it runs."""
    if "--workers" not in words:
        yield words
        return
    address = f"127.0.0.1:{free_port()}"
    line = next(line for line in lines if WORKER.search(line))
    own = shlex.split(WORKER.sub(f"harness worker {address}", line), comments=True)
    environment = os.environ | WORKER_KEY
    with start_harness(*own[own.index("harness") + 1 :], stdout=None, env=environment) as worker:
        try:
            yield [*words, "--workers", "1", "--listen", address]
            assert worker.wait(60) == 0, line
        finally:
            worker.terminate()


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
@pytest.mark.usefixtures("workplace")
def test_the_commands_of_a_page_work(page, fakes):
    lines = commands(page)
    if any("traffic.jsonl" in line for line in lines):
        write_log(fakes["old"].target, Path("traffic.jsonl"), seconds=0.5)
    if any("call.sh" in line for line in lines):
        Path("call.sh").write_text(curl_command(fakes["target"].target))
    for line in filterfalse(WORKER.search, lines):
        words = arguments_of(line, fakes)
        if words[0] == "init" and "--out" not in words:
            Path("target.toml").unlink()
        secrets = dict.fromkeys(re.findall(r"\b[A-Z]+_[A-Z_]+\b", line), "a-made-up-secret")
        with worker_for(words, lines) as words:
            run = harness(*words, env=secrets | WORKER_KEY)
        # A second of load on a busy machine may miss an objective, or be too short to judge.
        is_timed = words[0] in (*SHORTER, "report")
        assert run.code in ((0, 1, 3) if is_timed else (0,)), f"{line}\n{run.text}"
