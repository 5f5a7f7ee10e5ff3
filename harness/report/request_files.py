"""The files beside a report that its `curl` and `grpcurl` lines read."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness._util.report_folder import REQUEST_FILE, request_file_name
from harness.results.base import Report
from harness.results.conformance import ConformanceReport, Result
from harness.results.merged import members


def _results(report: Report) -> Iterator[Result]:
    for member in members(report):
        yield from member.results if isinstance(member, ConformanceReport) else ()


def write_request_files(report: Report, folder: Path) -> None:
    """Those of an earlier run are removed, since they hold rows that this report may leave out."""
    contents = {n: text for r in _results(report) for n, text in r.contents.items()}
    for path in folder.glob("request-*"):
        if REQUEST_FILE.fullmatch(path.name) and path.name not in contents:
            path.unlink()
    for name, text in contents.items():
        (folder / name).write_bytes(base64.b64decode(text))


def read_request_files(report: Report, folder: Path) -> None:
    """So that a merged report has them too. A line whose file is gone or changed is dropped."""
    found: dict[str, str] = {}
    for name in {name for result in _results(report) for name in result.files}:
        if match := REQUEST_FILE.fullmatch(name):
            with suppress(OSError):
                if request_file_name(content := (folder / name).read_bytes(), match[1]) == name:
                    found[name] = base64.b64encode(content).decode()
    for result in _results(report):
        result.contents = {name: found[name] for name in result.files if name in found}
        if len(result.contents) < len(result.files):
            result.command, result.files, result.contents = "", [], {}


def drop_lines_with_files(report: Report) -> None:
    """For a report that is only printed. The names stay, to say that `--report` gives more."""
    for result in _results(report):
        for name in result.files:  # grpcurl can ask the server for the descriptors instead.
            result.command = result.command.replace(f" -protoset {name}", "", 1)
        if any(name in result.command for name in result.files):
            result.command = ""
