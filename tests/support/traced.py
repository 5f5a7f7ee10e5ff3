"""Fails unless tracing left the other checks' outcomes as they are in servers/NAME/results.json.

python -m tests.support.traced REPORT PATTERN...
"""

import sys
from fnmatch import fnmatchcase
from pathlib import Path

from harness.reference import default_server_names
from harness.report.files import read_report
from tests.support.results import stored, summarize


def _outcomes(summary, patterns):
    return {
        f"{check} {word} on {protocol}"
        for protocol, lists in summary["protocols"].items()
        for word, checks in lists.items()
        for check in checks
        if any(fnmatchcase(check, pattern) for pattern in patterns)
    }


def changes(report, patterns):
    for server in default_server_names():
        traced = summarize(report, f"{server}:tracing")
        off, on = _outcomes(stored(server), patterns), _outcomes(traced, patterns)
        yield from (f"{server}: only without tracing, {outcome}" for outcome in sorted(off - on))
        yield from (f"{server}: only with tracing, {outcome}" for outcome in sorted(on - off))
        for protocol in stored(server)["protocols"]:
            if "trace.continued" not in traced["protocols"][protocol]["passed"]:
                yield f"{server}: nothing shows that tracing was on for {protocol}"
        print(f"{server}: {len(on & off)} of {len(off)} outcomes are the same with tracing on")


if __name__ == "__main__":
    sys.exit("\n".join(changes(read_report(Path(sys.argv[1])), sys.argv[2:])) or None)
