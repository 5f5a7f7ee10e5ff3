"""Keeps a log's calls in a temporary database, which pairs and sorts them in bounded memory."""

import math
import pickle
import re
import sqlite3
import weakref
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from harness._util.text import sanitize
from harness.data.formats.log.calls import CUT_OFF, CallReader, Record, has_failed
from harness.data.formats.log.records import records_of
from harness.errors import DataError
from harness.rows import data_error
from harness.target.data import Data

_PREDICTS = re.compile(r"/.*(predict|infer|invocations|score|classif|embed|rank)", re.IGNORECASE)
_VARIANT = re.compile(r"([^/\\]+)[/\\]\d{4}([/\\]\d\d){3}[/\\]")
"""SageMaker names the model only in a file's path."""
_TABLES = """
    CREATE TABLE events (pair, request, reply);
    CREATE TABLE calls (route, fault, time, call);
    CREATE TABLE decoded (rows);
"""
_PAIRS = """
    SELECT count(*), max(request), max(reply)
    FROM events GROUP BY pair ORDER BY min(rowid)
"""
_ROUTES = """
    SELECT route FROM calls WHERE fault = '' GROUP BY route ORDER BY count(*) DESC, min(rowid)
    LIMIT 20
"""
_CHOSEN = "route GLOB :route AND time >= :since AND time < :until"
_OTHER_ROUTE, _OUTSIDE = "calls to other routes", "calls outside the window"


class LoggedCall(NamedTuple):
    place: str
    request: Any
    reply: Any
    latency_s: float
    version: Any
    label: Any


def temporary_database(owner: object, tables: str) -> sqlite3.Connection:
    """It lasts as long as its owner. It has no name, so no other process can open its file."""
    database = sqlite3.connect("", check_same_thread=False)
    weakref.finalize(owner, database.close)
    database.executescript(f"PRAGMA journal_mode = OFF; {tables}")
    return database


class Spool:
    """The calls that succeeded on one route and within the window. The others are counted."""

    def __init__(self, spec: Data) -> None:
        self._database = database = temporary_database(self, _TABLES)
        self.reader, self.left_out = CallReader(spec), Counter[str]()
        self.has_times, self.sampling_rate, self._time = False, math.nan, -math.inf
        self._fill(spec)
        self.routes = [route for (route,) in database.execute(_ROUTES)]
        likeliest = next(filter(_PREDICTS.match, self.routes), next(iter(self.routes), "*"))
        self.route = spec.route or likeliest
        self._chosen = {
            "route": spec.route or likeliest.replace("[", "[[]"),
            "since": spec.since.timestamp() if spec.since else -math.inf,
            "until": spec.until.timestamp() if spec.until else math.inf,
        }
        if (spec.since or spec.until) and not self.has_times:
            raise data_error(f"{spec.file} has no times for `since` or `until`; set `time`")
        outcomes = (
            f"SELECT CASE WHEN {_CHOSEN} THEN fault WHEN route GLOB :route THEN '{_OUTSIDE}' "
            f"ELSE '{_OTHER_ROUTE}' END, count(*) FROM calls GROUP BY 1"
        )
        self.left_out.update(dict(database.execute(outcomes, self._chosen).fetchall()))
        self.count = self.left_out.pop("", 0)

    def calls(self, about: int | None = None) -> Iterator[tuple[float, LoggedCall]]:
        """In order of time: all calls, or about this many from all over the log."""
        step = max(1, self.count // about) if about else 1
        # Scrambled numbers keep a sample from falling in step with a cycle of requests.
        sql = f"SELECT time, call FROM calls WHERE (rowid * 48271 % 2147483647 / 7) % {step} = 0"
        sql += f" AND fault = '' AND {_CHOSEN} ORDER BY time, rowid"
        for time, call in self._database.execute(sql, self._chosen):
            yield time, LoggedCall(*pickle.loads(call))

    def keep(self, decoded: object) -> None:
        self._database.execute("INSERT INTO decoded VALUES (?)", [pickle.dumps(decoded)])

    def kept(self, place: int) -> Any:
        sql = "SELECT rows FROM decoded WHERE rowid = ?"
        return pickle.loads(self._database.execute(sql, [place + 1]).fetchone()[0])

    def _fill(self, spec: Data) -> None:
        database, has_replies = self._database, False
        for place, record in records_of(spec, self.left_out):
            try:
                call = self.reader.read(record) | {"place": place}
            except (DataError, AttributeError, TypeError) as error:
                why = error if isinstance(error, DataError) else data_error("it is malformed")
                raise DataError(why.reason.within(f"{spec.file}: {place}")) from None
            if variant := "captureData" in record and _VARIANT.search(place):
                call["version"] = variant[1]
            if "pair" in call:
                has_replies |= (is_reply := call["side"] == "reply")
                sides = (None, pickle.dumps(call)) if is_reply else (pickle.dumps(call), None)
                database.execute("INSERT INTO events VALUES (?, ?, ?)", (call["pair"], *sides))
            else:
                self._add(call)
        for count, request, reply in database.execute(_PAIRS):
            if not request or count != (2 if has_replies else 1) or (has_replies and not reply):
                self.left_out["unpaired events"] += count
                continue
            call, answer = pickle.loads(request), pickle.loads(reply) if reply else {}
            took = (answer.get("time") or math.nan) - (call.get("time") or math.nan)
            is_exact = took > 0 and took % 1
            reply = None if spec.reply == "" else answer.get("reply")
            self._add(call | {"reply": reply, "latency": took if is_exact else math.nan})

    def _add(self, call: Record) -> None:
        fault = ""
        if str(call.get("method") or "POST").upper() not in ("POST", "PUT"):
            fault = _OTHER_ROUTE
        elif has_failed(call):
            fault = "failed calls"
        elif call["request"] is None or CUT_OFF in (call["request"], call["reply"]):
            fault = "cut-off or absent bodies"
        if call.get("time") is not None:  # Otherwise it keeps the time of the call before it.
            self.has_times, self._time = True, call["time"]
        if 0 < call["sampling"] <= 1:
            self.sampling_rate = call["sampling"]
        parts = tuple(map(call.get, ("place", "request", "reply", "latency", "version", "label")))
        route = call["route"] if call["route"].isprintable() else sanitize(call["route"])
        row = route, fault, self._time, None if fault else pickle.dumps(parts)
        self._database.execute("INSERT INTO calls VALUES (?, ?, ?, ?)", row)
