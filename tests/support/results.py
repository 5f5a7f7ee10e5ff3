"""servers/NAME/results.json: the checks that each server passed, for the table of findings.md.

python -m tests.support.results [SERVER]...     runs the suite, and writes the files and pages
python -m tests.support.results --check REPORT  fails if a report contradicts the files
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from harness.reference import server_names, shipped
from harness.reference.recipe import shipped_target
from harness.report.files import read_report
from harness.results.base import Verdict

COMMAND = "python -m tests.support.results"
_DEVIATES = {"known", "warned", "failed"}


def _file(server):
    return shipped("servers") / server / "results.json"


def stored(server):
    """None for a server that has not been run yet."""
    file = _file(server)
    return json.loads(file.read_text(encoding="utf-8")) if file.exists() else None


def _standings(report, server):
    """What became of the cases of each check, by protocol and check."""
    standings = defaultdict(set)
    for result in report.results:
        if result.target == server:
            standings[result.protocol, result.check].add(result.standing)
    return standings


def summarize(report, server):
    """A check counts once for a protocol, and deviates if any of its cases does."""
    protocols = defaultdict(lambda: {"passed": [], "deviated": []})
    for (protocol, check), standings in sorted(_standings(report, server).items()):
        if standings & _DEVIATES:
            protocols[protocol]["deviated"].append(check)
        elif "passed" in standings and "inconclusive" not in standings:
            protocols[protocol]["passed"].append(check)
    [target] = [target for target in report.targets if target.name == server]
    return {"server": target.server, "protocols": dict(protocols)}


def contradictions(report, server, summary, known=()):
    """What the summary says that is no longer so. A new check that passes contradicts nothing.

    Only `known` and `unsupported` are compared, since they follow from the target file and not from
    the machine's speed. Any other change fails the run itself.
    """
    standings = _standings(report, server)
    stated = {
        (protocol, check): word
        for protocol, lists in summary["protocols"].items()
        for word, checks in lists.items()
        for check in checks
    }
    intermittent = {entry["check"] for entry in known if entry.get("intermittent")}
    for protocol, check in sorted(standings.keys() | stated.keys()):
        word, now = stated.get((protocol, check)), standings[protocol, check]
        if check in intermittent:
            continue
        if "known" in now and word != "deviated":
            yield f"{check} deviates on {protocol}"
        elif word and now <= {"unsupported"}:
            yield f"{check} no longer runs on {protocol}"


def check(path, *run_arguments):
    """A run that was given arguments of its own may be of other checks, so it is not compared."""
    if run_arguments:
        return
    report = read_report(Path(path))
    stale = [
        f"{_file(target.name)} is out of date: {what}; run: {COMMAND} {target.name}"
        for target in report.targets
        if (summary := stored(target.name))
        for what in contradictions(
            report, target.name, summary, shipped_target(target.name).get("known", ())
        )
    ]
    sys.exit("\n".join(stale) or None)


def regenerate(servers):
    """One server at a time, so that none slows another."""
    unwritten = []
    for server in servers:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "harness", "conformance", server, "--report", folder]
            subprocess.run(command, check=False)
            file = Path(folder, "report.json")
            report = read_report(file) if file.exists() else None
        # A busy machine may leave a timed check inconclusive, which then counts in neither list.
        if report and report.verdict in (Verdict.PASS, Verdict.INCONCLUSIVE):
            text = json.dumps(summarize(report, server), indent=1)
            _file(server).write_text(f"{text}\n", encoding="utf-8")
            print(f"wrote {_file(server)}", flush=True)
        else:
            unwritten.append(server)
    subprocess.run([sys.executable, "-m", "tests.support.pages"], check=True)
    if unwritten:
        sys.exit(f"the results of {', '.join(unwritten)} are unchanged, since the run failed")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("servers", nargs="*", default=server_names())
    parser.add_argument("--check", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    if arguments.check:
        check(*arguments.check)
    else:
        regenerate(arguments.servers)
