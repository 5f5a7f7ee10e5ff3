"""What a target promises of its model, whatever the protocol."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from harness.objectives import parse_objective
from harness.target.access import http_url
from harness.target.base import EnvironmentName, Seconds, Section

TagValue = str | bool | int | float


def _keep_names(outputs: Any) -> Any:
    if isinstance(outputs, list) and all(isinstance(name, str) for name in outputs):
        return {name: name for name in outputs}
    return outputs


Outputs = Annotated[
    dict[str, str],
    BeforeValidator(_keep_names, json_schema_input_type=list[str] | dict[str, str]),
]


def _percentage(value: object) -> str:
    text = "".join(value.split()) if isinstance(value, str) else ""
    if not re.fullmatch(r"([0-9]{1,2}(\.[0-9]+)?|\.[0-9]+)%", text):
        raise ValueError(f'{value!r} is not a share under 100%; write it like "0.5%"')
    return text


class _Rules(Section):
    min_cosine: float | None = Field(default=None, gt=0, le=1)
    """A row's vector of floats matches if its cosine with the expected one is at least this."""
    top_k: int | None = Field(default=None, ge=1, strict=True)
    """A row's vector matches if its k highest positions are the same set. A tie in the expected
    vector may be broken either way, but a new tie across the k-th place differs. A ranking matches
    if it starts with the same k ids, in any order."""
    match_by: str | None = Field(default=None, min_length=1)
    """The field by which a list's objects are paired, in any order. For a list of pairs it is a
    place, such as "0", and for outputs that run side by side it is an output's name."""
    max_differing: Annotated[str, BeforeValidator(_percentage)] | None = None
    """The share of rows that may differ, such as "0.5%". It never excuses a missing output, a wrong
    number of rows, or a wrong type or shape."""

    @property
    def has_vector_rule(self) -> bool:
        return self.min_cosine is not None or self.top_k is not None

    @model_serializer(mode="wrap")
    def _without_idle_keys(self, dump: SerializerFunctionWrapHandler) -> Any:
        """A default `rtol` that was stored beside `min_cosine` would be read back as a rule."""
        return {
            key: value
            for key, value in dump(self).items()
            if value is not None and (key in self.model_fields_set or not self.has_vector_rule)
        }


class Closeness(_Rules):
    """A number matches when |received - expected| <= atol + rtol * |expected|."""

    rtol: float = Field(default=1e-5, ge=0, allow_inf_nan=False)
    """The relative tolerance of floats."""
    atol: float = Field(default=1e-6, ge=0, allow_inf_nan=False)
    """The absolute tolerance. It alone applies to an output of integers, and never to ids."""

    def without(self, *rules: str) -> "Closeness":
        """These bounds for an output that `min_cosine` or `top_k` was not meant for."""
        values = {key: getattr(self, key) for key in Closeness.model_fields if key not in rules}
        return Closeness.model_construct(self.model_fields_set & values.keys(), **values)

    @property
    def is_elementwise(self) -> bool:
        """Whether `rtol` and `atol` hold for the elements of a vector too."""
        return not self.has_vector_rule or bool({"rtol", "atol"} & self.model_fields_set)

    @property
    def rule(self) -> str:
        """The bounds that apply, in words."""
        keys = ["rtol", "atol"] if self.is_elementwise else []
        values = {key: getattr(self, key) for key in [*keys, "min_cosine", "top_k"]}
        words = [f"{key} {value:.12g}" for key, value in values.items() if value is not None]
        return ", ".join([*words, f"match_by {self.match_by}"] if self.match_by else words)


class OutputBounds(_Rules):
    rtol: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    """The relative tolerance of floats."""
    atol: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    """The absolute tolerance."""


class Tolerance(Closeness):
    outputs: dict[str, OutputBounds] = Field(default_factory=dict)
    """Other bounds for single outputs. An output with a rule of its own inherits neither
    `min_cosine` nor `top_k`, and one with its own share is counted apart."""

    @property
    def has_allowance(self) -> bool:
        """Whether any output has a `max_differing`."""
        return any(bounds.max_differing for bounds in (self, *self.outputs.values()))

    def key_of(self, *names: str) -> str | None:
        """The first of these names that has bounds of its own."""
        return next((name for name in names if name in self.outputs), None)

    def of(self, *names: str) -> Closeness:
        """The bounds for an output that goes by any of these names.

        An output that states a rule of its own inherits neither `min_cosine` nor `top_k`.
        """
        if not self.outputs or (key := self.key_of(*names)) is None:
            return self
        own = {name: value for name, value in self.outputs[key] if value is not None}
        if not own.keys() - {"max_differing", "match_by"}:
            return self.model_copy(update=own) if "match_by" in own else self
        values: dict[str, Any] = {"rtol": self.rtol, "atol": self.atol, "match_by": self.match_by}
        values |= own
        return Closeness.model_construct(set(own), **values)


