"""Finds the parts of a call in a record. A preset only gives them their usual names."""

import base64
import csv
import json
import math
import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from harness.codecs import envelope
from harness.codecs.credentials import ISSUED, names_a_credential
from harness.data.formats.bodies import rows_key
from harness.rows import data_error, find_name
from harness.target.data import Data

Record = dict[str, Any]

CUT_OFF = Ellipsis
"""Stands for a body that was logged only in part. No JSON value is this, and it can be pickled."""
_BODIES = ("body", "payload", "", "json", "data", "content", "text")
"""In nginx's log, `request` is only the first line of a request."""
_VAGUE = ("payload", "body", "input", "inputs")
"""Ordinary rows have such columns too, so they count only beside a reply and a time or status."""
_USUAL = {
    "request": (*(side + body for side in ("request", "req") for body in _BODIES), *_VAGUE),
    "reply": (
        *(side + body for side in ("response", "reply", "resp", "res") for body in _BODIES),
        *("output", "outputs", "result", "prediction", "predictions"),
    ),
    "time": (
        *("timestamp", "timestampms", "eventtime", "loggingtime", "starttime", "ts", "time"),
        *("datetime", "createdat", "receivedat", "loggedat", "requesttimestamp", "timeiso8601"),
        *("timelocal", "requesttime"),  # In nginx's log, the last is a latency.
    ),
    "status": ("statuscode", "httpstatus", "responsestatus", "responsestatuscode", "status"),
    "latency": tuple(
        name + unit
        for name in ("latency", "executiontime", "executionduration", "duration", "responsetime")
        for unit in ("ms", "s", "seconds")
    ),
    "route": ("route", "path", "requestpath", "url", "requesturl", "uri", "requesturi", "endpoint"),
    "method": ("method", "httpmethod", "requestmethod"),
    "version": ("modelversion", "deployedmodelid", "servedentityid", "version", "model"),
    "sampling": ("samplingfraction", "samplingrate", "samplerate"),
    "error": ("error",),
}
_OF_HTTP = {"body", "url", "uri", "path", "query", "status", "status_code", "statusCode"}
_TOKEN = re.compile(r"(\w+ )?\S{16,512}")
_CSV_NUMBER = re.compile(r"\s*[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?\s*|nan|NaN")
_ZONE = re.compile(r" (UTC|GMT)$")
_WEB_SERVERS_TIME = re.compile(r"\d\d/\w{3}/\d{4}:")
_LATEST_NS = 2**63


class CallReader:
    def __init__(self, spec: Data) -> None:
        self._spec = spec
        self._given = {role: p for role in _USUAL if (p := getattr(spec, role, None)) is not None}
        self._columns = lru_cache(256)(self._find_columns)
        self.preset = ""
        self.chosen: dict[str, str] = {}
        """The column in which each part of a call was first found."""
        self.credentials: set[str] = set()
        """The fields that were removed from bodies."""

    def has_request(self, record: Any) -> bool:
        return isinstance(record, dict) and "request" in self._columns(tuple(record))

    def is_call(self, record: Record) -> bool:
        """Whether this record shows its file to be a log, and not rows that look alike."""
        call, spec = self._parts(record), self._spec
        if self.preset:
            return True
        expected = spec.expected.values() if isinstance(spec.expected, dict) else [spec.expected]
        named = [*spec.columns, *spec.rename, *spec.ignore, *spec.text, *map(str, expected)]
        named += [tensor.name for tensor in spec.inputs]
        if any(find_name(self.chosen.get(role, ""), named) for role in ("request", "reply")):
            return False
        is_clear = _plain(self.chosen.get("request", "")) not in _VAGUE
        is_full = "reply" in call and ("time" in call or "status" in call)
        return (is_clear or is_full) and isinstance(_body(call.get("request")), dict | list)

    def read(self, record: Record) -> Record:
        """The parts that the record has. Headers and queries, which hold credentials, are none."""
        call = self._parts(record)
        for side in ("request", "reply"):
            call[side] = self._without_credentials(_body(call.get(side)))
        route = str(call.get("route") or "").partition("?")[0].partition("#")[0]
        call["route"] = "/" + "".join(route.split("/", 3)[3:]) if "://" in route else route
        time = call.get("time")
        call["time"] = None if time in (None, "") else _seconds(time, self.chosen.get("time", ""))
        if "request_metadata" in record and not call.get("version"):  # Databricks keeps it here.
            call["version"] = envelope.gather(_body(record["request_metadata"]), "model_version?")
        is_seconds = self.chosen.get("latency", "").endswith(("_s", "seconds", "Seconds"))
        call["latency"] = _number(call.get("latency")) / (1 if is_seconds else 1000)
        call["sampling"] = _number(call.get("sampling"))
        if label := self._spec.label:
            call["label"] = _body(_at(record, label))
        return call

    def _parts(self, record: Record) -> Record:
        preset, call = _preset(record) if "request" not in self._given else ("", {})
        if preset:
            self.preset = preset
        else:
            flat = _unwrapped(record)
            call = {role: flat[name] for role, name in self._columns(tuple(flat)).items()}
        for role, path in self._given.items():
            call[role] = _at(record, path) if path else None
            if call[role] is not None:
                self.chosen[role] = path
        if "logging_time" in record or "deployed_model_id" in record:
            call |= _vertex(call)
        return call

    def _find_columns(self, names: tuple[str, ...]) -> dict[str, str]:
        by_plain = {_plain(name): name for name in names}
        found = {
            role: name
            for role, usual in _USUAL.items()
            if role not in self._given
            and (name := next((by_plain[each] for each in usual if each in by_plain), None))
        }
        self.chosen = found | self.chosen
        return found

    def _without_credentials(self, body: Any, *, is_listed: bool = False) -> Any:
        if isinstance(body, list) and body and isinstance(body[0], dict):
            return [self._without_credentials(each, is_listed=True) for each in body]
        if not isinstance(body, dict):
            return body
        kept = {}
        for key, value in body.items():
            if _is_credential(str(key), value, is_listed) and key not in self._spec.columns:
                self.credentials.add(key)
            else:
                kept[key] = self._without_credentials(value, is_listed=is_listed)
        return kept


