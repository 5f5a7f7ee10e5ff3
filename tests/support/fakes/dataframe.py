"""A DataFrame JSON server for the fake model. It shares no codec with the harness.

Flags plant faults, or choose among behaviours that are legal; tests/proof/test_dataframe.py
says which is which.
"""

import json
import time

from tests.support.fakes.model import BadInput
from tests.support.fakes.serving import Hangup, Reply, json_reply

KEY = "frame-key-5f1c"
_PROBE_COLUMNS = ("value", "pause", "fail")
# Flags that add a key to the endpoint in the target file.
_DECLARED = {
    "all_orients": ("encodings", ["dict", "list", "records", "split", "index"]),
    "declares_key": ("auth", {"api_key_env": "FRAME_KEY", "api_key_header": "authorization"}),
    "nested_reply": ("reply_path", "result.scores"),
}


class Failure(Exception):
    """The model's own crash."""


class DataFrame:
    def __init__(self, model):
        self.model, self.has = model, model.has
        self._has_refused = False

    def declares(self, urls):
        """Keys to add to the target file, given the url of each protocol served."""
        probes = [
            {
                "kind": f"dataframe-{kind}",
                "endpoints": [
                    {"protocol": "dataframe", "url": f"{urls['dataframe']}/probe/{kind}"}
                ],
            }
            for kind in ("echo", "stream")
        ]
        routes = {"other_paths": ["/predict"], "stream_path": "/predict_stream"}
        own = {key: value for flag, (key, value) in _DECLARED.items() if self.has(flag)}
        endpoints = [
            {"protocol": protocol, "url": url} | (own if protocol == "dataframe" else {})
            for protocol, url in urls.items()
        ]
        return {"dataframe": routes, "probes": probes} | ({"endpoints": endpoints} if own else {})

    def rest(self, call):
        path = call.path.partition("?")[0]
        streams, probes = path.endswith("stream"), "/probe/" in path
        is_open = probes or (streams and self.has("open_stream")) or not self.has("keyed")
        if not is_open and call.headers.get("authorization") != KEY:
            return json_reply({"error": "no key"}, 403)
        if self._has_refused and self.has("wedges"):
            return json_reply({"error": "stuck"}, 500)
        try:
            labels, columns = self._frame(call.body, _PROBE_COLUMNS if probes else None)
            answers = self._echoes(columns) if probes else self._scores(columns, path)
            if streams:
                return self._stream(labels, answers)
            reply = self._document(labels, list(answers))
        except BadInput as error:
            return self._refusal(str(error))
        except Failure:
            return json_reply({"error": "crashed"}, 200 if self.has("hides_failure") else 500)
        tags = self.model.tags(json.loads(call.headers.get("x-tags", "{}")))
        kind = "text/plain" if self.has("plain_text") else "application/json"
        kind = "Application/vnd.frame+JSON; charset=utf-8" if self.has("vendor_type") else kind
        return json_reply(reply, **{"x-tags": json.dumps(tags), "content-type": kind})

    def _refusal(self, reason):
        self._has_refused = True
        if self.has("error_pages"):
            return Reply(400, b"<h1>Bad Request</h1>", {"content-type": "text/html"})
        if self.has("silent_errors"):
            return Reply(400)
        if self.has("text_errors"):
            return Reply(422, reason.encode(), {"content-type": "text/plain"})
        if self.has("details_succeed"):
            return json_reply({"detail": [reason]})
        status = 200 if self.has("errors_succeed") else 500 if self.has("errors_crash") else 400
        return json_reply({"error": reason}, status)

    def _frame(self, body, names):
        """Row labels, and lists of values by column name."""
        try:
            orient = self._orient(frame := json.loads(body), names or self.model.columns)
            labels, rows = _READERS[orient](frame)
            if orient != "dict" and self.has("dict_only"):
                raise BadInput("send the orient dict")
            if orient == "records" and self.has("reverses_records"):
                rows.reverse()
            if self.has("sorts_labels_as_text") or self.has("sorts_labels"):
                key = str if self.has("sorts_labels_as_text") else lambda s: (len(s), s)
                rows = [rows[labels.index(label)] for label in sorted(labels, key=key)]
            names = rows[0] if rows else names or self.model.columns
            return labels, {name: [row[name] for row in rows] for name in names}
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise BadInput(f"not a frame: {error!r}") from None

    def _orient(self, frame, names):
        if isinstance(frame, list):
            return "records"
        if "columns" in frame:
            return "split"
        if not any(name in frame for name in names):
            return "index"
        return "list" if isinstance(next(iter(frame.values())), list) else "dict"

    def _scores(self, columns, path):
        cells = [cell for column in columns.values() for cell in column]
        if not cells and self.has("refuses_empty"):
            raise BadInput("no rows")
        if None in cells and self.has("refuses_nulls"):
            raise BadInput("a value is null")
        if (not cells and self.has("empty_crashes")) or (
            None in cells and self.has("null_crashes")
        ):
            raise Failure
        if not cells and self.has("empty_gets_a_row"):
            return [0.5]
        if self.has("fills_absent"):
            count = len(next(iter(columns.values())))
            columns = {name: columns.get(name, [None] * count) for name in self.model.columns}
        scores = self.model.predict(columns)
        is_off = (
            (path == "/predict" and self.has("routes_differ"))
            or (path.endswith("stream") and self.has("stream_differs"))
            or (len(scores) == 1 and None in cells and self.has("lone_null_differs"))
        )
        return [score / 2 for score in scores] if is_off else scores

    def _echoes(self, columns):
        for value, pause, fail in zip(*(columns[name] for name in _PROBE_COLUMNS), strict=True):
            time.sleep(0 if self.has("never_pauses") else pause)
            if fail:
                raise Failure
            if self.has("guesses_types") and isinstance(value, str) and value.isdigit():
                value = int(value)
            yield float(value) if type(value) is int and self.has("all_floats") else value

    def _document(self, labels, answers):
        if self.has("drops_a_row"):
            answers = answers[:-1]
        if self.has("bare_nan"):
            answers = [float("nan")] * len(answers)
        if not self.has("keeps_labels"):
            labels = [str(row) for row in range(len(answers))]
        if self.has("bare_list"):
            return answers
        if self.has("record_replies"):
            return {"predictions": [{"score": answer} for answer in answers]}
        if self.has("split_replies"):
            return {"index": labels, "columns": ["score"], "data": [[a] for a in answers]}
        if self.has("frame_replies"):
            return {"predictions": {"score": dict(zip(labels, answers, strict=True))}}
        by_label = {label: [answer] for label, answer in zip(labels, answers, strict=False)}
        if self.has("sorted_keys"):
            by_label = dict(sorted(by_label.items()))
        if self.has("nested_reply"):
            return {"result": {"scores": by_label}, "took_ms": 1}
        return {"predictions": by_label}

    def _stream(self, labels, answers):
        chunks = self._chunks(labels, answers)
        if self.has("buffers"):
            chunks = iter([b"".join(chunks)])
        if self.has("splits_lines"):
            chunks = (piece for chunk in chunks for piece in (chunk[:7], chunk[7:]) if piece)
        return Reply(200, chunks, {"content-type": "application/x-ndjson"})

    def _chunks(self, labels, answers):
        end = b"\r\n\n" if self.has("blank_lines") else b"\n"
        try:
            for position, line in enumerate(self._lines(labels, answers), 1):
                is_last = position == len(labels)
                if is_last and self.has("stream_cut"):
                    raise Hangup
                if not (is_last and self.has("stream_short")):
                    text = json.dumps(line).encode()
                    yield text if is_last and self.has("no_last_newline") else text + end
        except Failure:
            if self.has("error_line"):
                yield b'{"error": "crashed"}\n'
            elif not self.has("hides_failure"):
                raise Hangup from None

    def _lines(self, labels, answers):
        if self.has("rows_per_line") and isinstance(answers, list):
            for start in range(0, len(labels), 5):
                yield self._document(labels[start : start + 5], answers[start : start + 5])
            return
        pairs = zip(labels, answers, strict=False)
        if self.has("lines_out_of_order") and isinstance(answers, list):
            pairs = reversed(list(pairs))
        for label, answer in pairs:
            if self.has("bare_lines"):
                yield answer
            elif self.has("record_lines"):
                yield {"score": answer}
            else:
                yield self._document([label], [answer])


def _read_dict(frame):
    labels = list(dict.fromkeys(label for column in frame.values() for label in column))
    return labels, [{name: frame[name][label] for name in frame} for label in labels]


def _read_records(rows):
    return [str(row) for row in range(len(rows))], rows


def _read_table(names, table):
    return _read_records([dict(zip(names, row, strict=True)) for row in table])


_READERS = {
    "dict": _read_dict,
    "records": _read_records,
    "index": lambda frame: (list(frame), list(frame.values())),
    "list": lambda frame: _read_table(frame, zip(*frame.values(), strict=True)),
    "split": lambda frame: (
        [str(label) for label in frame["index"]],
        _read_table(frame["columns"], frame["data"])[1],
    ),
}
