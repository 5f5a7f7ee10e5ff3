"""Any JSON server. The endpoint says where the rows go and where the answers are."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import orjson

from harness import payloads, replies
from harness.clients.codec import Codec
from harness.codecs import envelope, fields, outputs, reply_formats, strict_json
from harness.codecs.outputs import UNNAMED, Prediction
from harness.data import Dataset
from harness.errors import MalformedReply, shown_by
from harness.exchange import Request, Response
from harness.payloads import Tags
from harness.rows import Array, Rows, cells

Labels = Sequence[str | int]


class JsonCodec(Codec):
    """The `json` protocol, and what every other JSON protocol shares."""

    has_free_replies = True
    presets: ClassVar[Mapping[str, tuple[str, str]]] = {}
    """For a protocol that fixes them: each encoding's key in the request, and its layout."""
    reads_nan: ClassVar[bool] = False
    """Whether a reply may hold the bare NaN and Infinity that JSON itself lacks."""
    answers_bare: ClassVar[bool] = True
    """Whether a server that takes one row may leave the list or frame out of its reply."""
    reads_quoted: ClassVar[bool] = True
    """Whether the JSON of a reply may come inside a string."""

    @property
    def path(self) -> str:
        """The route that predicts."""
        return self.url_path or "/"

    def frame(
        self,
        rows: Rows,
        orient: str,
        *,
        labels: Labels | None = None,
        path: str | None = None,
        omits: Mapping[str, Array] | None = None,
    ) -> Request:
        """A request in this encoding to the endpoint's route, or to another on its host."""
        key, layout = self._place(orient)
        value = payloads.json_rows(self._spell_bytes(rows), layout, labels=labels, omits=omits)
        paths, constants = self.endpoint.column_paths, self.endpoint.request_fields
        if paths and layout == "records":
            value = [envelope.spread(record, paths, "", {}) for record in value]
        if paths and layout in ("record", "list"):
            body = orjson.dumps(envelope.spread(value, paths, key, constants))
        else:
            body = orjson.dumps(envelope.wrap(value, key, constants))
        route = (path or self.path) + self.query
        own = (v for n, v in self.endpoint.headers.items() if n.lower() == "content-type")
        kind = next((each for each in own if "json" in each), "application/json")
        return Request(route, body, {"content-type": kind})

    def document(self, response: Response) -> Any:
        """The JSON of a reply, whatever its status. Any other format is read as JSON too."""
        return self._document(response, (response.request and response.request.row_count) or 1)

    def free_reply(self, response: Response) -> Any:
        return self.document(response)

    def _document(self, response: Response, row_count: int) -> Any:
        name, limits = (
            self.endpoint.reply_format or self.endpoint.traits.reply_format,
            self.target.limits,
        )
        with shown_by(response.exchange):
            if name == "json":
                document = strict_json.parse(response.body, limits, allow_nan=self.reads_nan)
                return reply_formats.unquoted(document, limits) if self.reads_quoted else document
            answers = reply_formats.answers_in(response.body, name, row_count, limits)
            for answer in answers if name == "json-lines" else ():
                replies.refuse_error_object(answer)
        return answers[0] if self._sends_bare_row and len(answers) == 1 else answers

    @property
    def _sends_bare_row(self) -> bool:
        return self.endpoint.encodings[0] in self.endpoint.traits.one_row_encodings

    def sends_names(self, data: Dataset, encoding: str) -> bool:
        is_named = self._place(encoding)[1] not in payloads.UNNAMED_LAYOUTS
        return is_named and super().sends_names(data, encoding)

    @property
    def _replies_with_rows(self) -> bool:
        # A frame has rows, whatever `batch_axis` says of the model behind it.
        return True

    def _place(self, encoding: str) -> tuple[str, str]:
        return self.presets.get(encoding, (self.endpoint.request_path, encoding))

    def _spell_bytes(self, rows: Rows) -> Rows:
        return payloads.with_bytes_as(rows, lambda raw: base64.b64encode(raw).decode())

    def _encode(self, data: Dataset, encoding: str, tags: Tags, request_id: str | None) -> Request:
        return self.frame(data.rows, encoding, omits=data.omits)

    def _decode(self, response: Response, row_count: int) -> Prediction:
        document = self._document(response, row_count)
        replies.refuse_error_object(document)
        prediction = self._answers(document, range(row_count), self.endpoint.reply_path)
        for name, promised in (self.target.tags.expected if self.target.tags else {}).items():
            column = prediction.outputs.pop(name, None)
            if (value := envelope.find(document, name)) is not envelope.ABSENT:
                prediction.tags[name] = value
            elif column is not None:  # Each row has the field, and one that differs must show.
                prediction.tags[name] = next((v for v in cells(column) if v != promised), promised)
        return prediction

    def _left_out(self, decoded: Prediction, row_count: int) -> dict[str, Any]:
        if (document := decoded.document) is None:
            return super()._left_out(decoded, row_count)
        place = replies.place_of_answers(document, self.endpoint.reply_path)
        if not self._fits_one_row:
            document = replies.as_lists(document, [str(row) for row in range(row_count)])
        answers = envelope.find(document, place)
        names = outputs.wire_names(self.target.outputs) or list(decoded.outputs)
        inner = [name for name in names if envelope.gather(answers, name) is not envelope.ABSENT]
        judged = [f"{place}.{name}" for name in inner] if len(inner) == len(names) else [place]
        rest = envelope.remainder(document, [*judged, *decoded.tags])
        return {} if rest is envelope.ABSENT else fields.leaves(rest)

    def _answers(self, document: Any, labels: Labels, path: str | None) -> Prediction:
        wanted = outputs.wire_names(self.target.outputs)
        prediction = self._columns(document, labels, path, wanted)
        prediction.document = document
        # A lone column is named after its place in the reply, which `outputs` need not know.
        name = self._column_name
        if prediction.outputs.keys() == {name} and wanted and name not in wanted:
            prediction.outputs = {UNNAMED: prediction.outputs[name]}
        return prediction

    def _columns(
        self, document: Any, labels: Labels, path: str | None, wanted: Sequence[str]
    ) -> Prediction:
        if self._sends_bare_row:
            return replies.one_row_json(document, path, wanted)
        try:
            return replies.dataframe_json(document, list(map(str, labels)), path, wanted)
        except MalformedReply:
            # A server that takes a frame of one row may answer with that row's bare answer.
            if self.takes_one_row and self.answers_bare:
                return replies.one_row_json(document, path, wanted)
            raise

    @property
    def _column_name(self) -> str:
        return (self.endpoint.reply_path or "").rpartition(".")[2] or "predictions"
