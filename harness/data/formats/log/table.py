"""The rows of a log's calls in order of time, with the logged answers beside them."""

import math
import sqlite3
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness import replies
from harness._util.text import counted, sanitize
from harness.codecs import envelope, fields
from harness.data.formats.base import (
    MOST_ROWS_AT_ONCE,
    OMITS,
    PARAMETERS,
    Pick,
    Table,
    batched,
    rows_per_chunk,
    typed_column,
)
from harness.data.formats.json_lines import KeySurvey
from harness.data.formats.log import steadiness
from harness.data.formats.log.records import files_of
from harness.data.formats.log.shapes.base import Row
from harness.data.formats.log.shapes.finding import MISFITS, call_ids, find_shape
from harness.data.formats.log.spool import LoggedCall, Spool
from harness.data.formats.tensor_files import V2Requests
from harness.reasons import Reason
from harness.rows import Array, cells, data_error, from_values, value_bytes
from harness.target.data import LOG_KEYS, Data

_PLACE, _REPLY = "log.place", "reply."
_SAMPLED_CALLS, _SURVEYED_ROWS = 256, 64
_READING = {*LOG_KEYS, "columns", "label", "batch_axis", "encoding", "separator", "max_row_mb"}
_latest: dict[object, "LogTable"] = {}


@dataclass(frozen=True)
class LoggedCalls:
    """An entry for each call that is used, in order of time. A call's rows follow one another."""

    times: Array | None
    """Seconds since 1970, or None for a log without times."""
    row_counts: Array
    first_rows: Array
    """The place in the table of each call's first row."""
    latencies_s: Array
    """NaN where none was logged."""
    sampling_rate: float | None
    """The share of production's calls that the log says it holds."""
    whole_seconds: bool
    """Whether the times lack fractions, so that calls which share one did not arrive together."""

    def rows_of(self, calls: Array) -> Array:
        """The places in the table of these calls' rows."""
        counts = self.row_counts[calls].astype(np.int64)
        starts = self.first_rows[calls] - (np.cumsum(counts) - counts)
        return np.asarray(np.repeat(starts, counts) + np.arange(counts.sum()))


def open_log(spec: Data) -> "LogTable":
    """The latest log is kept, since a command opens its data several times."""
    states = [
        (file.absolute(), (s := file.stat()).st_mtime_ns, s.st_size) for file in files_of(spec)
    ]
    key = hash(tuple(states)), spec.model_dump_json(include=_READING)
    if (table := _latest.get(key)) is None:
        _latest.clear()
        try:
            table = _latest[key] = LogTable(spec)
        except sqlite3.Error as error:
            advice = "set TMPDIR to a folder with room for about three times the log"
            raise data_error(f"cannot sort {spec.file} ({error})", advice=advice) from None
    return table


