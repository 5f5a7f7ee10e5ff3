"""Run each way of looking for faults on each scenario, and print Markdown tables."""

import argparse
import json
import random
import re
import statistics
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import tomlkit

from benchmarks.load.tables import judged, print_table
from harness import Target, load_target, run_diff, run_explore

RECOMBINATIONS = 10_000
TWIN_SEEDS = 5
Scenario = dict[str, Any]


def targets(scenario: Scenario, rows: list[Any], folder: Path) -> tuple[Target, Target]:
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    for side in ("old", "new"):
        url = f"{scenario['url']}/{side}"
        endpoint = {"protocol": "json", "url": url, "encodings": ["records"]}
        table = {"name": side, "endpoints": [endpoint | {"reply_path": "predictions"}]}
        table |= {"data": [{"file": "rows.jsonl"}]}
        (folder / f"{side}.toml").write_text(tomlkit.dumps(table))
    return load_target(folder / "old.toml"), load_target(folder / "new.toml")


def explore(scenario: Scenario, folder: Path, seconds: float, seed: int) -> Any:
    sides = targets(scenario, scenario["rows"], folder)[scenario["is_alone"] :]
    return run_explore(*sides, atol=scenario["atol"], max_time_s=seconds, max_findings=1, seed=seed)


def diff_fails(scenario: Scenario, rows: list[Any], folder: Path) -> bool:
    return run_diff(*targets(scenario, rows, folder), atol=scenario["atol"]).verdict == "fail"


def recombined(rows: list[Any]) -> list[Any]:
    """The file's rows, and others in which each column comes from a random row."""
    rng, count = random.Random(0), RECOMBINATIONS * (len(rows[0]) > 1)
    return rows + [{name: rng.choice(rows)[name] for name in rows[0]} for _ in range(count)]


def schema_of(values: list[Any]) -> dict[str, Any]:
    """What a careful author of an OpenAPI file would declare, given these values."""
    present = [value for value in values if value is not None]
    schema: dict[str, Any] = {"type": "string"}
    if isinstance(present[0], list):
        lengths = set(map(len, present))
        schema = {"type": "array", "items": schema_of([v for each in present for v in each])}
        schema |= {"minItems": 1 if len(lengths) > 1 else min(lengths), "maxItems": max(lengths)}
    elif not isinstance(present[0], str):
        kind = "integer" if isinstance(present[0], int) else "number"
        schema = {"type": kind, "minimum": 0, "maximum": max(present)}
    elif len(set(present)) < 10:
        schema["enum"] = sorted(set(present))
    elif re.fullmatch(r"[\d-]+", present[0]):
        schema["format"] = "date"
    return {"anyOf": [schema, {"type": "null"}]} if len(present) < len(values) else schema


def schemathesis_fails(scenario: Scenario, folder: Path, program: Path, seconds: int) -> bool:
    def content(schema: dict[str, Any]) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schema}}}

    columns = {n: schema_of([row[n] for row in scenario["rows"]]) for n in scenario["rows"][0]}
    row = {"type": "object", "properties": columns, "required": [*columns]}
    request = {"type": "array", "items": row | {"additionalProperties": False}, "minItems": 1}
    answer = {"type": ["number", "array"], "items": {"type": "number"}}
    reply = {"type": "object", "properties": {"predictions": {"type": "array", "items": answer}}}
    call = {
        "requestBody": {"required": True} | content(request),
        "responses": {"200": {"description": "Answers"} | content(reply)},
    }
    info = {"title": "model", "version": "1"}
    document = {"openapi": "3.1.0", "info": info, "paths": {"/new": {"post": call}}}
    (folder / "openapi.json").write_text(json.dumps(document))
    options = f"--max-time {seconds} --mode positive --max-failures 1 --no-shrink --seed 0"
    options += " --checks not_a_server_error,response_schema_conformance --generation-database none"
    command = [str(program), "run", "openapi.json", "--url", scenario["url"], *options.split()]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    has_failures = " FAILURES " in run.stdout
    if run.returncode and not has_failures:
        raise RuntimeError(run.stdout + run.stderr)
    return has_failures


def measure_faults(scenarios: list[Scenario], folder: Path, options: argparse.Namespace) -> None:
    heads = ["Scenario", "`diff`", "Recombination", "Schemathesis", "`explore`", "Rows", "Finding"]
    print_table("Planted differences and faults", heads, [])
    program, totals = options.environment.resolve() / "bin/schemathesis", Counter[str]()
    for scenario in scenarios:
        found: dict[str, bool | None] = {"diff": diff_fails(scenario, scenario["rows"], folder)}
        found["recombination"] = found["diff"] or diff_fails(
            scenario, recombined(scenario["rows"]), folder
        )
        found["Schemathesis"] = None  # It has no second answer to compare with.
        if scenario["group"] == "fault" and options.schemathesis_time:
            seconds = options.schemathesis_time
            found["Schemathesis"] = schemathesis_fails(scenario, folder, program, seconds)
        report = explore(scenario, folder, options.max_time, options.seed)
        found["explore"] = bool(report.found)
        totals.update(way for way, is_found in found.items() if is_found)
        cells = [{True: "found", False: "missed", None: ""}[each] for each in found.values()]
        cells[-1] += f", {report.seconds:.0f} s"
        cells += [f"{sum(each.rows for each in report.tried):,}"]
        cells += [report.found[0].text if report.found else report.verdict]
        print(f"| {' | '.join([scenario['name'], *cells])} |", flush=True)
    counts = ", ".join(f"{way} {count}" for way, count in totals.items())
    is_met = totals["explore"] >= 0.9 * len(scenarios)
    print(f"\nFound of {len(scenarios)}: {counts}. {judged('90%', is_met)}")


def measure_twins(scenarios: list[Scenario], folder: Path, options: argparse.Namespace) -> None:
    print_table("Twins", ["Scenario", "Verdicts", "Rows, median", "Alarms"], [])
    for scenario in scenarios:
        seeds = range(options.seed, options.seed + TWIN_SEEDS)
        reports = [explore(scenario, folder, options.twin_time, seed) for seed in seeds]
        verdicts = Counter(f"{report.verdict} ({report.reason.code})" for report in reports)
        rows = statistics.median(sum(each.rows for each in report.tried) for report in reports)
        alarms = "; ".join(report.reason for report in reports if report.verdict == "fail")
        words = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
        print(f"| {scenario['name']} | {words} | {rows:,} | {alarms or 'none'} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "environment", type=Path, help="a virtual environment with requirements.txt"
    )
    parser.add_argument("--only", default="", help="a pattern for the group or the name")
    parser.add_argument("--max-time", type=float, default=60, help="seconds for each fault")
    parser.add_argument("--twin-time", type=float, default=4, help="seconds for each run on twins")
    parser.add_argument("--schemathesis-time", type=int, default=10, help="0 leaves it out")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    command = [options.environment / "bin/python", "-m", "benchmarks.explore.server"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE) as server,
        tempfile.TemporaryDirectory() as folder,
    ):
        try:
            assert server.stdout
            listing = json.loads(server.stdout.readline())
            scenarios = [
                scenario | {"url": f"http://127.0.0.1:{listing['port']}/{number}"}
                for number, scenario in enumerate(listing["scenarios"])
                if re.search(options.only, f"{scenario['group']} {scenario['name']}")
            ]
            if faulty := [s for s in scenarios if s["group"] != "twin"]:
                measure_faults(faulty, Path(folder), options)
            if twins := [s for s in scenarios if s["group"] == "twin"]:
                measure_twins(twins, Path(folder), options)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
