"""The top level of a target file."""

import os
from collections import Counter
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from harness.protocols import TRAITS
from harness.target.base import FilePath, Seconds, Section, path_from, suggestion, target_error
from harness.target.data import Data, Missing
from harness.target.dataframe import DataFrame
from harness.target.endpoint import Endpoint
from harness.target.lifecycle import Lifecycle
from harness.target.model import (
    Accuracy,
    Gate,
    Latency,
    Limits,
    Metrics,
    Outputs,
    Tags,
    TagValue,
    Tolerance,
)
from harness.target.seldon import Seldon
from harness.target.stream import Stream
from harness.target.tracing import Tracing

_OWN_STREAM_KEYS = ("model", "version", "data", "outputs")
"""The keys of `[stream]` that replace the target's own."""


class Known(Section):
    """A deviation that the run expects."""

    check: str
    """The check's id."""
    reason: str = Field(min_length=1)
    """Why it is tolerated."""
    endpoint: str | None = None
    """Only on the endpoint with this name."""
    case: str | None = None
    """Only in this case of the check."""
    intermittent: bool = False
    """Lets it either pass or fail."""


class Probe(Section):
    kind: str
    """Which of the documented probe models this is."""
    model: str = ""
    """Its V2 model name."""
    version: str | None = None
    """Its version, if it needs one."""
    endpoints: tuple[Endpoint, ...] = ()
    """Where it is served. A V2 probe with none is on the target's own endpoints."""
    metrics: Metrics | None = None
    """Its own metrics. Without them, its `seldon.prometheus.*` checks are unsupported."""
    binary: bool = False
    """V2: the server takes binary tensor data, although its metadata does not list that."""

    @model_validator(mode="after")
    def _can_be_addressed(self) -> Self:
        families = tuple(f"{each.family}-" for each in TRAITS.values() if each.needs_model)
        by_name = self.kind.startswith(families) or any(
            e.traits.needs_model for e in self.endpoints
        )
        if by_name and not self.model:
            raise ValueError('this probe needs its model\'s name; add model = "..."')
        if not by_name and not self.endpoints:
            raise ValueError("say where this probe is served, in [[probes.endpoints]]")
        return self


class Overrides(Section):
    """What the command line changed."""

    url: str | None = None
    """With its query masked, since that may hold a key."""
    model: str | None = None
    left_out: tuple[str, ...] = ()
    """The parts of the file that `url` does not reach."""
    replaced: str | None = Field(default=None, exclude=True, repr=False)
    """The url that `url` replaced, as the file writes it."""

    @property
    def options(self) -> list[str]:
        given = {"--url": self.url, "--model": self.model}
        return [word for option, value in given.items() if value for word in (option, value)]


