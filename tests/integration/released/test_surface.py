"""A program written from the manual keeps working, and stored files mean the same."""

import inspect
import json
import pkgutil
import shutil
import tomllib
from pathlib import Path

import pytest
import typer

from harness import load_data, run_diff
from harness.cli import build_app
from harness.report.files import read_report
from harness.results.base import Record
from harness.suite.runner.catalog import all_checks
from harness.target import Data, make_target
from tests.integration.released import FOLDER
from tests.support.command import harness

SURFACE = json.loads((FOLDER / "surface.json").read_bytes())
TARGETS = json.loads((FOLDER / "targets.json").read_bytes())

# What the manual shows: a name, then after ` .` its members, or in brackets its arguments.
# An argument that the manual passes by keyword ends in `=`, and `_` is one passed by position.
# Importing `harness.locust` would patch this process, so the locustfiles' own tests cover it.
MANUAL = """
harness:Bounds(max_rate=)
harness:CallError
harness:CapacityReport .verdict .reason .capacity_rps
harness:Client.predict(_ _ _ tags= request_id=)
harness:Client.prepare(_ _)
harness:Client.stream(_ _)
harness:Comparison .same .differs .error .mismatches .is_acceptable
harness:ConformanceReport .verdict .reason .results
harness:Dataset .rows .expected .labels
harness:Dataset.sample(_ _ seed=)
harness:Dataset.take(_ _)
harness:DiffReport .verdict .reason .rows .differing .max_abs_error
harness:Endpoint
harness:HarnessError
harness:LoadReport .verdict .latency_ms .requests .wrong
harness:Plan(rate= duration_s= warmup_s= objectives=)
harness:Prediction .outputs .tags .id .model_name .model_version
harness:Refused
harness:Rows(_)
harness:Target .model .tolerance .data_named .streamed
harness:Tolerance .rtol .atol .max_differing
harness:Verdict .PASS
harness:compare_answers(_ _ _)
harness:connect(_ _)
harness:find_capacity(_ _ _)
harness:load_data(_)
harness:load_target(_)
harness:make_target(_ _)
harness:open_targets(_)
harness:payloads.dataframe_json(_ _)
harness:payloads.seldon_json(_)
harness:record(_ _)
harness:run_conformance(_ checks= endpoints=)
harness:run_diff(_ _)
harness:run_load(_ _)
harness.errors:ConnectionLost
harness.errors:LimitExceeded
harness.errors:MalformedReply
harness.errors:Refused
harness.errors:TimedOut
harness.errors:Unreachable
harness.plugin .harness_target .harness_endpoint .harness_client .harness_data
harness.suite.check:Context .rows .all_answers .sample .rely_on .require_same .note
harness.suite.check:Inconclusive
harness.suite.check:Need(_ _)
harness.suite.check:NothingToJudge
harness.suite.check:Violation(_ expected= received= exchange=)
harness.suite.check:check(_ _ needs= on= cases= any_answers= disruptive=)
harness.suite.check:needs .data .deterministic .key
harness.suite.kit.bad_requests
harness.suite.kit.callers
harness.suite.kit.metrics
""".strip().splitlines()


@pytest.mark.parametrize("line", MANUAL)
def test_a_name_keeps_its_arguments_and_members(line):
    address, *members = line.partition("(")[0].split(" .")
    thing = pkgutil.resolve_name(address)
    bases = getattr(thing, "__mro__", ())
    fields = {name for base in bases for name in inspect.get_annotations(base)}
    assert set(members) <= fields | set(dir(thing))
    if arguments := line.partition("(")[2].rstrip(")").split():
        keywords = dict.fromkeys(word[:-1] for word in arguments if word != "_")
        inspect.signature(thing).bind(*[None] * arguments.count("_"), **keywords)


def test_every_flag_remains():
    commands = typer.main.get_command(build_app()).commands
    for name, flags in SURFACE["flags"].items():
        assert set(flags.split()) <= {flag for p in commands[name].params for flag in p.opts}, name


def test_every_check_id_remains():
    assert set(SURFACE["checks"]) <= {check.id for check in all_checks()}


def _only_released_keys(now, released):
    """What is read today, without the keys that later releases added."""
    if isinstance(now, dict) and isinstance(released, dict):
        return {key: _only_released_keys(now.get(key), released[key]) for key in released}
    if isinstance(now, list) and isinstance(released, list) and len(now) == len(released):
        return list(map(_only_released_keys, now, released))
    return now


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_file_keeps_every_value(name):
    target = make_target(tomllib.loads((FOLDER / "targets" / name).read_text("utf-8")))
    assert _only_released_keys(target.model_dump(mode="json"), TARGETS[name]) == TARGETS[name]


@pytest.mark.parametrize(
    "file", sorted(FOLDER.glob("*/*.json")), ids=lambda file: str(file.relative_to(FOLDER))
)
def test_a_report_opens_whole_and_serves_as_a_baseline(file, tmp_path):
    stored, report = json.loads(file.read_bytes()), read_report(file)
    assert _only_released_keys(json.loads(report.model_dump_json()), stored) == stored
    assert not list(_unknown_keys(report))
    ended = harness("report", file, "--baseline", file, "--report", tmp_path)
    assert ended.code == report.verdict.exit_code
    changes = read_report(tmp_path).baseline
    assert not changes.new_failures + changes.no_longer_run + changes.worse


def _unknown_keys(value):
    if isinstance(value, Record):
        yield from value.model_extra
        value = vars(value)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _unknown_keys(item)


@pytest.mark.parametrize("kind", ["conformance", "diff"])
def test_the_messages_of_an_earlier_report_count_as_quoted(kind, tmp_path):
    file = FOLDER / "a816542" / f"{kind}.json"
    assert harness("report", file, "--without-rows", "--report", tmp_path).code == 1
    assert "Oslo" in file.read_text("utf-8")
    assert "Oslo" not in (tmp_path / "report.json").read_text("utf-8")
    assert read_report(tmp_path).reason == "..."


def test_a_recording_of_format_2_opens_whole(tmp_path):
    file = FOLDER / "a816542" / "recording.parquet"
    data = load_data(Data(file=file))
    assert data.rows.record(5) == {"size": 3.175, "age": 35, "city": "Zürich"}
    assert data.expected["score"][[0, 7]].tolist() == [[0.04210385741019099], [0.9711984047076114]]
    assert data.labels.tolist() == [0, 0, 1, 0, 0, 1, 1, 1]
    report = run_diff(file, Path(shutil.copy(file, tmp_path)))
    assert (report.rows, report.differing, report.rtol, report.atol) == (8, 0, 1e-5, 1e-6)
    assert (report.old.name, report.old.connections) == ("old", 8)
