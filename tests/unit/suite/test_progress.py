"""A run names its running check. The check here ends only once its name has been seen."""

import os
import pty
import re
from contextlib import suppress

import pytest

from tests.support.command import start_harness
from tests.support.fakes import fake_server

pytestmark = pytest.mark.slow

CHECKS = '''
from pathlib import Path

from harness._util.polling import wait_until
from harness.report import progress
from harness.suite.check import check

progress._LOG_EVERY_S = 0.3


@check("own.a_wrong", "required")
def test_wrong(ctx):
    """It fails."""
    assert False


@check("own.slow", "required")
def test_slow(ctx):
    """It waits."""
    assert wait_until(Path(__file__).with_name("seen").exists, 30, 0.02)
'''


@pytest.mark.parametrize("opened", [os.pipe, pty.openpty], ids=["log", "terminal"])
def test_a_slow_check_is_named_while_it_runs(tmp_path, opened):
    (file := tmp_path / "checks.py").write_text(CHECKS, "utf-8")
    (reader, writer), output = opened(), b""
    with fake_server(tmp_path, protocols=["v2-rest"]) as fake:
        words = ("conformance", fake.file, "--check-file", file, "--check", "own.*")
        with start_harness(*words, stdout=writer, env=os.environ | {"TERM": "xterm"}):
            os.close(writer)
            with os.fdopen(reader, "rb", 0) as stream, suppress(OSError):  # how a terminal ends
                while piece := stream.read(4096):
                    if re.search(rb"own.slow on fake v2-rest \(\d+ s\)", output := output + piece):
                        (tmp_path / "seen").touch()
    assert b"[2/2, 1 problem] own.slow" in output and b"(1 failed, 1 passed)" in output
    assert b"1 passed in " not in output
    assert not re.search(rb"F(\x1b\[\d+m)*\.|100%", output)
    assert (b"\x1b[2K" if opened is pty.openpty else b" s)\n") in output
    assert opened is pty.openpty or b"\x1b" not in output
