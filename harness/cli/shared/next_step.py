"""The one step that makes sense after a result. Each command ends by printing it."""

import shlex
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import typer

if TYPE_CHECKING:
    from harness.report import Delivery
    from harness.results.base import Report

Options = Mapping[str, Any]
_NONE: Options = {}
_GENTLE = {"rate": 10}
_SIDES = ("data", "endpoint", "old_endpoint", "new_endpoint")
_BOUNDS = ("rtol", "atol", "min_cosine", "top_k", "match_by")
_ROUTE = ("endpoint", "url", "model")
_LOAD = (*_ROUTE, "data", "encoding", "stream", "slo", "batch", "allow_cache")


def conclude(ctx: typer.Context, delivery: "Delivery", report: "Report", *targets: str) -> NoReturn:
    """Deliver the report, print the next step, and exit with the verdict."""
    exit_code = delivery.finish(report)
    if exit_code != report.verdict.exit_code:
        step = "look into the changes above, and make this report the baseline if they are meant"
    else:
        step = next_step(report, targets, ctx.params)
    if step:
        typer.echo(f"Next: {step}", err=True)
    raise typer.Exit(exit_code)


def next_step(report: "Report", targets: Sequence[str], given: Options) -> str:
    """Empty if the verdict's own line ends with the step. Nothing is quoted from the report.

    `given` holds the options of this run. Those that choose the server, the rows or the rule go
    into the suggested command, which would otherwise test something else.
    """
    if report.verdict == "pass":
        return _after_pass(report, targets, given)
    if report.reason.statements and report.reason.statements[-1].advice:
        return ""
    if report.verdict == "fail" and (step := _after_failure(report, targets, given)):
        return step
    detail = "the report has" if given.get("report_folder") else "--report DIR saves"
    return f"deal with the cause above, and run this again; {detail} the details"


def _after_pass(report: "Report", targets: Sequence[str], given: Options) -> str:
    from harness.results.capacity import CapacityReport
    from harness.results.diff import DiffReport

    match report:
        case _ if not targets or report.kind == "merged":
            return "keep this report with --report DIR, and give it to later runs as --baseline"
        case CapacityReport(capacity_rps=float(rate)) if not given.get("replay"):
            held = {"rate": f"{rate:g}", "duration": "10m"}
            if len(report.searches) == 1:
                return f"see that it lasts: {_line('load', targets, given, _LOAD, held)}"
        case DiffReport(old=old, new=new) if not (old.recording or new.recording):
            if not any(map(given.get, ("stream", "old_url", "new_url"))):
                line = _line("explore", targets, given, _SIDES + _BOUNDS)
                return f"try rows that the file lacks: {line}"
        case DiffReport(new=new) if not new.recording:
            route = {"endpoint": given.get("new_endpoint") or given.get("endpoint")}
            route |= {"url": given.get("new_url"), "stream": given.get("stream")}
            return f"put it under load: {_line('load', targets[1:], route, _LOAD, _GENTLE)}"
    match report.kind:
        case "explore" if len(targets) == 2:
            return f"compare their speed too: {_line('gate', targets, given, _SIDES)}"
        case "conformance" | "explore":
            return f"put it under load: {_line('load', targets[:1], given, _LOAD, _GENTLE)}"
        case "load":
            line = _line("capacity", targets, given, _LOAD, {"replay": bool(given.get("replay"))})
            return f"find its limit, which overloads it: {line}"
        case "record":
            return f"compare a server with it: {_line('diff', [str(given['out']), 'NEW'])}"
        case "gate":
            return "roll NEW out; `harness load --run-at` checks its answers meanwhile"
    return _after_pass(report, (), given)


def _after_failure(report: "Report", targets: Sequence[str], given: Options) -> str:
    from harness.results.diff import DiffReport
    from harness.results.load import LoadReport

    match report:
        case _ if report.kind == "conformance":
            return "fix the first problem above, and try it with its `repeat` line"
        case _ if not targets:
            return ""
        case DiffReport(changes=[], causes=[], refused_by_new=0) if report.differing:
            if not (report.new.recording or any(map(given.get, ("stream", "old_url", "new_url")))):
                line = _line("gate", targets, given, _SIDES)
                return f"fix NEW or, if its model was retrained, ask if it is no worse: {line}"
        case LoadReport() if report.wrong:
            line = _line("conformance", targets, given, _ROUTE)
            return f"see whether it is wrong without load too: {line}"
        case LoadReport() if report.errors < report.requests:
            line = _line("capacity", targets, given, _LOAD, {"replay": bool(given.get("replay"))})
            return f"find the load that it does hold, which overloads it: {line}"
        case _ if report.kind == "explore" and not given.get("out"):
            return "add --out found.jsonl to keep these rows, and test the fix with them"
    return ""


def _line(
    command: str,
    targets: Sequence[str],
    given: Options = _NONE,
    carried: Sequence[str] = (),
    added: Options = _NONE,
) -> str:
    words = ["harness", command, *targets]
    for name, value in {**{name: given.get(name) for name in carried}, **added}.items():
        flag = f"--{name.replace('_', '-')}"
        for each in value if isinstance(value, list | tuple) else [value]:
            if each is True:
                words.append(flag)
            elif each is not None and each is not False and (name, each) != ("batch", 1):
                # The query of an address may hold a secret.
                words += [flag, "URL" if name == "url" else str(each)]
    return shlex.join(words)
