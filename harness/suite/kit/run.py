"""What the checks of one run share: clients, rows, answers, and which endpoints are out."""

import math
import tempfile
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any, TypeVar, cast

from harness.asking.preflight import Contact, make_contact, why_it_stays_down
from harness.asking.replacement import FirstAnswers, Replacement
from harness.asking.window import CONCURRENCY
from harness.clients import Client, connect
from harness.clients.retries import Retries
from harness.clients.status import CREDENTIALS_REFUSED, credentials_stopped_working, has_status
from harness.data import DataFile, Dataset
from harness.errors import (
    CallError,
    CannotEncode,
    HarnessError,
    LimitExceeded,
    Refused,
    TimedOut,
)
from harness.exchange import Exchange
from harness.reasons import Reason
from harness.suite.kit.outage import NotRun, Outage
from harness.target import Endpoint, Target

T = TypeVar("T")

_RARE_ROWS = 32
_CALLS_KEPT = 4
_MOST_FLOODS = 3
_READINESS_SHARE = 0.25
"""Of a deadline, so that a server which hangs costs less than three deadlines in all."""


class Journal:
    """The clients and the last calls of one check, from which its result takes its evidence."""

    def __init__(self, check: str = "", *, is_patient: bool = False) -> None:
        """`is_patient` says whether the check's requests wait while the server says "not now"."""
        self.check, self.is_patient, self._is_open = check, is_patient, True
        self.clients: list[Client] = []
        self._calls = deque[tuple[float, Exchange | None]](maxlen=_CALLS_KEPT)

    def watch(self, client: Client, retries: Retries) -> None:
        # What one check leaves for later ones may still hold its `ctx`.
        if self._is_open and client not in self.clients:
            self.clients.append(client)
            client.on_exchange, client.retries = self.add, retries if self.is_patient else None

    def add(self, exchange: Exchange | None) -> None:
        self._calls.append((time.monotonic(), exchange))

    def last(self, before: float = math.inf) -> Exchange | None:
        return next((call for at, call in reversed(self._calls.copy()) if at <= before), None)

    @contextmanager
    def aside(self) -> Iterator[None]:
        """The calls of this block are forgotten, unless it raises."""
        before = self._calls.copy()
        yield
        self._calls = before

    def close(self) -> None:
        self._is_open = False
        for client in self.clients:
            client.on_exchange = None


