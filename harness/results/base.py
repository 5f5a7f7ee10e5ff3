"""What every kind of report shares."""

import os
import platform
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, get_args

import psutil
from pydantic import BaseModel, ConfigDict, Field, model_serializer, model_validator

from harness._util.text import counted
from harness.reasons import Reason, Statement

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


class Judgement(NamedTuple):
    """What a judge returns. A report is built from it, and its verdict is never assigned again."""

    verdict: Verdict
    reason: Reason

    @staticmethod
    def worst(judgements: Iterable["Judgement"]) -> "Judgement":
        """The worst verdict, with the reasons of all that reach it."""
        judgements = list(judgements)
        verdict = Verdict.worst(each.verdict for each in judgements)
        return Judgement(
            verdict, Reason.joined(j.reason for j in judgements if j.verdict == verdict)
        )


class StoredReasons(BaseModel):
    reasons: dict[str, list[dict[str, Any]]] = Field(default_factory=dict)
    """The statements of this object's messages, by key, or as `notes.0` for an item of a list.
    Each has a `code`, our own `sentence`, its `quote` from rows or a server, and `advice`."""


class Record(BaseModel):
    """Part of a report. Unknown keys are kept, so that a later release's reports still open.

    A field of type `Reason`, `Reason | None` or `list[Reason]` is stored as plain text, and its
    statements are stored beside it under `reasons`.
    """

    model_config = ConfigDict(extra="allow", ser_json_inf_nan="strings")

    @classmethod
    @cache
    def reason_fields(cls) -> tuple[str, ...]:
        kinds = {name: field.annotation for name, field in cls.model_fields.items()}
        return tuple(name for name, kind in kinds.items() if Reason in (kind, *get_args(kind)))

    @model_serializer(mode="wrap")
    def _store_reasons(self, dump: Any) -> Any:
        table, stored = dump(self), {}
        for name in filter(table.__contains__, self.reason_fields()):
            value = getattr(self, name)
            items = enumerate(value) if isinstance(value, list) else [(None, value)]
            for place, text in items:
                if isinstance(text, Reason) and text.has_parts:
                    key = name if place is None else f"{name}.{place}"
                    stored[key] = [statement._asdict() for statement in text.statements]
        return table | {"reasons": stored} if stored else table

    @model_validator(mode="after")
    def _restore_reasons(self) -> Self:
        if not self.model_extra or "reasons" not in self.model_extra:
            return self
        stored = StoredReasons(reasons=self.model_extra.pop("reasons")).reasons

        def restored(key: str, text: Reason | None) -> Reason | None:
            reason = Reason.from_statements(
                Statement(*(str(each.get(part, "")) for part in Statement._fields))
                for each in stored.get(key, ())
            )
            # An earlier release may have rewritten the text and kept the statements.
            return reason if reason == text else text

        for name in self.reason_fields():
            if isinstance(value := getattr(self, name), list):
                value[:] = [restored(f"{name}.{place}", text) for place, text in enumerate(value)]
            else:
                vars(self)[name] = restored(name, value)
        return self


class Environment(Record):
    """Where and with what a run was made."""

    finished: datetime
    versions: dict[str, str]
    system: str
    processor: str = ""
    cores: int
    memory_mb: int

    @staticmethod
    def here() -> "Environment":
        return Environment(
            finished=datetime.now(UTC).replace(microsecond=0),
            versions={"python": platform.python_version()}
            | {package: version(package) for package in _MEASURING_PACKAGES},
            system=f"{platform.system()} {platform.machine()}",
            processor=_processor(),
            cores=os.cpu_count() or 1,
            memory_mb=psutil.virtual_memory().total // 2**20,
        )


def _processor() -> str:
    with suppress(OSError):  # on Linux, `platform` knows only the architecture
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text("utf-8")):
            return found[1]
    return platform.processor()


class Shift(Record):
    """One figure, in the baseline and now."""

    name: str
    unit: str
    before: float
    after: float
    worse_percent: float
    """As a share of `before`, or 100 if that is 0. Negative for an improvement."""
    past_margin: bool = False
    within_noise: bool = False
    """Whether chance, rounding or the generator's lag could explain it. It then fails nothing."""

    @property
    def in_words(self) -> str:
        way = "worse" if self.worse_percent > 0 else "better"
        change = f"{abs(self.worse_percent):,.1f}% {way}" if self.before else f"{way}, from 0"
        change += ", within noise" if self.within_noise else ""
        change += ", past the margin" if self.past_margin else ""
        return change if self.worse_percent else "unchanged"


class Changes(Record):
    """What changed since an earlier run."""

    since: datetime
    margin_percent: float | None = None
    new_failures: list[str] = Field(default_factory=list)
    fixed: list[str] = Field(default_factory=list)
    no_longer_run: list[str] = Field(default_factory=list)
    """What the baseline judged, and this run left out or could not judge."""
    not_compared: list[str] = Field(default_factory=list)
    """What this run measured but could not compare with the baseline, and why."""
    shifts: list[Shift] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    """What limits the comparison."""
    own_verdict: Verdict
    """The verdict of this run without the baseline."""
    own_reason: Reason

    @property
    def worse(self) -> list[Shift]:
        """The shifts past the margin. Without one, all that are worse by more than noise."""
        if self.margin_percent is not None:
            return [shift for shift in self.shifts if shift.past_margin]
        return [s for s in self.shifts if s.worse_percent > 0 and not s.within_noise]

    @property
    def tally(self) -> str:
        words = [counted(len(self.new_failures), "new failure"), f"{len(self.fixed):,} fixed"]
        words += [f"{counted(len(self.worse), 'figure')} worse"] if self.worse else []
        gaps = {"no longer judged": self.no_longer_run, "not compared": self.not_compared}
        words += [f"{len(lines):,} {what}" for what, lines in gaps.items() if lines]
        return ", ".join(words)


class Overruled(Record):
    """What a part of a merged report said by itself, before the baseline of the whole."""

    verdict: Verdict
    reason: Reason


class Part(Record):
    """One of the reports that were merged, or the absence of one."""

    source: str
    verdict: Verdict
    reason: Reason
    overruled: Overruled | None = None
    targets: list[str] = Field(default_factory=list)
    """Those of the merged conformance report that came from it."""
    environment: Environment | None = None
    """Null if the part is missing or broken."""
    changes: list[Changes] = Field(default_factory=list)
    """Its comparisons with its own baselines, unless they are in the merged `reports`."""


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
    reason: Reason
    """Why the verdict is what it is, in a sentence."""
    environment: Environment = Field(default_factory=Environment.here)
    rows_left_out: bool = False
    """Whether rows, answers and all text that could quote them were left out."""
    baseline: Changes | None = None
    parts: list[Part] = Field(default_factory=list)
    """What `harness report` merged to make this."""
    part: str = ""
    """For a report inside a merged one, the `source` of the part that it came from."""
    overruled: Overruled | None = None

    @property
    def own_judgement(self) -> Judgement:
        """What it says without any baseline."""
        if self.baseline:
            return Judgement(self.baseline.own_verdict, self.baseline.own_reason)
        own = self.overruled or self
        return Judgement(own.verdict, own.reason)

    def findings(self) -> list[Finding]:
        """The report as test cases."""
        return [Finding(self.kind, self.kind, self.verdict, self.reason)]
