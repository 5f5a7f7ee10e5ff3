"""One row of the table: a server, its rows, its settings and the right verdict."""

from collections.abc import Callable
from dataclasses import dataclass, field

from harness import Verdict
from tests.scenarios.servers import each

PASS, FAIL, ERROR, INCONCLUSIVE = Verdict.PASS, Verdict.FAIL, Verdict.ERROR, Verdict.INCONCLUSIVE

COMPARING = ("diff", "record")
ASKING = ("conformance", *COMPARING)
"""The commands that ask for every row's answer, and may wait or ask again to get it."""
USUAL = (*ASKING, "load")
EVERY = (*USUAL, "capacity")
"""A search takes seconds, so `capacity` runs on few scenarios."""

SAME_ADDRESS = object()
"""As `old`, it puts OLD at the address of the scenario's own server."""


def numbered(count):
    return [{"n": n} for n in range(count)]


def score(row):
    """From 0.1 to 0.9, in no order, and different for each of the first 101 rows."""
    return round(0.1 + 0.008 * (row["n"] * 37 % 101), 3)


def wrong_on(*numbers):
    """A server whose score is 1 too high for the rows with these numbers."""
    return each(lambda row: score(row) + (row["n"] in numbers))


@dataclass
class Scenario:
    name: str
    verdict: Verdict
    server: Callable | None = None
    """A function of an `Asked`, as `servers.py` describes. If left out, it answers as `model`."""

    model: Callable = score
    """A row's right answer. It fills the `expected` column, and the sound twin gives it."""
    old: object = None
    """The server that `diff` and `record` take as OLD. The sound twin, if left out."""
    protocol: str = "json"
    """Or `v2-rest`, whose inputs are numbers or text and whose answers are single numbers."""
    metadata: Callable = lambda asked: None
    """For `v2-rest`: a reply in place of the model's metadata, or None for the right one."""
    listens: bool = True

    rows: list = field(default_factory=lambda: numbered(100))
    """The inputs. Reports call the rows `row-000`, `row-001` and so on, unless `named` is false."""
    expected: bool = True
    label: Callable | None = None
    named: bool = True

    target: dict = field(default_factory=dict)
    """Top-level keys of both targets."""
    data: dict = field(default_factory=dict)
    endpoint: dict = field(default_factory=dict)
    old_endpoint: dict = field(default_factory=dict)
    """The keys in which OLD's endpoint differs."""

    commands: tuple = USUAL
    checks: tuple = ("accuracy.rows",)
    options: dict = field(default_factory=dict)
    """Keywords of the Python API, by command. Those of `load` and `capacity` go to the `Plan`
    or the `Bounds`, and those of `diff` also apply when the recording is compared."""

    unless: dict = field(default_factory=dict)
    """For a command that asks another question: its verdict, and the reason."""
    says: tuple = ()
    """Patterns that every command's printed report must hold, in any case."""
    also_says: dict = field(default_factory=dict)
    """Further patterns, by command."""

    def __post_init__(self):
        self.server = self.server or each(self.model)
        self.old = self.old or each(self.model)
        assert set(self.commands) <= set(EVERY), f"{self.name} names an unknown command"
        idle = {*self.unless, *self.also_says, *self.options} - set(self.commands)
        assert not idle, f"{self.name} has settings for {idle}, which it does not run"
        for verdict, reason in self.unless.values():
            assert verdict != self.verdict and reason, f"{self.name} has a needless exception"

    def verdict_of(self, command):
        return self.unless[command][0] if command in self.unless else self.verdict

    def patterns_of(self, command):
        return (*self.says, *self.also_says.get(command, ()))
