"""How `init` finds the format of a route's replies. A content type alone often misleads."""

from contextlib import suppress

from harness.clients import Client
from harness.clients.batching import largest_group, one_batch
from harness.codecs import strict_json
from harness.codecs.bodies import media_type
from harness.codecs.fields import flat_values
from harness.codecs.reply_formats import answers_in
from harness.data import Dataset
from harness.errors import MalformedReply
from harness.exchange import Response
from harness.target.model import Limits

_ROWS = 4


def find_reply_format(client: Client, data: Dataset, first: Response) -> str:
    """The strictest format that all of a few replies have. `first` answers the first row."""
    declared, limits = media_type(first.headers.get("content-type", "")), client.target.limits
    is_json = declared == "application/json" and first.body.lstrip().startswith((b"{", b"[", b'"'))
    if is_json and client.endpoint.traits.reply_format == "json":
        return "json"
    # The answer to one row, such as `0.5`, may be valid in every format.
    rows = data.stratified(_ROWS, 0)
    parts = [rows.take([place]) for place in range(len(rows))]
    parts += [] if client.codec.takes_one_row else [one_batch(largest_group(data), _ROWS - 1)]
    replies = [(client.send(client.prepare(part)), len(part)) for part in parts]
    bodies = [(first.body, 1), *((reply.body, count) for reply, count in replies if reply.ok)]
    is_csv = declared.endswith("/csv")
    for name in ("csv",) if is_csv else ("json", "json-lines", "csv", "text"):
        with suppress(MalformedReply):
            shown = [_has_format(name, body, count, limits) for body, count in bodies]
            if is_csv or all(shown) or (name == "csv" and shown[-1] and bodies[-1][1] > 1):
                return name
    return client.endpoint.traits.reply_format


def _has_format(name: str, body: bytes, row_count: int, limits: Limits) -> bool:
    if name == "json":
        strict_json.parse(body, limits)
        return True
    if name == "json-lines" and b"\n" not in body and row_count == 1:
        return _has_format("json", body, row_count, limits)
    if name != "json-lines" and body.lstrip().startswith((b"{", b"[{")):
        return False  # This is broken JSON, which must not pass as text.
    answers = answers_in(body, name, row_count, limits)
    if name == "json-lines":
        return len(answers) == row_count or row_count == 1
    # Any sentence is valid CSV, so only numbers or a header show that it is meant so.
    is_table = any(not isinstance(value, str) for value in flat_values(answers))
    is_one_line = b"\n" not in body.strip() and len(answers) == row_count > 1
    return name == "text" or is_table or is_one_line
