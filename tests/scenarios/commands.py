"""Runs a scenario through each command's Python API, on a server that nothing has called yet."""

import io
import json
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields

import harness
from harness.errors import ServerFailed
from harness.report.formats.terminal import console, print_report
from harness.suite.runner.reporting import report_of
from tests.scenarios.scenario import ERROR, FAIL, PASS, SAME_ADDRESS
from tests.scenarios.servers import MODEL, closed_port, listening

_RATE = 200
_FEWEST_REQUESTS = 40


@dataclass(frozen=True)
class Ending:
    """What a user of the command line would get."""

    verdict: harness.Verdict
    printed: str


def conformance(scenarios, folder):
    """The ending of each scenario, by its name. They must have the same options.

    A run starts pytest, which costs more than many scenarios do, so they share one run. Each is
    then judged on its own results, as if it had been the only target.
    """
    with ExitStack() as stack:
        targets = [stack.enter_context(_served(scenario, folder)) for scenario in scenarios]
        checks = [f"{check}/{scenario.name}" for scenario in scenarios for check in scenario.checks]
        options = scenarios[0].options.get("conformance", {})
        whole = harness.run_conformance(targets, checks=checks, **options)
    endings = {}
    for target in targets:
        own = [result for result in whole.results if result.target == target.name]
        assert own, f"no check ran on {target.name}: {whole.reason}"
        endings[target.name] = _ending(report_of, [target], whole.settings, own, whole.trouble)
    return endings


def diff(scenario, folder):
    with _served(scenario, folder) as new, _old(scenario, folder, new) as old:
        return _ending(harness.run_diff, old, new, **scenario.options.get("diff", {}))


def record(scenario, folder):
    """Records the server. If that passes, the recording stands for it in a diff."""
    recording = folder / "answers.parquet"
    with _served(scenario, folder) as new, _old(scenario, folder, new) as old:
        recorded = _ending(harness.record, new, recording, **scenario.options.get("record", {}))
        if recorded.verdict != PASS:
            return recorded
        compared = _ending(harness.run_diff, old, recording, **scenario.options.get("diff", {}))
    return Ending(compared.verdict, recorded.printed + compared.printed)


def load(scenario, folder, launcher):
    """By default it sends every row, and has no objective that a busy machine could miss."""
    duration_s = max(len(scenario.rows), _FEWEST_REQUESTS) / _RATE
    options = scenario.options.get("load", {})
    loop = {} if options.keys() & {"concurrency", "stages"} else {"rate": _RATE}
    plan = harness.Plan(**loop | {"duration_s": duration_s, "warmup_s": 0, "seed": 0} | options)
    with _served(scenario, folder) as target:
        return _ending(harness.run_load, target, plan, launcher)


def capacity(scenario, folder):
    """By default the search has one rate to try and to confirm."""
    keys = {"objectives": ("errors<20%",), "warmup_s": 0} | scenario.options.get("capacity", {})
    limits = {"start_rate": 100, "max_rate": 100, "step_s": 1, "max_time_s": 60}
    limits |= {key.name: keys.pop(key.name) for key in fields(harness.Bounds) if key.name in keys}
    plan, bounds = harness.Plan(**{"seed": 0} | keys), harness.Bounds(**limits)
    with _served(scenario, folder) as target:
        return _ending(harness.find_capacity, [target], plan, bounds)


def _ending(command, *arguments, **options):
    try:
        report = command(*arguments, **options)
    except (harness.HarnessError, harness.CallError) as error:
        return Ending(FAIL if isinstance(error, ServerFailed) else ERROR, str(error))
    out = console(file=(printed := io.StringIO()))
    out.width = 400  # A table then folds no cell in the middle of a pattern.
    print_report(report, out)
    return Ending(report.verdict, printed.getvalue())


@contextmanager
def _served(scenario, folder):
    with listening(scenario.server, scenario) if scenario.listens else closed_port() as url:
        yield _target(scenario, folder, scenario.name, {"url": url})


@contextmanager
def _old(scenario, folder, new):
    with ExitStack() as stack:
        url = new.endpoints[0].url
        if scenario.old is not SAME_ADDRESS:
            url = stack.enter_context(listening(scenario.old, scenario))
        yield _target(scenario, folder, "old", {"url": url} | scenario.old_endpoint)


def _target(scenario, folder, name, endpoint):
    table = {
        "name": name,
        "model": MODEL,
        "endpoints": [{"protocol": scenario.protocol} | scenario.endpoint | endpoint],
        "data": [_write_rows(scenario, folder) | scenario.data],
    }
    return harness.make_target(table | scenario.target, folder)


def _write_rows(scenario, folder):
    """Returns the keys of the file's `[[data]]`. Each column has the name of its key."""
    file = folder / f"{scenario.name}.jsonl"
    columns = {
        "row_name": scenario.named and [f"row-{n:03}" for n in range(len(scenario.rows))],
        "expected": scenario.expected and list(map(scenario.model, scenario.rows)),
        "label": scenario.label and list(map(scenario.label, scenario.rows)),
    }
    columns = {key: values for key, values in columns.items() if values}
    with file.open("w", encoding="utf-8") as lines:
        for n, row in enumerate(scenario.rows):
            print(json.dumps(row | {key: values[n] for key, values in columns.items()}), file=lines)
    return {"name": "rows", "file": file.name} | {key: key for key in columns}
