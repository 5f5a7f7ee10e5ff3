"""Locust's web page, used as a person would. One Locust process serves most tests."""

import json
import threading
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace

import pytest
import requests

from harness.reference import ports
from tests.support.fakes import fake_server
from tests.support.fakes.serving import Reply
from tests.support.load import Front, until
from tests.unit.load.test_locustfiles import locust

pytestmark = pytest.mark.browser
# The page asks every 2 s and Locust reuses an answer for as long, so it will see this clean-up.
LOCUSTFILE = """
import os, time
from harness.locust import ModelUser

class Model(ModelUser):
    def on_stop(self):
        if os.path.exists("stop-slowly"):
            os.remove("stop-slowly")
            time.sleep(6)
"""


@contextmanager
def serving(folder, *more):
    front = Front()
    with fake_server(folder, protocols=["v2-rest"], wrap=front) as fake, ExitStack() as stack:
        url = f"http://127.0.0.1:{(port := ports.reserve(stack))}"
        options = ["--target", fake.file, "--web-port", port, "--logfile", folder / "log"]
        (file := folder / "mine.py").write_text(LOCUSTFILE)
        process = stack.enter_context(locust(file, *options, *more, folder=folder))
        stack.callback(process.kill)
        web = stack.enter_context(requests.Session())
        web.trust_env = False

        def is_up():
            with suppress(requests.ConnectionError):
                return web.get(url).ok

        until(is_up)
        nowhere = f"http://127.0.0.1:{ports.reserve(stack)}"
        yield SimpleNamespace(
            url=url, web=web, fake=fake, front=front, folder=folder, nowhere=nowhere
        )
        assert "Traceback" not in (folder / "log").read_text()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("page")) as site:
        yield site


@pytest.fixture
def page(context, site):
    page = context.new_page()
    page.goto(site.url)
    yield page
    page.close()
    site.front.instead = None
    site.web.post(f"{site.url}/stop")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def submit(page, **fields):
    """Fills in the form for a run, and presses its button."""
    form = page.locator("form")
    page.locator("form, button:text-is('New')").first.wait_for()
    if not form.count():
        press(page, "New")
    for name, value in fields.items():
        if section := {"rate": "Custom parameters", "runTime": "Advanced options"}.get(name):
            folded = form.get_by_role("button", name=section, expanded=False)
            if folded.count():
                folded.click()
        form.locator(f"input[name={name}]").fill(str(value))
    form.locator("button[type=submit]").click()


def wait_for_banner(page, text):
    page.locator("#verdict", has_text=text).wait_for()


def wait_for_status(page, text):
    page.locator("header").get_by_text(text, exact=True).wait_for()


def wait_for_requests(site, count):
    enough = site.fake.model.requests + count
    until(lambda: site.fake.model.requests > enough)


def report_of(site):
    return json.loads((site.folder / "report.json").read_text())


def test_a_bad_rate_and_a_dead_host_are_shown_and_start_nothing(page, site):
    for fields, message in [
        ({"rate": -5}, "--rate must be from"),
        ({"rate": 10, "host": site.nowhere}, site.nowhere.removeprefix("http://")),
    ]:
        submit(page, **fields)
        page.get_by_role("alert").filter(has_text=message).wait_for()
    assert site.web.get(f"{site.url}/verdict").json()["state"] != "running"


def test_edit_changes_the_rate_and_stop_ends_with_a_verdict(page, site):
    submit(page, rate=20)
    wait_for_requests(site, 20)
    press(page, "Edit")
    submit(page, rate=-1)
    wait_for_banner(page, "Refused: --rate must be from")
    press(page, "Edit")
    submit(page, rate=100)
    wait_for_banner(page, "RUNNING: 100 requests a second")
    wait_for_requests(site, 100)
    press(page, "Stop")
    wait_for_status(page, "stopped")
    wait_for_banner(page, "PASS")
    parts = report_of(site)["parts"]
    assert all(part["reason"] in page.locator("#verdict").inner_text() for part in parts)
    offered = [part["requests"] / part["measured_s"] for part in report_of(site)["reports"]]
    assert offered == pytest.approx([20, 100], rel=0.1)


def test_a_slow_stop_does_not_stick_and_a_failure_is_shown(page, site):
    submit(page, rate=10)
    wait_for_requests(site, 5)
    site.front.instead = lambda _: Reply(500, b"")
    until(lambda: site.web.get(f"{site.url}/stats/requests").json()["errors"])
    (site.folder / "stop-slowly").touch()
    press(page, "Stop")
    wait_for_status(page, "stopped")
    wait_for_banner(page, "FAIL")
    assert "HTTP 500" in page.locator("#verdict").inner_text()


def test_an_earlier_run_time_does_not_carry_over(page, site):
    submit(page, rate=50, runTime="3s")
    wait_for_status(page, "running")
    wait_for_status(page, "stopped")
    submit(page, rate=50)
    wait_for_requests(site, 50 * 5)
    assert site.web.get(f"{site.url}/verdict").json()["state"] == "running"


def test_edit_keeps_the_run_time(page, site):
    submit(page, rate=10, runTime="12s")
    wait_for_requests(site, 1)
    press(page, "Edit")
    submit(page, rate=20)
    wait_for_banner(page, "RUNNING: 20 requests a second")
    wait_for_banner(page, "PASS")
    assert 9 < sum(part["measured_s"] for part in report_of(site)["reports"]) < 14.5


def test_stop_says_that_it_waits_for_a_hung_server(page, site):
    submit(page, rate=10)
    wait_for_requests(site, 5)
    hung, released = threading.Event(), threading.Event()

    def hang(call):
        hung.set()
        released.wait(60)
        return site.front.answer(call)

    site.front.instead = hang
    assert hung.wait(60)
    try:
        press(page, "Stop")
        wait_for_banner(page, "STOPPING: the requests in flight have up to")
        assert "running" not in page.inner_text("header").lower()
    finally:
        released.set()
    wait_for_status(page, "stopped")


def test_the_advice_names_an_option_that_locust_takes(context, tmp_path):
    with serving(tmp_path, "--slo", "p99.9<60s") as site, context.new_page() as page:
        page.goto(site.url)
        submit(page, rate=10, runTime="2s")
        wait_for_banner(page, "INCONCLUSIVE")
        assert page.inner_text("#verdict").endswith("give it a longer --run-time")
