"""The files of `--report DIR`."""

import tempfile
from pathlib import Path

from harness.atomic import replacing
from harness.errors import HarnessError
from harness.report.junit import junit_xml
from harness.results.base import Report
from harness.text import masked


def prepare_folder(folder: Path | None) -> None:
    """Call before a run, so that its work is not lost to a folder that cannot be written."""
    if folder is None:
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise HarnessError(
            f"cannot write reports to {folder}: {error.strerror}; give --report another folder"
        ) from None


def write_reports(report: Report, folder: Path | None) -> None:
    if folder is None:
        return
    prepare_folder(folder)
    files = {"report.json": report.model_dump_json(indent=1), "junit.xml": junit_xml(report)}
    for name, text in files.items():
        with replacing(folder / name) as draft:
            draft.write_text(masked(text) + "\n", encoding="utf-8")
