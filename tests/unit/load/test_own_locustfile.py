"""ModelUser beside a user's own users, tasks and shapes."""

import pytest

from tests.support.fakes import fake_server
from tests.support.fakes.serving import Reply, http_server
from tests.unit.load.test_locustfiles import headless

pytestmark = pytest.mark.slow

IMPORTS = """
from locust import HttpUser, LoadTestShape, constant, task
from harness.locust import ModelUser
"""
SHAPE = """
class Steps(LoadTestShape):
    def tick(self):
        return None if self.get_run_time() > 1.5 else (2 + 4 * (self.get_run_time() > 0.5), 100)
"""


@pytest.fixture(scope="module")
def fake(tmp_path_factory):
    with fake_server(tmp_path_factory.mktemp("own"), protocols=["v2-rest"]) as started:
        yield started


def run(source, *options, fake, folder):
    (file := folder / "mine.py").write_text(IMPORTS + source)
    return headless(file, "--target", fake.file, *options, folder=folder)


def test_another_user_keeps_its_host_follows_the_shape_and_fails_the_run(fake, tmp_path):
    paths = []
    with http_server(lambda call: paths.append(call.path) or Reply(500, b"")) as shop:
        source = f"""{SHAPE}
class Model(ModelUser):
    pass

class Shopper(HttpUser):
    host, wait_time = "{shop}", constant(0.2)

    @task
    def browse(self):
        self.client.get("/basket")
"""
        # Were a ModelUser to wait this out, the test would time out.
        status, output, report = run(source, "--stop-timeout=9999", fake=fake, folder=tmp_path)
    assert (status, report["verdict"], report["errors"]) == (1, "fail", 0), output
    assert f"{len(paths)} GET /basket" in report["reason"]
    assert (report["settings"]["concurrency"], report["verified"] > 0) == (3, True)


@pytest.mark.parametrize(
    ("body", "options", "reason"),
    [
        ("wait_time = constant(1)", [], "set the pace with --rate"),
        ("tasks = [print]", [], "move them to another User class"),
        (f"pass\n{SHAPE}", ["--rate=10"], "which an open loop ignores"),
    ],
    ids=["wait_time", "tasks", "shape"],
)
def test_what_would_be_ignored_is_refused(fake, tmp_path, body, options, reason):
    source = f"class Model(ModelUser):\n    {body}\n"
    status, output, report = run(source, *options, fake=fake, folder=tmp_path)
    assert (status, reason in output, report) == (2, True, False), output
