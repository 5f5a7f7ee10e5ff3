"""What makes two runs the same experiment, so that they can be compared and told apart.

Addresses, seeds, durations and the server's version are left out: they change from one CI run to
the next, or are the very change that is being tested.
"""

from collections.abc import Sequence
from pathlib import PurePath

from harness._util.text import counted
from harness.results.base import Report
from harness.results.capacity import CapacityReport, Search
from harness.results.diff import DiffReport
from harness.results.explore import ExploreReport
from harness.results.gate import GateReport
from harness.results.load import LoadReport

Conditions = dict[str, str]
"""Words for each aspect of a run. They are empty for the usual choice, and the key is absent where
a report did not record the aspect."""
USUAL = {"stream": "plain calls", "feedback": "no feedback", "mix": "no mix"}
USUAL |= {"commands": "no command", "arrivals": "even arrivals"}
"""Words for the usual choice, to contrast it with another."""
CIRCUMSTANCES = ("arrivals", "client", "connections", "feedback", "mix", "commands")
"""The aspects that tell runs apart, but across which a comparison still makes sense."""


def load_conditions(report: LoadReport) -> Conditions:
    settings = report.settings
    pace = f"rate {settings.rate:g}" if settings.rate else f"concurrency {settings.concurrency}"
    if settings.replay:
        pace = f"replay {settings.replay:g}"
    if report.stages:
        pace = "stages " + ", ".join(f"{s.duration_s:g} s at {s.rates}" for s in report.stages)
    conditions = {"pace": pace, "batch": f"batch {settings.batch}"} | _request_conditions(report)
    conditions["feedback"] = "feedback" if report.feedback else ""
    if report.mix is not None:
        others = " and ".join(f"{name} at {rate:g}" for name, rate in sorted(report.mix.items()))
        conditions["mix"] = f"a mix with {others}" if others else ""
    if not (report.interrupted or report.in_progress):  # or a command may not have been reached
        count = len(report.commands)
        conditions["commands"] = counted(count, "--run-at command") if count else ""
    return conditions


def search_conditions(report: CapacityReport, search: Search) -> Conditions:
    first = [report.steps[step] for step in search.steps[:1]]
    objectives = {"objectives": " and ".join(sorted(report.settings.objectives))}
    return objectives | (_request_conditions(first[0]) if first else {})


def _request_conditions(report: LoadReport) -> Conditions:
    settings = report.settings
    return {
        "encoding": settings.encoding,
        "stream": "streams" if settings.stream else "",
        "data": f"data {settings.data}",
        "arrivals": "" if settings.arrivals == "even" else f"{settings.arrivals} arrivals",
        "client": "" if settings.client == "tuned" else f"{settings.client} client",
        "connections": counted(settings.connections, "connection") if settings.connections else "",
    }


def in_words(conditions: Conditions) -> str:
    return ", ".join(filter(None, conditions.values()))


def identity(report: Report) -> tuple[str, str]:
    """What a report is about, and under which conditions."""
    match report:
        case LoadReport():
            return f"{report.target} {report.endpoint}", in_words(load_conditions(report))
        case CapacityReport():
            each = {s.label: in_words(search_conditions(report, s)) for s in report.searches}
            return "", "; ".join([*each, *dict.fromkeys(each.values())])
        case ExploreReport():
            return " against ".join(side.name for side in report.sides), f"data {report.data}"
        case DiffReport() | GateReport():
            sides = (report.old, report.new)
            protocols = " against ".join(
                f"{side.protocol} streamed" if side.streamed else side.protocol for side in sides
            )
            return " against ".join(side.name for side in sides), f"{protocols}, data {report.data}"
    return "", ""


def path_endings(source: str) -> list[str]:
    """`c`, `b/c` and `a/b/c`, for `a/b/c`."""
    names = PurePath(source).parts
    return [str(PurePath(*names[start:])) for start in reversed(range(len(names)))] or [source]


def short_names(sources: Sequence[str]) -> dict[str, str]:
    """The shortest end of each path that no other has, since the start often names a CI run."""
    endings = {source: path_endings(source) for source in sources}

    def shortest(source: str) -> str:
        taken = {end for other, ends in endings.items() if other != source for end in ends}
        return next((end for end in endings[source] if end not in taken), source)

    return {source: shortest(source) for source in endings}