class Target(Section):
    name: str = Field(min_length=1)
    """Names the target in reports."""
    extends: str | None = None
    """Another target file, which supplies the keys that this one leaves out."""
    model: str = ""
    """The model's name on the server. V2 and V1 need it, and `embeddings` and `rerank` send it."""
    version: str | None = None
    """The V2 or V1 model version, as text, or `labels/NAME` for a label of TensorFlow Serving.
    The server picks, if left out."""
    server: str | None = None
    """What serves the model, for reports."""
    endpoints: tuple[Endpoint, ...] = Field(min_length=1)
    """One for each address and protocol. Checks run on all of them, and other commands use the
    first unless `--endpoint` names another."""
    data: tuple[Data, ...] = ()
    """A file of rows. Every column that no key names is an input. A key finds its column whatever
    the case, and whether words are joined by a space, `-` or `_`."""
    outputs: Outputs = Field(default_factory=dict)
    """The outputs to judge: a list of names, or a table from your name to the server's. `scores[1]`
    is one column of an output. In JSON a name may be a path below `reply_path`, such as
    `hits[].score`, or `.` for all of it. A path that ends in `?` is null where a reply lacks it.
    All of them, if left out."""
    max_batch: int = Field(default=256, ge=1)
    """The most rows in one request. If this is left out and the server refuses a batch for its
    size, the run is an error that gives the number to set. A refusal within a declared `max_batch`
    is a failure."""
    batch_axis: bool = True
    """Whether a tensor's first axis counts rows. If not, as with Triton's `max_batch_size: 0`, a
    request is one row with no axis added, and each whole output is that row's answer."""
    parameters: dict[str, TagValue] = Field(default_factory=dict)
    """Sent with every V2 request, such as `{ content_type = "pd" }`. Write a credential as
    `${NAME}`."""
    timeout: Seconds = 30.0
    """The deadline of one whole call: connecting, sending and reading. Dripping bytes does not
    extend it."""
    deterministic: bool = True
    """Set it to false for a model whose answers are random. An answer then only has to be well
    formed."""
    rowwise: bool = True
    """Whether a row's answer is independent of the other rows in its request."""
    named_columns: bool = True
    """Whether the model finds its columns by name rather than by position."""
    wrapper: bool = False
    """Whether the endpoints are Seldon's Python wrapper itself. Its routes, health calls, handling
    of `meta` and Prometheus labels then become rules; otherwise they are only recorded. Leave it
    out behind Seldon's executor."""
    tolerance: Tolerance = Tolerance()
    """How far an answer may be from the right one. A number matches when it is within `atol + rtol
    * abs(expected)`. `min_cosine` and `top_k` replace that rule for vectors, unless `rtol` or
    `atol` is in the same table."""
    missing: Missing = Missing()
    """What to send for a missing value. Without a stand-in, rows that an encoding cannot carry are
    skipped and counted."""
    limits: Limits = Limits()
    """How much the harness holds at once. A reply past a limit is not read to its end. The limit is
    ours, so the outcome is an error that names the key, and not a failure."""
    accuracy: Accuracy = Accuracy()
    """Scores the answers against the `label` column."""
    gate: Gate = Gate()
    """The margins of `harness gate`. OLD's table is used if it has one, and else NEW's."""
    tags: Tags | None = None
    """Tags travel as `meta.tags` (Seldon), `parameters` (V2) or JSON in an `x-tags` header
    (`dataframe`). Other JSON servers are sent none, and theirs are fields of the reply."""
    metrics: Metrics | None = None
    """The model's Prometheus metrics. Name any of `counter`, `gauge`, `timer` and `memory`."""
    latency: Latency | None = None
    """Adds a short open-loop load test to the checks."""
    seldon: Seldon = Seldon()
    """What a Seldon target offers beyond plain prediction."""
    dataframe: DataFrame = DataFrame()
    """What a `dataframe` target offers beyond plain prediction. Paths start at the root of the
    host, so they include any ingress prefix."""
    stream: Stream | None = None
    """Declares that the model streams its answers over V2, and in which dialect."""
    lifecycle: Lifecycle | None = None
    """For `--lifecycle`, without which no command here is run. Commands run in a shell, in the
    target file's folder. One that fails is an error, and the message ends with its output."""
    tracing: Tracing | None = None
    """How the server takes part in distributed traces."""
    probes: tuple[Probe, ...] = ()
    """A probe model, whose behaviour is known. Some checks need one."""
    check_files: tuple[FilePath, ...] = ()
    """Python files that hold your own checks. The harness executes them, so use only target files
    that you trust."""
    known: tuple[Known, ...] = ()
    """A deviation that the run expects: its `failed` or `warned` result becomes `known`. The run
    fails if it no longer happens or matches nothing, unless its check was deselected."""
    pid: int | None = None
    """The server's top process on this machine. Load runs then measure the CPU and memory of that
    process and its descendants."""
    reference: str | None = None
    """Set on the reference servers: the name that starts this one."""
    file: FilePath | None = None
    """Set on loading: the file that this was read from."""
    overrides: Overrides = Overrides()
    """Set on loading: what `--url` and `--model` changed."""

    @property
    def argument(self) -> str:
        """What names this target on a command line."""
        return self.reference or str(self.file or self.name)

    def endpoint(self, name: str | None = None) -> Endpoint:
        """The endpoint with this name or protocol, or else the first."""
        if name is None:
            return self.endpoints[0]
        by_name = {endpoint.name: endpoint for endpoint in self.endpoints}
        found = by_name.get(name) or next((e for e in self.endpoints if e.protocol == name), None)
        if found is None:
            raise target_error(f"{self.name} has no endpoint {name!r}; it has {', '.join(by_name)}")
        return found

    def data_named(self, name: str | None = None) -> Data:
        """The `[[data]]` with this name, or the file at this path, or else the first `[[data]]`."""
        by_name = {data.name: data for data in self.data}
        if name is not None:
            data = by_name.get(name) or self._data_at(name)
        elif self.data:
            data = self.data[0]
        else:
            raise target_error(f'{self.name} has no rows; add [[data]] with file = "rows.csv"')
        data = data.model_copy(update={"flat_answers": True}) if self.streams else data
        return data if self.batch_axis else data.model_copy(update={"batch_axis": False})

    def _data_at(self, name: str) -> Data:
        path = path_from(Path.cwd(), name)
        # Path.exists would raise on a name that is too long.
        if not name or not os.path.exists(path):  # noqa: PTH110
            names = [data.name for data in self.data]
            advice = suggestion(name, names) if names else "give the path of a file of rows"
            raise target_error(f"{self.name} has no data {name!r}, nor is that a file; {advice}")
        for data in self.data:
            if data.file.resolve() == path.resolve():
                return data
        return self.data[0].for_file(path, name) if self.data else Data(file=path, name=name)

    @property
    def streams(self) -> bool:
        """Whether every prediction goes through a stream."""
        return bool(self.stream and self.stream.only)

    def streamed(self) -> "Target":
        """This target with every prediction going through the stream that `[stream]` declares."""
        if (stream := self.stream) is None:
            raise target_error(f"{self.name} declares no stream; add [stream] with its `dialect`")
        if stream.only:
            return self
        changes: dict[str, Any] = {
            "stream": Stream(**stream.model_dump(exclude={*_OWN_STREAM_KEYS}) | {"only": True}),
            "endpoints": tuple(each for each in self.endpoints if each.traits.can_stream),
        }
        if not changes["endpoints"]:
            raise target_error(f"{self.name} has no V2 endpoint, and [stream] applies only to V2")
        if stream.model:
            changes |= {"model": stream.model, "version": stream.version}
        if stream.data:
            changes["data"] = tuple(data for data in self.data if data.name == stream.data)
        if stream.outputs is not None:
            changes["outputs"] = stream.outputs
        return self.model_copy(update=changes)

    def probe(self, kind: str) -> "Target | None":
        """The probe model of this kind, as a target of its own."""
        probe = next((probe for probe in self.probes if probe.kind == kind), None)
        if probe is None:
            return None
        return Target(
            name=self.name,
            model=probe.model,
            version=probe.version,
            endpoints=probe.endpoints or self.endpoints,
            metrics=probe.metrics,
            timeout=self.timeout,
            limits=self.limits,
            wrapper=self.wrapper,
            file=self.file,
            stream=self.stream and Stream(dialect=self.stream.dialect),
        )

    @model_validator(mode="after")
    def _stream_fits(self) -> Self:
        if (stream := self.stream) is None:
            return self
        others = [k for k in _OWN_STREAM_KEYS if getattr(stream, k)]
        if stream.only and others:
            raise ValueError(f"with only = true, `{others[0]}` goes at the top and not in [stream]")
        if stream.version and not stream.model:
            raise ValueError("`version` in [stream] needs `model` beside it")
        names = [data.name for data in self.data]
        if stream.data and stream.data not in names:
            advice = suggestion(stream.data, names) if names else "add that [[data]]"
            raise ValueError(f"[stream] names the data {stream.data!r}; {advice}")
        return self

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        for key, entries in (("endpoints", self.endpoints), ("data", self.data)):
            for name, count in Counter(entry.name for entry in entries).items():
                if count > 1:
                    raise ValueError(f"two [[{key}]] are called {name!r}; give each a `name`")
        for endpoint in self.endpoints:
            protocol, traits = endpoint.protocol, endpoint.traits
            if traits.needs_model and not self.model:
                raise ValueError(
                    f'{protocol} needs the model\'s name; add model = "..." at the top'
                )
            if endpoint.gateway and not traits.takes_gateway:
                raise ValueError(f"{protocol} takes no `gateway`; put its whole route in `url`")
        return self