def has_failed(call: Record) -> bool:
    status = str(call.get("status", "")).strip().lower()
    is_fine = status in ("", "none", "ok", "success", "succeeded", "successful", "completed")
    error = str(call.get("error") or "").lower()
    return error not in ("", "0", "false", "none", "null", "-") or not (
        is_fine or status.startswith("2")
    )


def _is_credential(key: str, value: Any, is_listed: bool) -> bool:
    """Within a list of rows, a `token` or a `key` is an input, however long."""
    if not (named := names_a_credential(key)):
        return False
    if named == "surely":
        return isinstance(value, str | dict)
    is_input = is_listed or key == "key"
    return isinstance(value, str) and bool((ISSUED if is_input else _TOKEN).fullmatch(value))


def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _at(record: Any, path: str) -> Any:
    value = record[name] if (name := find_name(path, record)) else envelope.find(record, path)
    return None if value is envelope.ABSENT else value


def _unwrapped(record: Record) -> Record:
    """A request or reply that is a whole HTTP message becomes a column for each of its parts."""
    for side in ("request", "response", "req", "res"):
        if isinstance(message := record.get(side), dict) and (
            "headers" in message
            or ("method" in message and not _OF_HTTP.isdisjoint(message))
            or ("body" in message and message.keys() <= _OF_HTTP and len(message) > 1)
        ):
            record = {key: value for key, value in record.items() if key != side}
            whole = {"req": "request", "res": "response"}.get(side, side)
            record |= {f"{whole}.{key}": value for key, value in message.items()}
    return record


def _preset(record: Record) -> tuple[str, Record]:
    if "captureData" in record:
        return "SageMaker's capture", _sagemaker(record)
    if "startedDateTime" in record:
        paths = {"request": "request.postData.text", "reply": "response.content.text"}
        paths |= {"time": "startedDateTime", "status": "response.status", "latency": "time"}
        paths |= {"route": "request.url", "method": "request.method"}
        call = {role: _at(record, path) for role, path in paths.items()}
        if _at(record, "response.content.encoding") == "base64":
            call["reply"] = _from_base64(call["reply"])
        return "HAR", call
    return ("paired events", event) if (event := _event(record)) else ("", {})


