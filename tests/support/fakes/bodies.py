"""Routes that take a file, a form, CSV or JSON Lines. They read with the standard library alone."""

import csv
import io
import json
import zlib
from email import message_from_bytes, policy
from urllib.parse import parse_qsl

from tests.support.fakes.serving import Reply, http_server, json_reply


def score(content):
    return zlib.crc32(content) % 1000 / 1000


def form_parts(call):
    head = f"content-type: {call.headers['content-type']}\r\n\r\n".encode()
    parts = message_from_bytes(head + call.body, policy=policy.HTTP).get_payload()
    return {part.get_param("name", header="content-disposition"): part for part in parts}


def _typed(call, wanted):
    assert call.headers["content-type"].startswith(wanted)
    return call.body


def _text(text, content_type="text/plain"):
    return Reply(200, text.encode(), {"content-type": content_type})


def _table(call):
    lines = csv.reader(io.StringIO(_typed(call, "text/csv").decode()))
    return [float(a) + 2 * float(b) for a, b in lines]


def _named(content):
    return [
        float(r["a"]) + 2 * float(r["b"]) for r in csv.DictReader(io.StringIO(content.decode()))
    ]


def _upload(call):
    if "photo" not in (parts := form_parts(call)):
        return json_reply({"detail": [{"type": "missing", "loc": ["body", "photo"]}]}, 422)
    photo = parts["photo"]
    assert photo.get_content_type() == "image/jpeg"
    return {"filename": photo.get_filename(), "score": score(photo.get_payload(decode=True))}


def _lines(call):
    rows = map(json.loads, _typed(call, "application/jsonlines").splitlines())
    answers = (json.dumps({"score": r["features"][0] + 2 * r["features"][1]}) for r in rows)
    return _text("\n".join(answers), "application/jsonlines")


def _form(call):
    row = dict(parse_qsl(_typed(call, "application/x-www-form-urlencoded").decode()))
    return float(row["a"]) + 2 * float(row["b"])


def _azure(call):
    rows = json.loads(call.body)["input_data"]["data"]
    return json_reply(json.dumps({"result": [a + 2 * b for a, b in rows]}))


ROUTES = {
    "/raw": lambda call: {"score": score(_typed(call, "image/jpeg"))},
    "/label": lambda call: _text(f"class {score(_typed(call, 'application/x-image'))}, surely\n"),
    "/upload": _upload,
    "/lenient": lambda call: _upload(call) if b"form-data" in call.body else {"score": 0},
    "/csv": lambda call: _text("".join(f"{answer}\n" for answer in _table(call)), "text/csv"),
    "/one-line": lambda call: _text(",".join(map(str, _table(call)))),
    "/csv-to-json": lambda call: {"predictions": _table(call)},
    "/header": lambda call: _text("\n".join(["y", *map(str, _named(call.body))]), "text/csv"),
    "/lines": _lines,
    "/form": _form,
    "/azure": _azure,
    "/csv-file": lambda call: _named(form_parts(call)["table"].get_payload(decode=True)),
    "/with-field": lambda call: _upload(call) if "size" in form_parts(call) else None,
}
_FILE = {"type": "string", "format": "binary"}
_FORMS = {
    "/csv-file": {"table": _FILE},
    "/with-field": {"photo": _FILE, "size": {"enum": ["small", "large"]}},
}


def _documented(fields):
    schema = {"properties": fields, "required": list(fields)}
    return {"post": {"requestBody": {"content": {"multipart/form-data": {"schema": schema}}}}}


def body_server(change=lambda call: call):
    """`change` may alter each call first, which plants a fault."""

    def answer(call):
        if call.path == "/openapi.json":
            return json_reply({"paths": {r: _documented(form) for r, form in _FORMS.items()}})
        if call.method == "GET" or call.path not in ROUTES:
            return Reply(404)
        try:
            reply = ROUTES[call.path](change(call))
        except (AssertionError, AttributeError, LookupError, TypeError, ValueError):
            reply = None
        if reply is None:
            return Reply(400, b"bad request")
        return reply if isinstance(reply, Reply) else json_reply(reply)

    return http_server(answer)
