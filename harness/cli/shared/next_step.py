"""The one step that makes sense after a result. Each command ends by printing it."""

import math
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn

import typer

from harness._util.text import sanitize
from harness.errors import HarnessError

if TYPE_CHECKING:
    from harness.report import Delivery
    from harness.results.base import Report
    from harness.results.load import LoadReport

Options = Mapping[str, Any]
_NONE: Options = {}
_GENTLE: dict[str, Any] = {"rate": 10}
_DEFAULTS = (("batch", 1), ("seed", 0))
_ONLY_DIFF = ("stream", "old_url", "new_url")
_SIDES = ("data", "endpoint", "old_endpoint", "new_endpoint")
_BOUNDS = ("rtol", "atol", "min_cosine", "top_k", "match_by")
_ROUTE = ("endpoint", "url", "model")
_LOAD = (*_ROUTE, "data", "encoding", "stream", "slo", "batch", "allow_cache", "timeout")


def conclude(ctx: typer.Context, delivery: "Delivery", report: "Report", *targets: str) -> NoReturn:
    """Deliver the report, print the next step, and exit with the verdict."""
    exit_code = delivery.finish(report)
    if exit_code != report.verdict.exit_code:
        step = "look into the changes above, and make this report the baseline if they are meant"
    else:
        step = next_step(report, targets, ctx.params)
    typer.echo(f"Next: {sanitize(step, None)}", err=True)
    raise typer.Exit(exit_code)


def next_step(report: "Report", targets: Sequence[str], given: Options) -> str:
    """It quotes no row and no reply, so it is fit for `--without-rows`.

    `given` holds the options of this run. Those that choose the server, the rows or the rule go
    into the suggested command, which would otherwise test something else.
    """
    if report.verdict == "pass":
        return _after_pass(report, targets, given)
    if advice := dict.fromkeys(each.advice for each in report.reason.statements if each.advice):
        return "; ".join(advice)
    if report.verdict == "fail" and (step := _after_failure(report, targets, given)):
        return step
    detail = "the report has" if given.get("report_folder") else "--report DIR saves"
    return f"deal with the cause above, and run this again; {detail} the details"


def _after_pass(report: "Report", targets: Sequence[str], given: Options) -> str:
    from harness.results.capacity import CapacityReport
    from harness.results.diff import DiffReport
    from harness.results.gate import GateReport
    from harness.results.load import LoadReport

    match report:
        case _ if not targets or report.kind == "merged":
            if folder := given.get("report_folder"):
                return f"compare later runs with this one: add --baseline {folder}/report.json"
            return "keep this report with --report DIR, and give it to later runs as --baseline"
        case CapacityReport(capacity_rps=float(rate)) if not given.get("replay"):
            held = {"rate": f"{rate:g}", "duration": "10m"}
            if len(report.searches) == 1:
                return f"see that it lasts: {_line('load', targets, given, _LOAD, held)}"
        case LoadReport():
            return f"find the most that it holds, {_search(report, targets, given)}"
        case DiffReport(old=old, new=new) if not (old.recording or new.recording):
            if not any(map(given.get, _ONLY_DIFF)):
                line = _line("explore", targets, given, _SIDES + _BOUNDS)
                return f"try unusual rows, which may crash a fragile server: {line}"
        case DiffReport(old=old, new=new) | GateReport(old=old, new=new) if (
            old.recording and not new.recording  # So NEW's speed has not been seen.
        ):
            route = {"endpoint": given.get("new_endpoint") or given.get("endpoint")}
            route |= {"url": given.get("new_url"), "stream": given.get("stream")}
            if _lacks_rows(targets[1]):
                route["data"] = given.get("data") or targets[0]
            return f"put it under load: {_line('load', targets[1:], route, _LOAD, _GENTLE)}"
    match report.kind:
        case "explore" if len(targets) == 2:
            return f"compare their speed too: {_line('gate', targets, given, _SIDES)}"
        case "conformance" | "explore":
            if not given.get("data") and _lacks_rows(targets[0]):
                return f"check its answers too, by giving {targets[0]} a [[data]] with your rows"
            chosen = given.get("endpoint")  # `conformance` takes several, and `load` takes one.
            added = {"endpoint": chosen if isinstance(chosen, str | None) else chosen[:1]} | _GENTLE
            return f"put it under load: {_line('load', targets[:1], given, _LOAD, added)}"
        case "record":
            route = {"new_endpoint": given.get("endpoint"), "new_url": given.get("url")}
            line = _line("diff", [str(given["out"]), *targets], added=route)
            return f"after a change, compare the server with this recording: {line}"
        case "gate":
            return "roll NEW out; to check its answers meanwhile, see --run-at in `harness load -h`"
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
            if not (report.new.recording or any(map(given.get, _ONLY_DIFF))):
                line = _line("gate", targets, given, _SIDES)
                return f"fix NEW or, if its model was retrained, ask if it is no worse: {line}"
        case LoadReport() if report.wrong:
            line = _line("conformance", targets, given, _ROUTE)
            return f"see whether it is wrong without load too: {line}"
        case LoadReport() if report.errors < report.requests:
            return f"find the load that it does hold, {_search(report, targets, given)}"
        case _ if report.kind == "explore" and not given.get("out"):
            carried = (*_SIDES, *_BOUNDS, "seed")
            line = _line("explore", targets, given, carried, {"out": "found.jsonl"})
            return f"save such rows, to test the fix with: {line}"
        case _ if report.kind == "explore":
            return f"fix the first finding above, and test the fix with --data {given['out']}"
        case _ if report.kind == "gate":
            return "keep OLD in production, and fix in NEW what the verdict names"
    return ""


def _search(report: "LoadReport", targets: Sequence[str], given: Options) -> str:
    """`capacity` needs an objective. If the run had none, a loose, round one is offered."""
    own = [each.objective for each in report.objectives if each.kind != "events"]
    bound_ms = 10 ** math.ceil(math.log10(max(100, 5 * report.service_ms.p50)))
    added = {"slo": own or f"p95<{bound_ms}ms", "replay": bool(given.get("replay"))}
    yours = "" if own else " (put your own bound in --slo)"
    return f"by overloading it{yours}: {_line('capacity', targets, given, _LOAD, added)}"


def _lacks_rows(word: str) -> bool:
    from harness.reference.folders import is_server
    from harness.target import load_target

    with suppress(HarnessError):
        return not (is_server(word) or load_target(word).data)
    return False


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
            elif each is not None and each is not False and (name, each) not in _DEFAULTS:
                may_hold_secret = name.endswith("url") and not set(each).isdisjoint("?@")
                words += [flag, "URL" if may_hold_secret else str(each)]
    return shlex.join(words)