def _sagemaker(record: Record) -> Record:
    call = {"time": _at(record, "eventMetadata.inferenceTime")}
    for role, side in (("request", "endpointInput"), ("reply", "endpointOutput")):
        held = _at(record, f"captureData.{side}") or {}
        is_base64 = str(held.get("encoding")).upper() == "BASE64"
        body = _from_base64(held.get("data")) if is_base64 else held.get("data")
        kind = f"{held.get('observedContentType')} {held.get('encoding')}".lower()
        if "jsonlines" in kind and isinstance(body, str):
            body = _body(f"[{','.join(filter(str.strip, body.split(chr(10))))}]")
        elif "csv" in kind and isinstance(body, str) and not body.startswith(("{", "[")):
            lines = filter(None, csv.reader(body.splitlines()))
            body = [[_cell(cell) for cell in cells] for cells in lines]
            # XGBoost writes the answers to a batch on one line.
            if role == "reply" and len(body) == 1 and len(call["request"] or ()) > 1:
                body = body[0]
        call[role] = body
    return call


def _event(record: Record) -> Record:
    """Half of a call, from the logger of KServe, Seldon or Azure ML."""
    if not any(map(_may_mark_an_event, record)):
        return {}
    headers = record.get("headers")
    keys = (headers if isinstance(headers, dict) else {}) | record
    event = {_event_key(key): value for key, value in keys.items()}
    kind = str(event.get("type") or event.get("reqtype"))
    if not kind.startswith(("org.kubeflow.serving.", "io.seldon.serving.", "azureml.inference.")):
        return {}
    encoded = event.get("database64") or event.get("bytes")
    body = _from_base64(encoded) if encoded else event.get("data", event.get("body"))
    nodes = (event.get(key) for key in ("inferenceservicename", "inferenceservice", "component"))
    route = event.get("modelid") or "/".join(map(str, filter(None, nodes)))
    call = {"time": event.get("time"), "route": route}
    if not (side := re.search(r"(request|inputs)$|response$|outputs$", kind)):
        return call | {"method": kind}  # Feedback is another route.
    pair = event.get("requestid") or event.get("correlationid") or event.get("id")
    role = "request" if side[1] else "reply"
    body = CUT_OFF if event.get("datainblob") == "true" else body
    return call | {role: body, "side": role, "pair": f"{pair} {route}"}


@lru_cache(4096)
def _event_key(key: str) -> str:
    return _plain(re.sub(r"^ce[-_]", "", key.lower()))


@lru_cache(4096)
def _may_mark_an_event(key: str) -> bool:
    return _event_key(key) in ("type", "reqtype", "headers")


def _vertex(call: Record) -> Record:
    """Its payloads are lists with a JSON text for each instance."""
    bodies = {}
    for role, key in (("request", "instances"), ("reply", "predictions")):
        if isinstance(texts := _body(call.get(role)), list):
            values = list(map(_body, texts))
            lone = values[0] if len(values) == 1 and isinstance(values[0], dict) else {}
            is_whole = key in lone or rows_key(lone) in ("dataframe_split", "dataframe_records")
            whole = CUT_OFF if CUT_OFF in values else lone if is_whole else {key: values}
            bodies[role] = whole if values else None
    return bodies


def _from_base64(text: Any) -> Any:
    try:
        return text and _as_text(base64.b64decode(text))
    except (ValueError, TypeError):
        return CUT_OFF


def _as_text(raw: bytes) -> str | bytes:
    try:
        return raw.decode()
    except UnicodeError:
        return raw


def _body(value: Any) -> Any:
    """JSON text as its value. Other text and bytes stay as they are."""
    value = _as_text(value) if isinstance(value, bytes) else value
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        return CUT_OFF if value.lstrip().startswith(("{", "[")) else value or None


def _cell(text: str) -> Any:
    """A code such as `007` stays text, so that it is sent as it was logged."""
    if not _CSV_NUMBER.fullmatch(text):
        return text or None
    with suppress(ValueError):
        return int(text)
    return float(text)


def _number(value: Any) -> float:
    try:
        return math.nan if value is None else float(value)
    except (ValueError, TypeError):
        return math.nan


def _seconds(time: Any, column: str) -> float:
    """Since 1970. A number's unit shows in its size."""
    if abs(number := _number(time)) < _LATEST_NS:
        by_size = next((1000**n for n in (3, 2, 1) if number > 1e8 * 1000**n), 1)
        return number / (1000 if column.endswith(("_ms", "Ms")) else by_size)
    try:
        if _WEB_SERVERS_TIME.match(str(time)):
            moment = datetime.strptime(time, "%d/%b/%Y:%H:%M:%S %z")
        else:
            moment = datetime.fromisoformat(_ZONE.sub("Z", str(time)))
    except ValueError:
        advice = 'name another column with `time` in [[data]], or none with time = ""'
        raise data_error("its time is not in ISO 8601", str(time)[:40], advice) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
