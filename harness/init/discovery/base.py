"""What `harness init` asks of a protocol, and the terms in which it is answered."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, ClassVar

from google.protobuf import json_format

from harness._util.text import sanitize
from harness.clients import Client
from harness.data import Dataset
from harness.errors import MalformedReply, Refused, Withheld
from harness.exchange import Request, Response
from harness.init.discovery.example import Example
from harness.rows import Answers
from harness.target import Target, make_target
from harness.target.data import Input


class Match(IntEnum):
    """How a protocol reads the path of an address. Routes are tried in this order."""

    OWN_ROUTE = 0
    PREFIX = 1
    WHOLE_PATH = 2
    LAST_RESORT = 3


@dataclass(frozen=True)
class Route:
    """A path at which a protocol may be served."""

    path: str
    match: Match = Match.PREFIX
    endpoint_keys: dict[str, str] = field(default_factory=dict)
    target_keys: dict[str, str] = field(default_factory=dict)
    """What the address itself gives, such as `model`."""


@dataclass(frozen=True)
class Feature:
    name: str
    datatype: str = "FP64"
    shape: tuple[int, ...] = ()
    """The shape of one row's value, where -1 is any length."""
    low: float | None = None
    high: float | None = None
    choices: tuple[str | int | float, ...] = ()
    optional: bool = False

    @property
    def size(self) -> int:
        return math.prod(map(abs, self.shape))


@dataclass
class Description:
    """What a server's metadata says."""

    model: str = ""
    server: str = ""
    features: list[Feature] = field(default_factory=list)
    inputs: tuple[Input, ...] = ()
    outputs: tuple[Input, ...] = ()
    batch_axes: tuple[bool, ...] = (True,)
    """The values of `batch_axis` to try, in order."""
    declares_batch: bool = True
    """If so, a batch that fails is the server's fault, and no sign that it lacks a batch axis."""
    most_rows: int | None = None
    """The batch limit that the server states. It counts only once a batch of that size is taken."""
    marks_optional: bool = False
    """Whether the server says which inputs are optional, so that none need be guessed."""
    example: Example | None = None
    """A body that the user knows the server to take."""


@dataclass(frozen=True)
class Draft:
    """Keys of a target file with one endpoint and one `[[data]]`, or a change to such keys."""

    target: dict[str, Any] = field(default_factory=dict)
    endpoint: dict[str, Any] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)
    about: dict[str, list[str]] = field(default_factory=dict)
    """Lines that give the evidence for these keys, by subject."""

    def __or__(self, change: "Draft") -> "Draft":
        return Draft(
            self.target | change.target,
            self.endpoint | change.endpoint,
            self.data | change.data,
            self.about | change.about,
        )

    def as_target(self) -> Target:
        return make_target(self.target | {"endpoints": [self.endpoint], "data": [self.data]})


@dataclass
class Inquiry:
    """Makes calls that may well fail, and keeps the failures to explain a fruitless search."""

    url: str
    model: str
    """The model that the user named, if any."""
    refusals: dict[str, Refused] = field(default_factory=dict)
    malformed: list[MalformedReply] = field(default_factory=list)

    def fetch(self, client: Client, request: Request) -> Any:
        try:
            return client.fetch(request)
        except Refused as refusal:
            self.refusals[request.path] = refusal
        except Withheld as withheld:
            if withheld.refusal:
                self.refusals[request.path] = withheld.refusal
        except MalformedReply as error:
            self.malformed.append(error)
        return None

    def ask(self, client: Client, request: Request) -> dict[str, Any]:
        """The reply as a JSON object, or an empty one."""
        reply = self.fetch(client, request)
        if reply is not None and request.message_classes:
            with suppress(json_format.Error, ValueError):
                # Protobuf omits empty fields, but any reply to a gRPC method proves the protocol.
                return {"platform": ""} | json_format.MessageToDict(reply)
        return reply if isinstance(reply, dict) else {}


def text_at(metadata: dict[str, Any], key: str) -> str:
    value = metadata.get(key)
    return sanitize(value, 80) if isinstance(value, str) else ""


class Discovery:
    """How `init` recognises a protocol, and what it tries where the metadata is silent."""

    binds_by_name: ClassVar[bool] = False
    """Whether the protocol itself matches inputs by name, so that their order cannot matter."""
    has_usual_encoding: ClassVar[bool] = True
    """If not, `harness init` always writes down the encoding that worked."""
    may_take_anything: ClassVar[bool] = False
    """Whether a server that reads no such body may answer it, so that others are still tried."""
    takes_texts: ClassVar[bool] = False
    """Whether the route itself shows that each line of a text file is an input."""

    def __init__(self, client: Client) -> None:
        self.client, self.target, self.endpoint = client, client.target, client.endpoint

    @classmethod
    def routes(cls, path: str) -> list[Route]:
        """Where the protocol may be served, given the path of the address that a user typed."""
        return [Route(path.rstrip("/"))]

    @classmethod
    def rows_from_texts(cls, texts: Sequence[str], seed: int) -> list[dict[str, Any]]:
        """For a protocol whose row is more than one text: rows that are made of these."""
        return []

    def describe(self, inquiry: Inquiry) -> Description | None:
        """What the metadata says, if read-only calls show that the server speaks this protocol."""
        return None

    def guesses(self, about: Description, data: Dataset) -> Iterator[Draft]:
        """Keys with which the server may take these rows, in the order for `init` to try them."""
        if self.has_usual_encoding:
            yield Draft()
        for encoding in self.endpoint.traits.encodings:
            yield Draft(endpoint={"encodings": [encoding]})

    def guesses_after(self, refusal: Response, data: Dataset) -> Iterator[Draft]:
        """Keys that a refusal of these rows points to."""
        return iter(())

    def other_routes(self) -> list[str]:
        """The routes that the server says take a POST, to name if the given one does not."""
        return []

    def outputs_on_request(self, answered: Sequence[str]) -> list[str]:
        """Outputs that a reply may hold only if the request names them."""
        return []

    def rounding(self, rows: Dataset, alone: Answers) -> Draft:
        """A tolerance for rounding that depends on what shares a batch, where that is usual."""
        return Draft()

    @classmethod
    def advice(cls, refusal: str) -> str:
        """What to give `init`, if this refusal asks for something that cannot be guessed."""
        return ""
