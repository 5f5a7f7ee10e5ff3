from contextlib import ExitStack

import pytest

from harness.clients.prometheus import Scraper
from harness.errors import HarnessError, MalformedReply, Refused, TargetError
from harness.target import Target, validated
from harness.target.model import Metrics
from tests.support.fakes.serving import Reply, http_server

PAGE = b"""# TYPE calls_total counter
calls_total{method="predict",worker="1"} 2
# TYPE calls_total counter
calls_total{method="predict",worker="2"} 3\r
calls_total{method="health",worker="2"} 100
calls_created{method="predict"} 1.7e9
seconds_count{method="predict"} 4 1700000000
"""


@pytest.fixture
def scraper():
    def of(*replies, **metrics):
        urls = [stack.enter_context(http_server(lambda _, r=reply: r)) for reply in replies]
        endpoints = [{"protocol": "dataframe", "url": urls[0]}]
        target = Target(name="t", endpoints=endpoints, metrics={"urls": urls} | metrics)
        return Scraper(target, target.metrics)

    with ExitStack() as stack:
        of.stop = stack.close
        yield of


@pytest.mark.parametrize("counter", ["calls", "calls_total"])
def test_series_with_the_labels_are_summed_over_workers_and_pages(scraper, counter):
    pages, labels = [Reply(200, PAGE)] * 2, {"method": "predict"}
    counts = scraper(*pages, counter=counter, timer="seconds", labels=labels).counts()
    assert counts == {"counter": 10, "timer": 8}


def test_an_absent_series_is_not_zero(scraper):
    assert scraper(Reply(200, b""), counter="calls").counts() == {"counter": None}


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (Reply(200, b"<html>Sign in</html>"), MalformedReply),
        (Reply(200, b'calls{a="1 2'), MalformedReply),
        (Reply(500, PAGE), Refused),
    ],
)
def test_a_page_that_is_not_metrics(scraper, reply, error):
    with pytest.raises(error):
        scraper(reply, counter="calls").samples()


def test_a_closed_port_points_at_the_target_file(scraper):
    gone = scraper(Reply(200), counter="calls")
    scraper.stop()
    with pytest.raises(HarnessError, match=r"check `urls` in \[metrics\]"):
        gone.samples()


@pytest.mark.parametrize("url", ["127.0.0.1:8082/metrics", "http://me:secret@127.0.0.1/metrics"])
def test_a_bad_url_is_a_mistake_in_the_target_file(url):
    with pytest.raises(TargetError, match=r"^urls: (write it like|keep credentials out)"):
        validated(Metrics, {"urls": [url], "counter": "requests"})
