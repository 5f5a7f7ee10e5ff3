"""What every kind of report shares."""

import os
import platform
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from importlib.metadata import version
from typing import Literal

import psutil
from pydantic import BaseModel, ConfigDict, Field

_MEASURING_PACKAGES = ("serving-harness", "pytest", "requests", "grpcio", "protobuf", "locust")


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    ERROR = "error"
    INCONCLUSIVE = "inconclusive"

    @property
    def exit_code(self) -> int:
        return list(Verdict).index(self)

    @staticmethod
    def worst(verdicts: Iterable["Verdict"]) -> "Verdict":
        """Of several verdicts. None at all is an error, since nothing was verified."""
        order = [Verdict.FAIL, Verdict.ERROR, Verdict.INCONCLUSIVE, Verdict.PASS]
        return min(verdicts, key=order.index, default=Verdict.ERROR)


class Record(BaseModel):
    """Part of a report. Unknown keys are kept, so that a later release's reports still open."""

    model_config = ConfigDict(extra="allow", use_attribute_docstrings=True)


class Environment(Record):
    """Where and with what a run was made."""

    finished: datetime
    versions: dict[str, str]
    system: str
    cores: int
    memory_mb: int

    @staticmethod
    def here() -> "Environment":
        return Environment(
            finished=datetime.now(UTC).replace(microsecond=0),
            versions={"python": platform.python_version()}
            | {package: version(package) for package in _MEASURING_PACKAGES},
            system=f"{platform.system()} {platform.machine()}",
            cores=os.cpu_count() or 1,
            memory_mb=psutil.virtual_memory().total // 2**20,
        )


@dataclass(frozen=True)
class Finding:
    """One test case of `junit.xml`. Without a verdict, it is listed as skipped."""

    group: str
    name: str
    verdict: Verdict | None
    message: str = ""
    detail: str = ""
    seconds: float = 0.0
    properties: tuple[tuple[str, str], ...] = ()


class Report(Record):
    format: Literal[1] = 1
    kind: str
    verdict: Verdict
    reason: str
    """Why the verdict is what it is, in a sentence."""
    environment: Environment = Field(default_factory=Environment.here)

    def findings(self) -> list[Finding]:
        """The report as test cases."""
        return [Finding(self.kind, self.kind, self.verdict, self.reason)]
