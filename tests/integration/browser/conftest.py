import pytest

from harness.report.files import write_reports
from tests.support.chromium import chromium


@pytest.fixture(scope="session")
def context():
    with chromium() as browser:
        context = browser.new_context()
        context.set_default_timeout(120_000)  # Plotly is slow to start on a busy machine.
        yield context


@pytest.fixture
def open_report(context, tmp_path):
    """Opens a report's page. The test fails if the page logs an error or asks for anything."""
    page, file, complaints = context.new_page(), tmp_path / "report.html", []
    page.on("request", lambda r: r.url == file.as_uri() or complaints.append(r.url))
    page.on("console", lambda said: said.type == "error" and complaints.append(said.text))
    page.on("pageerror", lambda error: complaints.append(error))

    def open_page(report):
        write_reports(report, tmp_path)
        page.goto(file.as_uri())
        return page

    yield open_page
    page.close()
    assert not complaints
