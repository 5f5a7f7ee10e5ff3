import json
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from harness.report.schemas import schemas
from tests.integration import released
from tests.support import ROOT

KINDS = ("conformance", "load", "capacity", "diff")


@pytest.fixture(scope="module")
def validators():
    return {name[:6]: Draft202012Validator(json.loads(text)) for name, text in schemas().items()}


def test_published_schemas_are_current():
    for name, text in schemas().items():
        Draft202012Validator.check_schema(json.loads(text))
        published = (ROOT / "docs/schemas" / name).read_text("utf-8")
        assert published == text, "run: python -m harness.report.schemas docs/schemas"


@pytest.mark.parametrize("kind", KINDS)
def test_a_format_1_report_validates_opens_and_serves_as_a_baseline(harness, validators, kind):
    file = released.REPORTS / f"{kind}.json"
    table = json.loads(file.read_bytes())
    validators["report"].validate(table)
    harness(f"report {file} --baseline {file} --report out")
    again = json.loads(Path("out/report.json").read_bytes())
    validators["report"].validate(again)
    assert (again["verdict"], again["baseline"]["new_failures"]) == (table["verdict"], [])
    assert not validators["report"].is_valid(table | {"verdict": "fine"})


def test_a_merged_report_validates(harness, validators):
    harness(f"report {' '.join(map(str, released.REPORTS.iterdir()))} absent --report out")
    validators["report"].validate(json.loads(Path("out/report.json").read_bytes()))


def test_the_target_schema_takes_a_good_file_and_refuses_a_mistyped_key(validators):
    table = tomllib.loads("""
        name = "risk-staging"
        model = "risk"
        timeout = "5s"
        outputs = ["score"]
        endpoints = [{ protocol = "v2-rest", url = "http://127.0.0.1:8080" }]
        data = [{ file = "rows.csv", expected = "expected" }]
    """)
    validators["target"].validate(table)
    assert not validators["target"].is_valid(table | {"modle": "risk"})
