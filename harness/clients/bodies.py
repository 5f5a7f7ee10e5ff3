"""Routes whose request is not one JSON document. Their replies are read as those of `json` are."""

from collections.abc import Iterator
from urllib.parse import urlencode

import numpy as np
import orjson

from harness import payloads
from harness.clients.json.codec import JsonCodec
from harness.codecs import bodies, envelope, fields
from harness.codecs.bodies import FormPart
from harness.codecs.tensors import is_text, refuse_where
from harness.data import Dataset
from harness.errors import CannotEncode
from harness.exchange import Request
from harness.payloads import Tags
from harness.rows import Rows, cells


class _BodyCodec(JsonCodec):
    def _post(self, body: bytes, usual_type: str) -> Request:
        """A content type under the endpoint's `headers` replaces the usual one."""
        own = {name.lower(): value for name, value in self.endpoint.headers.items()}
        headers = {"content-type": own.get("content-type", usual_type)}
        return Request(self.path + self.query, body, headers)


class RawCodec(_BodyCodec):
    """The body is the row's one file or text."""

    def _encode(self, data: Dataset, encoding: str, tags: Tags, request_id: str | None) -> Request:
        (name, column), *others = _one_row(data).columns.items()
        if others or column.size != 1:
            names = ", ".join(data.rows.names)
            raise CannotEncode.because(f"a raw body is one value, and a row of {names} has more")
        if isinstance(value := column.item(), bytes):
            return self._post(value, bodies.as_file(name, value, _file_name(data)).media_type)
        unfit = np.full(column.shape, not is_text(value))
        refuse_where(unfit, name, column, "which is neither a file nor text")
        return self._post(value.encode(), "text/plain; charset=utf-8")


class CsvCodec(_BodyCodec):
    def _encode(self, data: Dataset, encoding: str, tags: Tags, request_id: str | None) -> Request:
        return self._post(_csv(data.rows, has_header=encoding == "header"), "text/csv")


class JsonLinesCodec(_BodyCodec):
    def _encode(self, data: Dataset, encoding: str, tags: Tags, request_id: str | None) -> Request:
        path, constants = self.endpoint.request_path, self.endpoint.request_fields
        rows = payloads.json_rows(self._spell_bytes(data.rows), encoding, omits=data.omits)
        lines = (orjson.dumps(envelope.wrap(row, path, constants)) for row in rows)
        return self._post(b"\n".join(lines), "application/jsonlines")


class FormCodec(_BodyCodec):
    """A field for each column that has a value, in a URL-encoded form."""

    def _encode(self, data: Dataset, encoding: str, tags: Tags, request_id: str | None) -> Request:
        parts = [*self._constants(), *self._parts(data)]
        if any(part.file_name for part in parts):
            raise CannotEncode.because("a `form` has no place for a file", advice="use `multipart`")
        body = urlencode([(part.name, part.content) for part in parts]).encode()
        return self._post(body, "application/x-www-form-urlencoded")

    def _constants(self) -> Iterator[FormPart]:
        for name, value in self.endpoint.request_fields.items():
            for each in value if isinstance(value, list) else [value]:
                yield FormPart(name, bodies.as_text(each).encode())

    def _parts(self, data: Dataset) -> Iterator[FormPart]:
        row = _one_row(data).record(0)
        files = [name for name, value in row.items() if isinstance(value, bytes)]
        # `request_path` names the field of the row's one file, or else of its one column.
        renamed = {
            names[0]: self.endpoint.request_path for names in (files, list(row)) if len(names) == 1
        }
        for name, value in row.items():
            field = renamed.get(name) or name
            if name in files:
                yield bodies.as_file(field, value, _file_name(data) if len(files) == 1 else "")
            elif value is not None:
                checked = payloads.json_rows(data.rows.select([name]), "value")
                yield FormPart(field, bodies.as_text(checked).encode())


class MultipartCodec(FormCodec):
    def _encode(self, data: Dataset, encoding: str, tags: Tags, request_id: str | None) -> Request:
        if encoding == "header":
            field, table = self.endpoint.request_path or "file", _csv(data.rows, has_header=True)
            parts = [FormPart(field, table, "rows.csv", "text/csv")]
        else:
            parts = list(self._parts(data))
        body, content_type = bodies.multipart([*self._constants(), *parts])
        return Request(self.path + self.query, body, {"content-type": content_type})


def _one_row(data: Dataset) -> Rows:
    if len(data) != 1:
        raise CannotEncode.because(f"this body holds one row, not {len(data)}", code="one-row-only")
    return data.rows


def _file_name(data: Dataset) -> str:
    return "" if data.row_names is None else str(cells(data.row_names)[0])


def _csv(rows: Rows, *, has_header: bool) -> bytes:
    """Without a header, a vector takes a cell for each of its elements."""
    table = payloads.json_rows(rows, "list").values()
    if has_header:
        return bodies.csv_text([rows.names, *zip(*table, strict=True)])
    return bodies.csv_text(list(fields.flat_values(list(row))) for row in zip(*table, strict=True))
