"""`harness worker` on separate hosts: network namespaces with no route to anywhere else."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
import tomli_w

from harness.report.files import read_report
from tests.integration.hosts import image_server

pytestmark = pytest.mark.hosts
HUB, WORKERS = "10.77.1.1", ["10.77.1.2", "10.77.2.2"]
KEY = "0123456789abcdef" * 4
IMAGES = 100  # 57 MB, which nearly fills the default pool


def iproute(line):
    subprocess.run(line.split(), check=True)


@pytest.fixture
def start():
    """Starts Python on host 0, the hub, or on host 1 or 2, each of which has a link to the hub."""
    if not shutil.which("ip"):
        pytest.skip("no `ip` on PATH; install iproute2")
    hub, *others = names = [f"harness-test-{os.getpid()}-{number}" for number in range(3)]
    with ExitStack() as stack:
        for name in names:
            made = subprocess.run(["ip", "netns", "add", name], capture_output=True, text=True)
            if made.returncode:
                pytest.skip(f"this user may not make network namespaces: {made.stderr.strip()}")
            stack.callback(iproute, f"ip netns delete {name}")
            iproute(f"ip -n {name} link set lo up")
        for number, name in enumerate(others, 1):
            iproute(
                f"ip -n {hub} link add eth{number} type veth peer name eth{number} netns {name}"
            )
            for end, host in enumerate((hub, name), 1):
                iproute(f"ip -n {host} address add 10.77.{number}.{end}/24 dev eth{number}")
                iproute(f"ip -n {host} link set eth{number} up")
            iproute(f"ip -n {name} route add {HUB} via 10.77.{number}.1")

        direct = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}

        def on(host, *arguments, key=KEY):
            process = subprocess.Popen(
                ["ip", "netns", "exec", names[host], sys.executable, "-P", *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                env=direct | {"HARNESS_WORKER_KEY": key},
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield on


def test_workers_on_other_hosts_share_stages_and_a_pool_of_images(start, tmp_path):
    numbers = np.arange(IMAGES, dtype=np.float32)
    images = np.broadcast_to(numbers[:, None, None, None], (IMAGES, *image_server.SHAPE))
    np.savez(tmp_path / "rows.npz", image=images, expected=numbers[:, None])
    endpoint = {"protocol": "v2-rest", "url": f"http://{HUB}:8000", "encodings": ["binary"]}
    table = {"name": "images", "model": "pixel", "endpoints": [endpoint]}
    table["data"] = [{"file": "rows.npz", "expected": "expected"}]
    (target := tmp_path / "target.toml").write_text(tomli_w.dumps(table))

    server = start(0, image_server.__file__, HUB, 8000)
    assert server.stdout.readline() == "ready\n"
    options = "--stage=4s:10 --stage=3s:40 --warmup=0s --slo=p50<5s --allow-cache --workers=2"
    options += f" --listen={HUB}:5557"
    load = start(0, "-m", "harness", "load", target, *options.split(), "--report", tmp_path)
    stranger = start(1, "-m", "harness", "worker", f"{HUB}:5557", key=KEY[::-1])
    assert stranger.wait(90) == 2 and "the same HARNESS_WORKER_KEY" in stranger.stdout.read()
    workers = [start(host, "-m", "harness", "worker", f"{HUB}:5557") for host in (1, 2)]
    output = load.communicate(timeout=180)[0]
    assert load.returncode == 0, output
    assert [worker.wait(30) for worker in workers] == [0, 0]

    report, calls = read_report(tmp_path), json.loads(server.communicate()[0].splitlines()[-1])
    assert ([stage.requests for stage in report.stages], report.verified) == ([40, 120], 160)
    one, other = (np.array(calls[address]) for address in WORKERS)
    assert (len(one), len(other)) == (80, 80)
    assert len({*one[:, 1], *other[:, 1]}) == report.pool.distinct > 0.9 * IMAGES
    assert abs(np.median(one[:, 0] - other[:, 0])) < 0.5  # the two kept one schedule
