"""The same server and rows get the same verdict from every command."""

import re

import pytest

from tests.scenarios import commands
from tests.scenarios.table import all_scenarios


@pytest.fixture(scope="module")
def conformance(request, tmp_path_factory):
    """Gives a scenario's ending, from one run for all selected scenarios with its options."""
    cases = [item.callspec.params for item in request.session.items if item.path == request.path]
    selected = [case["scenario"] for case in cases if case["command"] == "conformance"]
    endings = {}

    def ending_of(scenario):
        if scenario.name not in endings:
            options = scenario.options.get("conformance")
            alike = [other for other in selected if other.options.get("conformance") == options]
            endings.update(dict.fromkeys(other.name for other in alike))
            endings.update(commands.conformance(alike, tmp_path_factory.mktemp("conformance")))
        assert endings[scenario.name], "the shared run broke, as an earlier failure shows"
        return endings[scenario.name]

    return ending_of


@pytest.mark.parametrize(
    ("scenario", "command"),
    [
        pytest.param(scenario, command, id=f"{scenario.name}-{command}")
        for scenario in all_scenarios()
        for command in scenario.commands
    ],
)
def test_verdict(scenario, command, conformance, request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenario")
    if command == "conformance":
        ending = conformance(scenario)
    elif command == "load":
        ending = commands.load(scenario, folder, request.getfixturevalue("launcher"))
    else:
        ending = getattr(commands, command)(scenario, folder)
    print(ending.printed)
    assert ending.verdict == scenario.verdict_of(command)
    said = ending.printed.replace(scenario.name, "")  # The name often holds the wanted word.
    unsaid = [p for p in scenario.patterns_of(command) if not re.search(p, said, re.IGNORECASE)]
    assert not unsaid
