"""A spread of faults through every command, under a memory cap.

One process runs all the cases of a command, so memory that one of them kept would add up.
"""

import json
import re
from contextlib import ExitStack

import pytest

from tests.integration.hostile.servers import hostile
from tests.support.command import run_capped

FAIL, ERROR = 1, 2
PEAK_MB = 500

# The protocol, the fault, and what the user must be told.
CASES = {
    "silent": ("v2-grpc", "never_answers", r"within [\d.]+ s"),
    "drips": ("seldon-rest", "drips", r"within [\d.]+ s"),
    "resets": ("seldon-grpc", "resets", "broke"),
    "dies": ("dataframe", "dies", "refused|without a reply|unreachable"),
    "endless": ("v2-rest", "endless_body", "raise `reply_mb`"),
    "bomb": ("v2-grpc", "compression_bomb", "raise `reply_mb`"),
    "deep": ("seldon-rest", "deep_nesting", "raise `nesting`"),
    "billions": ("v2-rest", "huge_shape", "2000000000"),
    "html": ("dataframe", "html_page", "not JSON"),
    "protobuf": ("seldon-grpc", "broken_protobuf", "not a SeldonMessage|malformed reply"),
    "frames": ("v2-grpc", "cut_header_block", "not answer in gRPC|cannot be decoded"),
    "headers": ("v2-grpc", "endless_head", r"metadata size|within [\d.]+ s"),
    "tls": ("v2-rest", None, "speaks TLS"),
    "plain": ("seldon-grpc", None, "is it plain grpc://"),
}
_STALLS = ("silent", "drips", "headers")
_OUR_SIDE = {"endless", "bomb", "deep", "tls", "plain"}
"""A limit of ours or a wrong url, which is never the server's failure."""

_ONE_AFTER_ANOTHER = """
import json, sys
from harness.cli import main

for case, arguments in json.loads(sys.argv[1]).items():
    print(f"\\n<<< {case}", flush=True)
    sys.argv[1:] = arguments
    try:
        main()
    except SystemExit as ended:
        print(f"\\n>>> {int(ended.code or 0)}", flush=True)
"""


def _conformance(server, good, folder):
    return ["conformance", server.file, "--disruptive"]


def _init(server, good, folder):
    target = server.target
    options = ["--data", target.data[0].file, "--expected", "expected", "--label", "label"]
    options += ["--protocol", target.endpoints[0].protocol, "--timeout", f"{target.timeout}s"]
    return [
        "init",
        server.url,
        "--model",
        "risk",
        "--out",
        folder / f"new-{target.name}.toml",
        *options,
    ]


def _diff(server, good, folder):
    return ["diff", good.file, server.file]


def _record(server, good, folder):
    return ["record", server.file, "--out", folder / "answers.parquet"]


def _load(client):
    options = ["--rate", "30", "--duration", "0.4s", "--warmup", "0s", "--client", client]
    return lambda server, good, folder: ["load", server.file, *options]


def _capacity(server, good, folder):
    options = ["--slo", "p50<10s", "--start-rate", "40", "--max-rate", "40", "--max-time", "3s"]
    return ["capacity", server.file, *options, "--step", "0.5s", "--warmup", "0s"]


_MOST = [case for case in CASES if case != "headers"]  # it needs many calls at once
# Its arguments, how many predictions go well first, and its cases.
COMMANDS = {
    "conformance": (_conformance, 2, ["silent", "dies", "bomb", "deep", "billions", "html", "tls"]),
    "init": (_init, None, _MOST),
    "diff": (_diff, 1, _MOST),
    "record": (_record, 1, _MOST),
    "load-tuned": (_load("tuned"), 4, ["drips", "deep", "bomb", "frames", "tls"]),
    "load-stock": (_load("stock"), 4, ["headers", "resets", "endless", "plain"]),
    "capacity": (_capacity, 4, ["dies", "protobuf"]),
}


def _serve(folder, case, after, server_tls):
    protocol, fault, _ = CASES[case]
    keys = {"after": after, "name": case, "timeout": 1 if case in _STALLS else 30}
    tls = server_tls if case == "tls" else None
    return hostile(folder, protocol, fault, tls=tls, secure=case == "plain", **keys)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_verdict_names_its_cause_in_bounded_time_and_memory(
    command, tmp_path, server_tls, subtests
):
    arguments, after, cases = COMMANDS[command]
    with ExitStack() as stack:
        good = stack.enter_context(hostile(tmp_path, "dataframe", name="good"))
        servers = {c: stack.enter_context(_serve(tmp_path, c, after, server_tls)) for c in cases}
        lines = {case: arguments(server, good, tmp_path) for case, server in servers.items()}
        ended = run_capped("-c", _ONE_AFTER_ANOTHER, json.dumps(lines, default=str))
    found = re.findall(r"^<<< (\w+)$(.*?)^>>> (\d+)$", ended.output, re.DOTALL | re.MULTILINE)
    assert [case for case, *_ in found] == cases, ended.output
    for case, output, status in found:
        with subtests.test(case):
            assert not re.search("Traceback|panicked|a fault in the harness|\x1b", output), output
            assert re.search(CASES[case][2], " ".join(output.split())), output
            assert int(status) in _statuses(command, case), output
            if case in (*_STALLS, "endless", "bomb") and not command.startswith("load"):
                assert len(servers[case].spoiled) <= 12, "the run should have ended early"
    assert ended.peak_mb < PEAK_MB


def _statuses(command, case):
    if command == "record" and case in ("billions", "html", "protobuf"):  # a malformed success
        return {FAIL}
    if case in _OUR_SIDE or command in ("init", "record"):
        return {ERROR}
    if case in (*_STALLS, "dies", "resets"):  # an error where nothing could be judged
        return {FAIL, ERROR}
    return {FAIL}
