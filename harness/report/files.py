"""The files of `--report DIR`."""

import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

from pydantic import ValidationError

from harness._util.atomic import replacing
from harness._util.report_folder import JUNIT_XML, REPORT_HTML, REPORT_JSON, SET_ASIDE, SUMMARY_MD
from harness.errors import HarnessError
from harness.reasons import Reason
from harness.report.formats.html import html_page
from harness.report.formats.junit import junit_xml
from harness.report.formats.markdown import markdown_summary
from harness.report.redaction import without_secrets
from harness.report.request_files import read_request_files, write_request_files
from harness.results.base import Report
from harness.results.merged import ANY_REPORT, AnyReport


def prepare_folder(folder: Path | None) -> None:
    """Call before a run, so that its work is not lost to a folder that cannot be written."""
    if folder is None:
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        sentence = f"cannot write reports to {folder}: {error.strerror}"
        advice = "give --report another folder"
        raise HarnessError(Reason("cannot-write", sentence, advice=advice)) from None


def write_reports(report: Report, folder: Path | None) -> None:
    if folder is None:
        return
    prepare_folder(folder)
    report = without_secrets(report)
    files = {
        REPORT_JSON: report.model_dump_json(indent=1),
        JUNIT_XML: junit_xml(report),
        SUMMARY_MD: markdown_summary(report),
        REPORT_HTML: html_page(report),
    }
    # All are drafted before any is replaced, so a full disk leaves no mix of two runs.
    with ExitStack() as drafts:
        for name, text in files.items():
            drafts.enter_context(replacing(folder / name)).write_text(text + "\n", "utf-8")
        write_request_files(report, folder)
    (folder / SET_ASIDE).unlink(missing_ok=True)


def read_report(path: Path) -> AnyReport:
    """From a report.json, or from the folder that holds one."""
    path = path / REPORT_JSON if path.is_dir() else path
    try:
        table = json.loads(path.read_bytes())
    except OSError as error:
        has_died = path.name == REPORT_JSON and path.with_name(SET_ASIDE).exists()
        why = f"its last run did not finish, and {SET_ASIDE} is older" if has_died else ""
        raise _unreadable(f"cannot read {path}: {why or error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise _unreadable(f"{path} is cut short, or is not a report.json", error) from None
    if not isinstance(table, dict) or not {"format", "environment"} <= set(table):
        raise _unreadable(f"{path} is not a report of the harness; give a report.json")
    if table["format"] != 1:
        raise _unreadable(f"{path} has format {table['format']!r}; upgrade the harness to read it")
    try:
        report = ANY_REPORT.validate_python(table)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"][1:])) or "kind"
        raise _unreadable(f"{path} is damaged", f"{key}: {first['msg']}") from None
    read_request_files(report, path.parent)
    return report


def _unreadable(sentence: str, quote: object = "") -> HarnessError:
    return HarnessError(Reason("unreadable-report", sentence, quote))