class Accuracy(Section):
    min_accuracy: float | None = Field(default=None, gt=0, le=1)
    """The lowest accuracy that passes."""
    min_auc: float | None = Field(default=None, gt=0, le=1)
    """The lowest area under the ROC curve that passes."""
    max_mae: float | None = Field(default=None, gt=0)
    """The highest mean absolute error of a regression that passes."""
    max_rmse: float | None = Field(default=None, gt=0)
    """The highest root mean squared error that passes."""
    min_r2: float | None = Field(default=None, le=1)
    """The lowest R² that passes."""
    task: Literal["classification", "regression"] | None = None
    """Found from the other keys, the labels and the answers, if left out."""
    threshold: float = 0.5
    """A single score above this predicts the positive class."""
    output: str | None = None
    """Which of several outputs predicts the label."""
    classes: tuple[str | int, ...] = ()
    """The label of each score in a vector. 0, 1, 2 and so on, if left out."""

    @property
    def stated_task(self) -> str | None:
        if self.task:
            return self.task
        if (self.max_mae, self.max_rmse, self.min_r2) != (None, None, None):
            return "regression"
        return "classification" if self.min_accuracy or self.min_auc or self.classes else None


Share = Annotated[str, BeforeValidator(_percentage)]


class Gate(Section):
    max_drop: Share = "1%"
    """How far accuracy and AUC may fall, in points, and how far the mean absolute error may rise,
    relative to OLD's. Without labels, how many points the rate of a class may move."""
    max_shift: Share = "10%"
    """Without labels, how far the mean or the spread of a number may move, as a share of the
    standard deviation of OLD's answers."""
    max_slower: str = Field(default="20%", pattern=r"^[0-9]{1,5}(\.[0-9]+)?%$")
    """How far a percentile of the latency may rise."""
    latency_floor: Seconds = 0.002
    """A rise in latency of no more than this is always within the margin."""
    max_more_errors: Share = "1%"
    """How many points the share of failed requests may rise."""
    slices: tuple[str, ...] = ()
    """Columns to slice by, besides the inputs."""


class Tags(Section):
    expected: dict[str, TagValue] = Field(default_factory=dict)
    """Tags that every reply carries."""
    pass_through: bool = True
    """Whether a request's tags come back in its reply."""


class Metrics(Section):
    urls: tuple[str, ...] = Field(min_length=1)
    """Prometheus pages. Series are summed over all of them."""
    counter: str | None = None
    """Counts requests."""
    gauge: str | None = None
    """Holds the number of rows in the last request."""
    timer: str | None = None
    """A histogram or summary with one observation per request."""
    memory: str = "process_resident_memory_bytes"
    """Holds the server's memory in bytes, which `load` reads each second. The series may lack
    `labels`."""
    labels: dict[str, str] = Field(default_factory=dict)
    """Only series with these labels count."""
    exclusive: bool = False
    """Nobody else is calling, so counts must be exact."""
    wait: Seconds = 15.0
    """How long a change may take to show."""
    settle: Seconds = 1.0
    """How long a count must stand still to be taken as complete."""
    bearer_env: EnvironmentName | None = None
    """The variable that holds a bearer token for these pages."""

    @field_validator("urls")
    @classmethod
    def _are_http(cls, urls: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(http_url(url, "bearer_env", "http://host:8082/metrics") for url in urls)

    @model_validator(mode="after")
    def _names_a_metric(self) -> Self:
        if not (self.counter or self.gauge or self.timer or "memory" in self.model_fields_set):
            raise ValueError("no metric is declared; set `counter`, `gauge`, `timer` or `memory`")
        return self


class Latency(Section):
    objectives: tuple[str, ...] = Field(min_length=1)
    """Such as `p99<50ms` and `errors<0.1%`."""
    rate: float = Field(default=50.0, gt=0, allow_inf_nan=False)
    """Requests a second."""
    duration: Seconds = 10.0
    """The measured time."""
    warmup: Seconds = 0.5
    """Sent first, and left out of the results."""

    @field_validator("objectives")
    @classmethod
    def _parse(cls, objectives: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(parse_objective(text).text for text in objectives)


class Limits(Section):
    """How much the harness will hold at once."""

    reply_mb: float = Field(default=64.0, gt=0, le=2000)
    """Megabytes in one reply, after decompression. It also bounds the values of a JSON reply, at 8
    bytes each and 32 more for a list or object."""
    nesting: int = Field(default=64, ge=8, le=512)
    """Levels of lists and objects in a JSON reply."""
    batch_mb: float = Field(default=8.0, gt=0, le=2000)
    """Megabytes of inputs and answers in one batch. Two rows may always share one."""

    @property
    def reply_bytes(self) -> int:
        return int(self.reply_mb * 2**20)
