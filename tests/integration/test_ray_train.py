"""The guards of examples/ray_train. Nothing is trained here: `tox -e ray-train` does that."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from examples.ray_train.evidence import verify
from tests.support import ROOT

EXAMPLE = ROOT / "examples" / "ray_train"
AS_ROOT = ["unshare", "--user", "--map-root-user"]
AS_USER = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]
# The limit holds only in this user namespace. Should the guard fail, there is still no network.
FORBID = 'echo 0 > /proc/sys/user/max_net_namespaces && exec "$@"'
WITHOUT_THE_RIGHT = [*AS_ROOT, "--net", "sh", "-c", FORBID, "sh"]
LOOK_AROUND = """
import json, namespace, os, socket
namespace.enter()
with socket.create_server(("127.0.0.1", 0)) as server:
    socket.create_connection(server.getsockname()).close()
print(json.dumps([os.readlink("/proc/self/ns/net"), os.getuid()]))
"""


def python(wrapper, *arguments, **variables):
    if not shutil.which("unshare") or subprocess.call([*wrapper, "true"]):
        pytest.skip("user namespaces are not allowed here")
    env = os.environ | {"PYTHONPATH": f"{EXAMPLE}:{ROOT}/servers/ray_serve"} | variables
    command = [*wrapper, sys.executable, *arguments]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(("wrapper", "user"), [(AS_ROOT, 0), (AS_USER, 1000)], ids=["root", "user"])
def test_the_namespace_is_new_and_has_a_working_loopback(wrapper, user):
    run = python(wrapper, "-c", LOOK_AROUND)
    assert run.returncode == 0, run.stderr
    namespace, user_inside = json.loads(run.stdout)
    assert namespace != os.readlink("/proc/self/ns/net")  # noqa: PTH115  (it is no path)
    assert user_inside == user


def test_without_a_namespace_it_refuses_before_it_builds_or_writes(tmp_path):
    cache = str(tmp_path / "cache")
    run = python(WITHOUT_THE_RIGHT, EXAMPLE / "run.py", tmp_path / "out", HARNESS_CACHE=cache)
    assert run.returncode == 2
    assert run.stderr.startswith("error: no network namespace can be made here")
    assert "--allow-open-ports" in run.stderr
    assert not list(tmp_path.iterdir())


def test_the_launcher_alone_stops_there_too(tmp_path):
    run = python(WITHOUT_THE_RIGHT, EXAMPLE / "launch.py", "trips.csv", tmp_path)
    assert run.returncode == 1
    assert "unshare" in run.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("wrapper", "options"), [(WITHOUT_THE_RIGHT, ["--no-namespace"]), (AS_ROOT, [])]
)
def test_the_flag_gives_up_the_namespace_only_where_there_is_none(wrapper, options):
    run = python(wrapper, "-c", "import run; print(run.namespace_options(True))")
    assert run.stdout == f"{options}\n"
    assert ("listen on every interface" in run.stderr) == bool(options)


def records(**second_worker):
    def worker(pid, rows):
        return [{"pid": pid, "rows": rows, "loss": 0.5, "weights": digest} for digest in "ab"]

    first, second = worker(1, [0, 1]), worker(2, [2, 3])
    second[-1] |= second_worker
    return [first, second]


def test_workers_in_sync_are_accepted_with_the_odd_row_dropped():
    lines = list(verify(records(), training_rows=5))
    assert lines[1] == "Epoch 2: 2 + 2 distinct rows, losses 0.5000 and 0.5000, weights b = b"


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"pid": 1}, "no separate workers"),
        ({"rows": [1, 2]}, "the shards overlap"),
        ({"rows": [2]}, "leave rows out"),
        ({"weights": "c"}, "weights differ"),
    ],
)
def test_a_fault_in_the_training_is_named(change, fault):
    with pytest.raises(ValueError, match=f"in epoch 2, .*{fault}"):
        list(verify(records(**change), training_rows=5))


def test_weights_that_stand_still_prove_nothing():
    with pytest.raises(ValueError, match="did not change"):
        list(verify([[first, first] for first, _ in records()], training_rows=5))