class Run:
    """Threads may share it, as long as each has targets of its own."""

    def __init__(
        self,
        targets: Sequence[Target],
        seed: int,
        *,
        disruptive: bool = False,
        concurrency: int = CONCURRENCY,
    ) -> None:
        self.targets, self.seed, self._disruptive = targets, seed, disruptive
        self.concurrency = concurrency
        self._first: dict[Client, FirstAnswers] = {}
        self._replaced: dict[Hashable, Replacement] = {}
        self._kept: dict[Hashable, Any] = {}
        self._making: dict[Hashable, threading.RLock] = {}
        self._clients: dict[Hashable, Client] = {}
        self._retries = defaultdict[Hashable, Retries](Retries)
        self._last_check: dict[Client, str] = {}
        self._contacts: dict[Client, Contact] = {}
        self._out: dict[Client, Outage] = {}
        self._history: list[Outage] = []
        self._failures: dict[Hashable, Exception] = {}
        self._floods: dict[Hashable, int] = {}
        self._closing = ExitStack()

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` returns, made once in a run."""
        with self._lock(key):
            if key not in self._kept:
                self._kept[key] = make()
        return cast(T, self._kept[key])

    def try_once(self, key: Hashable, make: Callable[[], T]) -> T:
        """As `once`, but what `make` raised is kept too, and raised again."""
        with self._lock(key):
            if key not in self._failures:
                try:
                    return self.once(key, make)
                except Exception as error:
                    self._failures[key] = error
        raise self._failures[key]

    def _lock(self, key: Hashable) -> "threading.RLock":
        """A thread waits for what another is making, which may be a listener on a fixed port."""
        return self._making.setdefault(key, threading.RLock())

    def file(self, target: Target, name: str | None = None) -> DataFile:
        """The `[[data]]` with this name, or else the first."""
        spec = target.data_named(name or None)
        return self.once(("file", spec.model_dump_json()), lambda: DataFile(spec))

    def data(self, target: Target, name: str | None = None) -> Dataset:
        """The file's rows or, if it is large, a sample that includes its rare answers."""
        file = self.file(target, name)
        return self.once(("data", file), lambda: file.sample(len(file), self.seed, _RARE_ROWS))

    def chunks(self, target: Target, name: str | None = None) -> Iterable[Dataset]:
        """All of the file's rows. It is read again only if it is too large to hold."""
        file, held = self.file(target, name), self.data(target, name)
        return [held] if len(held) == len(file) else file.chunks()

    def scratch_file(self) -> IO[bytes]:
        """A temporary file that lasts until the end of the run."""
        return self._closing.enter_context(tempfile.TemporaryFile())

    def client(self, target: Target, endpoint: Endpoint, journal: Journal) -> Client:
        """A client for an endpoint that is known to work. Raises NotRun for any other."""
        journal.watch(client := self._client(target, endpoint), self.retries(target, endpoint))
        self._last_check[client] = journal.check
        if client not in self._contacts and not self._outage(client):
            self._make_contact(client)
        if outage := self._outage(client):
            raise NotRun(outage)
        return client

    def retries(self, target: Target, endpoint: Endpoint) -> Retries:
        """All checks share them, so that a quota which never returns is waited for only once."""
        return self._retries[_key(target, endpoint)]

    def take_retried(self, clients: Iterable[Client]) -> Counter[str]:
        """How often a retry has helped these clients since the last such call."""
        retried = Counter[str]()
        for client in clients:
            retried += (overcome := self.retries(client.target, client.endpoint).overcome)
            overcome.clear()
        return retried

    @contextmanager
    def patience(self, client: Client) -> Iterator[None]:
        """Requests are retried in this block, even during a check that must see each refusal.
        They must be valid, since the first few are kept to be sent again."""
        before, client.retries = client.retries, self.retries(client.target, client.endpoint)
        try:
            with self._first.setdefault(client, FirstAnswers(client)).listening():
                yield
        finally:
            client.retries = before

    def contact(self, client: Client) -> Contact:
        """The first request of a client that `client` has returned."""
        return self._contacts[client]

    def slowest_contact_s(self, target: Target) -> float:
        known = list(self._contacts.items())
        return max((c.seconds for by, c in known if by.target.name == target.name), default=0.0)

    def find_replacement(
        self, target: Target, *, only_named: bool
    ) -> tuple[Replacement | None, bool]:
        """How the target's model has changed since its first requests, and whether that is news."""
        if known := self._replaced.get(_model(target)):
            return known, False
        for client, first in list(self._first.items()):
            if _model(client.target) == _model(target) and not self._outage(client):
                with _apart(client):
                    client.retries = self.retries(client.target, client.endpoint)
                    if (found := first.replacement()) and (found.is_named or not only_named):
                        self._replaced[_model(target)] = found
                        return found, True
        return None, False

    def outages(self, target: Target, endpoint: Endpoint) -> list[Outage]:
        """Each time that the endpoint was found not to predict, even if a restart has mended it.

        It sends nothing. Call `has_stopped_answering` first to try the endpoint now.
        """
        return [
            outage
            for outage in self._history
            if _key(outage.target, outage.endpoint) == _key(target, endpoint)
        ]

    def has_stopped_answering(self, target: Target, endpoint: Endpoint) -> bool:
        """Try a valid request. If it fails, record an outage and spare the other checks."""
        return self.find_outage(self._client(target, endpoint)) is not None

    def find_outage(self, client: Client) -> Outage | None:
        """The endpoint's outage: one that is known, or one that a valid request shows now."""
        if not self._outage(client):
            if client in self._contacts:
                self._confirm(client, self._contacts[client])
            else:
                self._make_contact(client)
        return self._outage(client)

    def is_news(self, outage: Outage) -> bool:
        """True once for each cause, so that only one result carries it."""
        # Whatever stops a server after its restart is a new cause.
        out = list(self._out.values())
        current = [o for o in self._history if not o.has_predicted or o in out]
        is_old = any(other.is_reported and outage.shares_cause_with(other) for other in current)
        is_new = not (outage.is_reported or is_old)
        outage.is_reported = True
        return is_new

    def note_flood(self, target: Target, endpoint: Endpoint, error: LimitExceeded | None) -> None:
        """Reading up to the limit is slow, so give up on an endpoint that keeps passing it."""
        key = _key(target, endpoint)
        self._floods[key] = self._floods.get(key, 0) + 1 if error else 0
        if self._floods[key] == _MOST_FLOODS:
            flood = HarnessError(Reason.of(error).within("replies keep passing the limits"))
            self._record(self._client(target, endpoint), flood).is_reported = True

    def note_left_down(self, target: Target, error: HarnessError) -> None:
        """The run stopped this server and could not start it, so its outage is not its fault."""
        for endpoint in target.endpoints:
            self._record(self._client(target, endpoint), error)

    def reconnect(self, target: Target) -> None:
        """After a restart, which leaves connections dead and may bring endpoints back."""
        for client in self._clients.values():
            client.close()
            if client.endpoint in target.endpoints:
                self._out.pop(client, None)

    def on_close(self, action: Callable[[], object]) -> None:
        self._closing.callback(action)

    def close(self) -> None:
        with self._closing:
            for client in list(self._clients.values()):
                client.close()

    def _client(self, target: Target, endpoint: Endpoint) -> Client:
        if (key := _key(target, endpoint)) not in self._clients:
            self._clients[key] = connect(target, endpoint)
            self._clients[key].disruptive = self._disruptive
        return self._clients[key]

    def _outage(self, client: Client) -> Outage | None:
        """A probe model is out too when the target's own model has stopped at that address."""
        hosts = (
            outage
            for outage in list(self._out.values())
            if outage.target in self.targets
            and (outage.target.name, outage.endpoint) == (client.target.name, client.endpoint)
            and (outage.has_predicted or not isinstance(_first_cause(outage.error), Refused))
        )
        return self._out.get(client) or next(hosts, None)

    def _make_contact(self, client: Client) -> None:
        with _apart(client) as journal, self.patience(client):
            try:
                try:
                    data = self.data(client.target) if client.target.data else None
                    contact = make_contact(client, data)
                except CannotEncode:
                    contact = make_contact(client, None)
            except (HarnessError, TimedOut) as error:
                self._record(client, error, journal.last())
                return
        if contact.failure:
            self._confirm(client, contact)
        if client not in self._out:
            self._contacts[client] = contact

    def _confirm(self, client: Client, contact: Contact) -> None:
        error: CallError | HarnessError | None
        with _apart(client) as journal, self.patience(client):
            try:
                error = why_it_stays_down(client, contact)
            except HarnessError as ours:  # as when no new token can be had
                error = ours
        if has_status(error, CREDENTIALS_REFUSED):
            error = HarnessError(credentials_stopped_working(error))
        if error:
            self._record(client, error, journal.last())

    def _record(
        self, client: Client, error: CallError | HarnessError, last_call: Exchange | None = None
    ) -> Outage:
        outage = Outage(
            client.target,
            client.endpoint,
            error,
            getattr(_first_cause(error), "exchange", None) or last_call,
            has_predicted=client in self._contacts,
            during=self._last_check.get(client, ""),
        )
        if outage.is_servers_fault:
            with _apart(client) as journal, suppress(HarnessError):
                outage.ready = client.ready(client.target.timeout * _READINESS_SHARE)
                outage.ready_exchange = journal.last()
        self._out[client] = outage
        self._history.append(outage)
        return outage


@contextmanager
def _apart(client: Client) -> Iterator[Journal]:
    """The run's own calls are no evidence for the check that is using the client."""
    before, journal = (client.on_exchange, client.retries), Journal()
    client.on_exchange, client.retries = journal.add, None
    try:
        yield journal
    finally:
        client.on_exchange, client.retries = before


def _model(target: Target) -> Hashable:
    return target.name, target.model


def _key(target: Target, endpoint: Endpoint) -> Hashable:
    return target.name, target.model, target.streams, endpoint.name, endpoint.url


def _first_cause(error: BaseException) -> BaseException:
    return error.__cause__ or error