class LogTable(Table):
    def __init__(self, spec: Data) -> None:
        self._spec, self._spool = spec, Spool(spec)
        for key in ("request", "reply", "time", "status", "latency"):
            if (path := getattr(spec, key)) and key not in self._spool.reader.chosen:
                raise data_error(f"{spec.file} has no column {path!r}, which `{key}` names")
        sample = self._sample()
        self.shape = find_shape(sample, spec)
        self._tensors, self._survey = V2Requests(spec), KeySurvey()
        self._has_tensors, self._has_labels = self.shape.has_tensors, False
        self._unused = dict.fromkeys(self.shape.beside(sample[0].reply), "it is beside the answers")
        self._usual_inputs, self._replied = self._usual_names(sample)
        self._versions, self._repeats = steadiness.Versions(sample), steadiness.RepeatedRequests()
        self._always_sent: set[str] | None = None
        self.calls = self._decode_all()
        self.count = int(self.calls.row_counts.sum())
        self._optional = [n for n in self._survey.keys if n not in (self._always_sent or ())]
        if not self.count:
            raise data_error(f"{spec.file} has no call to use{self._left_out()}")
        seen = list(self._sightings())
        del self._repeats
        left = steadiness.not_answers(seen, self._versions) if self._replied else {}
        self._unused |= left
        self.outputs = list(self._judged(seen, set(left)))
        """The paths, in a row's answer, of the fields that become `expected`."""
        self.is_whole = self.outputs == self._replied
        changes = list(steadiness.changes(seen, self.outputs, self._versions, self.calls.times))
        self.doubt = next((n for n in changes if n.code == steadiness.TWO_MODELS), None)
        """Why the replies are not used, if they cannot all be right for one model."""
        self.notes = tuple(note.within(spec.file.name) for note in (*self._choices(), *changes))
        self._answers = {} if self.doubt else {name: _REPLY + name for name in self.outputs}
        tensors = self._tensors.inputs()
        self._inputs = [tensor.name for tensor in tensors] or list(self._survey.keys)
        label = [spec.label] if spec.label and self._has_labels else []
        self.names = [*self._inputs, *self._answers.values(), *label, _PLACE]
        ignore = (*self._answers.values(), _PLACE)
        self.keys = {"expected": self._answers or None, "ignore": ignore, "row_name": _PLACE}
        self.keys |= {"inputs": tensors} if tensors else {}

    def chunks(self, size: int, pick: Pick | None = None) -> Iterator[dict[str, Array]]:
        size = min(size, rows_per_chunk(self.largest_row)) if pick else size
        for some in batched(self._rows(pick), size):
            places, rows, answers, labels = zip(*some, strict=True)
            if self._has_tensors:
                names = self._inputs + [PARAMETERS] * self._tensors.has_parameters
                columns = {name: from_values([row.get(name) for row in rows]) for name in names}
            else:
                listed = [list(map(row.get, self._inputs)) for row in rows]
                columns = self._survey.columns(listed, self._inputs)
                for name in self._optional:
                    columns[OMITS + name] = np.array([r.get(name, 0) is not None for r in rows])
            if self._answers:
                judged = [
                    {c: envelope.gather(a, f"{path}?") for path, c in self._answers.items()}
                    for a in answers
                ]
                columns |= replies.dataframe_json(judged, ()).outputs
            if self._has_labels:
                columns[self._spec.label or ""] = typed_column(labels, None)
            yield columns | {_PLACE: np.array(places, object)}

    def _rows(self, pick: Pick | None) -> Iterator[tuple[str, Row, Row, Any]]:
        held, firsts = -1, self.calls.first_rows
        for start in range(0, len(pick.rows) if pick else self.count, MOST_ROWS_AT_ONCE):
            end = start + MOST_ROWS_AT_ONCE
            wanted = pick.rows[start:end] if pick else np.arange(start, min(end, self.count))
            calls = np.searchsorted(firsts, wanted, "right") - 1
            for call, n in zip(calls.tolist(), (wanted - firsts[calls]).tolist(), strict=True):
                if call != held:
                    held, (place, _, rows, answers, labels) = call, self._spool.kept(call)
                yield place, rows[n], answers[n], labels[n]

    def _sample(self) -> list[LoggedCall]:
        if first := next(self._spool.calls(32), None):
            fitting = max(8, rows_per_chunk(value_bytes(list(first[1])) // 8))
            calls = self._spool.calls(min(_SAMPLED_CALLS, fitting))
            return [call for _, call in calls] or [first[1]]
        advice = "see `request`, `status`, `route`, `since` and `until` in [[data]]"
        raise data_error(f"{self._spec.file} has no call to use{self._left_out()}", advice=advice)

    def _usual_names(self, sample: Sequence[LoggedCall]) -> tuple[set[str], list[str]]:
        """The inputs that most calls have, and the outputs that most replies have."""
        inputs, outputs, spec = Counter[str](), Counter[str](), self._spec
        for call in sample:
            with suppress(*MISFITS):
                rows = self.shape.rows(call.request, spec, V2Requests(spec))
                inputs.update(rows[0].keys() - {PARAMETERS})
                if call.reply is not None:
                    outputs.update(list(self.shape.answers(call.reply, len(rows), spec)[0]))
        rare = [name for name in outputs if outputs[name] < 0.9 * max(outputs.values())]
        self._unused |= dict.fromkeys(rare, "some replies lack it")
        usual = {name for name in inputs if 2 * inputs[name] > max(inputs.values())}
        return usual, [name for name in outputs if name not in rare]

    def _decode_all(self) -> LoggedCalls:
        times, counts, latencies, waiting = array("d"), array("i"), array("f"), list[Row]()
        spool, largest_answer = self._spool, 0
        for time, call in spool.calls():
            if self._replied and call.reply is None:
                spool.left_out["calls without a reply"] += 1
                continue
            try:
                rows, answers = self._decoded(call)
            except MISFITS:
                spool.left_out["bodies of another form"] += 1
                continue
            is_each = isinstance(call.label, list) and len(call.label) == len(rows)
            labels = call.label if is_each else [call.label if len(rows) == 1 else None] * len(rows)
            self._has_labels |= call.label is not None
            spool.keep((call.place, call_ids(call.request), rows, answers, labels))
            self._repeats.add(len(times), rows)
            self._versions.add(len(times), call)
            waiting += rows
            sent = set(rows[0]) if self._always_sent is None else self._always_sent
            self._always_sent = sent.intersection(*rows)
            if not times or len(waiting) >= min(_SURVEYED_ROWS, rows_per_chunk(self.largest_row)):
                largest_answer = max(largest_answer, value_bytes(answers[0]))
                self._measure(waiting, largest_answer)
            times.append(time)
            counts.append(len(rows))
            latencies.append(call.latency_s)
        self._measure(waiting, largest_answer)
        at, sizes = np.frombuffer(times), np.frombuffer(counts, np.intc)
        if len(known := at[np.searchsorted(at, -math.inf, "right") :]):
            at[: len(at) - len(known)] = known[0]
        return LoggedCalls(
            at if len(known) else None,
            sizes,
            np.cumsum(sizes, dtype=np.int64) - sizes,
            np.frombuffer(latencies, np.float32),
            None if math.isnan(spool.sampling_rate) else spool.sampling_rate,
            bool(len(known)) and not (known % 1).any(),
        )

    def _decoded(self, call: LoggedCall) -> tuple[list[Row], list[Row]]:
        rows = self.shape.rows(call.request, self._spec, self._tensors)
        if 2 * len(self._usual_inputs & rows[0].keys()) < len(self._usual_inputs):
            raise ValueError("its rows have other inputs")
        if not self._replied:
            return rows, [{}] * len(rows)
        answers = self.shape.answers(call.reply, len(rows), self._spec)
        return rows, [{name: answer[name] for name in self._replied} for answer in answers]

    def _measure(self, rows: list[Row], answer_bytes: int) -> None:
        if rows:
            size = max(map(value_bytes, rows)) if self._has_tensors else self._survey.add(rows)
            self.largest_row = max(self.largest_row, size + answer_bytes)
            rows.clear()

    def _sightings(self) -> Iterator[steadiness.Seen]:
        held = -1
        for call, n in self._repeats.sample(max(64, 2 * rows_per_chunk(self.largest_row))):
            if call != held:
                held, (_, ids, rows, answers, _) = call, self._spool.kept(call)
            row = (
                {k: cells(v[np.newaxis])[0] for k, v in rows[n].items()}
                if self._has_tensors
                else rows[n]
            )
            yield steadiness.Seen(call, n, self._repeats.key(rows[n]), ids | row, answers[n])

    def _judged(self, seen: Sequence[steadiness.Seen], left: set[str]) -> Iterator[str]:
        """An output stays whole, unless some of the fields within it are no answers."""
        for name in self._replied:
            found = (fields.leaves({name: each.answer[name]}) for each in seen)
            paths = list(dict.fromkeys(path for leaves in found for path in leaves))
            if left.isdisjoint(paths):
                yield name
                continue
            outer = {path.rpartition("[]")[0] for path in paths}  # An empty list has no fields.
            yield from (path for path in paths if path not in left | outer)

    def _left_out(self) -> str:
        counts = [f"{what} ({count:,})" for what, count in self._spool.left_out.items()]
        return f"; left out: {', '.join(counts)}" if counts else ""

    def _choices(self) -> Iterator[Reason]:
        spool, reader = self._spool, self._spool.reader
        columns = [f"{k} in `{reader.chosen[k]}`" for k in LOG_KEYS if k in reader.chosen]
        how = reader.preset or f"a log, with the {sanitize(', '.join(columns), 300)}"
        used = f"{counted(len(self.calls.row_counts), 'call')} with {counted(self.count, 'row')}"
        yield Reason("log", f"read as {how}; using {used}{self._left_out()}")
        if len(spool.routes) > 1:
            others = ", ".join(route for route in spool.routes[:6] if route != spool.route)
            quote = sanitize(f"{spool.route}, and not {others}", 300)
            yield Reason("log-route", "the route is", quote, advice="`route` picks another")
        if unused := self._unused:
            listing = sanitize(", ".join(f"{path} ({why})" for path, why in unused.items()), 900)
            yield Reason("log-fields", f"of the logged replies, these are not compared: {listing}")
        if self._optional:
            sentence = "some requests lack an input, which is left out where the encoding allows"
            yield Reason("log-gaps", sentence)
        if not self.outputs:
            yield Reason("log-no-answers", "no logged reply holds an answer to compare with")
        if reader.credentials:
            names = sanitize(", ".join(sorted(reader.credentials)), 200)
            advice = "list one under `columns` if it is an input"
            yield Reason("log-credentials", f"left out as credentials: {names}", advice=advice)
