"""What `harness explore` found on the reference servers, for findings.md.

python -m tests.support.explored     explores them, and writes the summaries and the pages
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.reference import server_names
from harness.report.files import read_report

COMMAND = "python -m tests.support.explored"
OLD, MAX_TIME = "seldon", "30s"
FILE = Path(__file__).with_suffix(".json")


def summarize(report):
    """A run without a verdict keeps its reason, so that it cannot read as a pass."""
    result = [f"{finding.what}: {finding.text}" for finding in report.found] or [report.reason]
    return {
        "servers": [side.name for side in report.sides],
        "rows": sum(kind.answered for kind in report.tried),
        "found": [] if report.verdict == "pass" else result,
    }


def _explored(*servers):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "harness", "explore", *servers, "--max-time", MAX_TIME]
        subprocess.run([*command, "--report", folder], check=False)
        return summarize(read_report(Path(folder, "report.json")))


if __name__ == "__main__":
    runs = [_explored(server) for server in server_names()]
    runs += [_explored(OLD, server) for server in server_names() if server != OLD]
    FILE.write_text(json.dumps(runs, indent=1) + "\n", encoding="utf-8")
    subprocess.run([sys.executable, "-m", "tests.support.pages"], check=True)
