import pytest

from harness.report import write_reports
from tests.browser.chromium import chromium


@pytest.fixture(scope="session")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens a report's page. The test fails if the page logs an error or asks for anything."""
    context, file, complaints = browser.new_context(), tmp_path / "report.html", []
    context.on("request", lambda r: r.url == file.as_uri() or complaints.append(r.url))
    context.on("console", lambda said: said.type == "error" and complaints.append(said.text))
    context.on("weberror", lambda error: complaints.append(error.error))

    def open_page(report):
        write_reports(report, tmp_path)
        page = context.new_page()
        page.goto(file.as_uri())
        return page

    yield open_page
    context.close()
    assert not complaints
