"""What the checks of one run share: clients, rows, answers, and which endpoints are gone."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar, cast

from harness.clients import Client, connect
from harness.clients.preflight import make_contact
from harness.data import Dataset, load_data
from harness.errors import (
    CallError,
    CannotEncode,
    HarnessError,
    LimitExceeded,
    TimedOut,
    Unreachable,
)
from harness.target import Endpoint, Target

T = TypeVar("T")

_MOST_FLOODS = 3


class Run:
    def __init__(self, targets: Sequence[Target], seed: int) -> None:
        self.targets, self.seed = targets, seed
        self._kept: dict[Hashable, Any] = {}
        self._clients: dict[tuple[str, str, str, str], Client] = {}
        self._reached: set[Client] = set()
        self._gone: dict[Client, str] = {}
        self._failures: dict[Hashable, Exception] = {}
        self._floods: dict[Hashable, int] = {}
        self._closing = ExitStack()

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` returns, made once in a run."""
        if key not in self._kept:
            self._kept[key] = make()
        return cast(T, self._kept[key])

    def try_once(self, key: Hashable, make: Callable[[], T]) -> T:
        """As `once`, but what `make` raised is kept too, and raised again."""
        if key not in self._failures:
            try:
                return self.once(key, make)
            except Exception as error:
                self._failures[key] = error
        raise self._failures[key]

    def data(self, target: Target, name: str | None = None) -> Dataset:
        """The `[[data]]` with this name, or else the first."""
        spec = target.data_named(name or None)
        return self.once(("data", spec.model_dump_json()), lambda: load_data(spec))

    def client(self, target: Target, endpoint: Endpoint) -> Client:
        """A client for an endpoint that is known to be there."""
        client = self._client(target, endpoint)
        if client in self._gone:
            raise HarnessError(self._gone[client])
        if client not in self._reached:
            try:
                self._make_contact(client)
            except HarnessError as error:
                self._gone[client] = str(error)
                raise
            except TimedOut as error:
                self._gone[client] = f"not run, since the server does not answer: {error}"
                raise
            self._reached.add(client)
        return client

    def has_stopped_answering(self, target: Target, endpoint: Endpoint) -> bool:
        """After a call got no reply: if the next gets none either, spare the other checks."""
        client = self._client(target, endpoint)
        if client not in self._gone:
            try:
                self._make_contact(client)
            except (HarnessError, CallError) as error:
                if isinstance(error.__cause__ or error, TimedOut | Unreachable):
                    self._gone[client] = f"not run, since the server stopped answering: {error}"
        return client in self._gone

    def note_flood(self, target: Target, endpoint: Endpoint, error: LimitExceeded | None) -> None:
        """Reading up to the limit is slow, so give up on an endpoint that keeps passing it."""
        key = (target.name, target.model, endpoint.name, endpoint.url)
        self._floods[key] = self._floods.get(key, 0) + 1 if error else 0
        if self._floods[key] >= _MOST_FLOODS:
            self._gone[self._client(target, endpoint)] = (
                f"not run, since replies keep passing the limits: {error}"
            )

    def reconnect(self, target: Target) -> None:
        """After a restart, which leaves connections dead and may bring endpoints back."""
        for client in self._clients.values():
            client.close()
            if client.endpoint in target.endpoints:
                self._gone.pop(client, None)

    def on_close(self, action: Callable[[], object]) -> None:
        self._closing.callback(action)

    def close(self) -> None:
        with self._closing:
            for client in self._clients.values():
                client.close()

    def _client(self, target: Target, endpoint: Endpoint) -> Client:
        key = (target.name, target.model, endpoint.name, endpoint.url)
        if key not in self._clients:
            self._clients[key] = connect(target, endpoint)
        return self._clients[key]

    def _make_contact(self, client: Client) -> None:
        try:
            make_contact(client, self.data(client.target) if client.target.data else None)
        except CannotEncode:
            make_contact(client, None)
