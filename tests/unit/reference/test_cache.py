"""The cache: keyed by inputs, safe to interrupt and to share, and plain about what went wrong."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness.errors import HarnessError
from harness.reference.cache import cached, new_log_folder

pytestmark = pytest.mark.usefixtures("cache")

# Builds until it is told to finish, in a process that can be killed.
SLOW_BUILD = """
from harness.reference.cache import cached

def build(folder):
    (folder / "weights").write_text("half")
    print("building", flush=True)
    (folder / "weights").write_text(input())
    return [folder / "weights"]

print((cached("models", "toy", ["v1"], build) / "weights").read_text())
"""


def slow_build():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", SLOW_BUILD], text=True, **pipes)


class Builder:
    runs = 0

    def __call__(self, folder):
        self.runs += 1
        assert list(folder.iterdir()) == []
        (folder / "weights").write_text("whole")
        return [folder / "weights"]


def test_a_build_is_made_once_for_its_inputs():
    build = Builder()
    inputs = [["a", "b"], ["a", "b"], ["ab"], ["a", "c"]]
    folders = [cached("models", "toy", words, build) for words in inputs]
    assert folders[0] == folders[1]
    assert len(set(folders)) == build.runs == 3


@pytest.mark.parametrize("file", ["weights", ".complete"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"\xff[")])
def test_a_damaged_build_is_made_again(file, damage, capsys):
    build = Builder()
    damage(cached("models", "toy", ["v1"], build) / file)
    assert (cached("models", "toy", ["v1"], build) / "weights").read_text() == "whole"
    assert build.runs == 2
    assert "damaged; building it again" in capsys.readouterr().err


def test_a_killed_build_is_made_again():
    with slow_build() as killed:
        assert killed.stdout.readline() == "building\n"
        killed.kill()
    assert (cached("models", "toy", ["v1"], Builder()) / "weights").read_text() == "whole"


def test_a_second_run_waits_for_the_first_and_takes_its_build():
    with slow_build() as first:
        assert first.stdout.readline() == "building\n"
        with slow_build() as second:
            assert second.stderr.readline().startswith("Waiting for another run")
            assert first.communicate("by the first\n")[0] == "by the first\n"
            assert second.communicate("by the second\n")[0] == "by the first\n"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_says_what_to_do_and_keeps_nothing(cache):
    with pytest.raises(HarnessError, match="Free some space, or set HARNESS_CACHE"):
        cached("models", "toy", [], lambda _: Path("/dev/full").write_text("weights"))
    assert not [path for path in (cache / "models").iterdir() if path.is_dir()]


def test_a_cache_that_cannot_be_written_says_what_to_do(cache):
    cache.write_text("a file is in the way")
    with pytest.raises(HarnessError, match="Set HARNESS_CACHE to a folder that you can write to"):
        cached("models", "toy", [], Builder())


def test_only_logs_untouched_for_a_week_are_dropped():
    stale, in_use = new_log_folder("stale"), new_log_folder("in-use")
    (in_use / "main.log").touch()
    for folder in (stale, in_use):
        os.utime(folder, (time.time() - 8 * 86400,) * 2)
    new_log_folder("new")
    assert in_use.exists()
    assert not stale.exists()
