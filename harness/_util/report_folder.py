"""What a report folder holds. It imports little, since it is used before anything else starts."""

import argparse
import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

REPORT_JSON = "report.json"
JUNIT_XML, SUMMARY_MD, REPORT_HTML = "junit.xml", "summary.md", "report.html"
SET_ASIDE = "report.json.previous"
"""An earlier run's report.json, until a later run has written its own."""
REQUEST_FILE = re.compile(r"request-[0-9a-f]{16}\.(body|json|protoset)")


def request_file_name(content: bytes, suffix: str) -> str:
    """The name follows from the content, so that the files of several reports can be merged."""
    return f"request-{hashlib.sha256(content).hexdigest()[:16]}.{suffix}"


def set_aside_earlier_report(words: Sequence[str]) -> None:
    """Given a command line, make sure that its `--report` folder shows no earlier verdict.

    This comes before the arguments are checked, so that it holds however the run ends. A report
    that `harness report` is about to read stays, since it is still the result of its own run.
    """
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for option in ("--report", "--baseline"):
        parser.add_argument(option, nargs="?", type=Path)
    given, rest = parser.parse_known_args(words)
    if given.report is None or {"-h", "--help"} & set(rest):
        return
    folder: Path = given.report
    paths = map(Path, rest[1:] if rest[:1] == ["report"] else ())
    # A folder that cannot be changed is refused later, with its reason.
    with suppress(OSError):
        inputs = {file.resolve() for path in paths for file in reports_at(path, folder)}
        if (folder / REPORT_JSON).resolve() not in inputs:
            (folder / REPORT_JSON).replace(folder / SET_ASIDE)
            for name in (JUNIT_XML, SUMMARY_MD, REPORT_HTML):
                (folder / name).unlink(missing_ok=True)


def last_finished(path: Path) -> Path:
    """A report.json or its folder, or else what a later run has set aside in its place."""
    file = path / REPORT_JSON if path.is_dir() else path
    is_aside = file.name == REPORT_JSON and not file.exists()
    return aside if is_aside and (aside := file.with_name(SET_ASIDE)).exists() else path


def reports_at(path: Path, output: Path | None) -> list[Path]:
    """Where reports should be. A folder that holds none is that of a run which died."""
    if not path.is_dir():
        return [path]
    # What an earlier merge wrote must not stand in for a part.
    written = output.resolve() if output else None
    own = path / REPORT_JSON
    folders = [f for f in sorted(path.glob("[!.]*")) if f.is_dir() and f.resolve() != written]
    below = [file for folder in folders for file in reports_at(folder, output)]
    has_died = (path / SET_ASIDE).exists()
    if not (own.exists() or has_died):
        return below or [own]
    below = [file for file in below if file.exists() or file.with_name(SET_ASIDE).exists()]
    return below if below and path.resolve() == written else [own, *below]
