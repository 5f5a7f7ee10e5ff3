"""The table of protocols. Shared code looks facts up here, and never names a protocol itself."""

from dataclasses import dataclass
from typing import Literal

Protocol = Literal[
    "v2-rest", "v2-grpc", "seldon-rest", "seldon-grpc", "dataframe", "mlflow", "v1-rest",
    "raw", "multipart", "json", "csv", "json-lines", "form", "embeddings", "rerank",
]  # fmt: skip
ReplyFormat = Literal["json", "json-lines", "csv", "text"]


@dataclass(frozen=True)
class Traits:
    family: str
    """Protocols of one family carry the same messages over different transports."""
    transport: Literal["http", "grpc"]
    """Also the scheme of its URLs, with an `s` added for TLS."""
    codec: str
    """The import path of its subclass of `Codec`."""
    encodings: tuple[str, ...]
    client: str = "harness.clients.base:Client"
    """Only a protocol that makes calls of its own, such as for metadata, needs a subclass."""
    discovery: str = "harness.init.discovery.base:Discovery"
    """How `harness init` recognises it."""
    optional_encodings: tuple[str, ...] = ()
    """Those that a sound server may lack, which are tested only if the target lists them."""
    one_row_encodings: tuple[str, ...] = ()
    """Those whose request has no place for a second row."""
    needs_model: bool = False
    """Whether requests name the model."""
    takes_gateway: bool = True
    takes_tags: bool = True
    """Whether a request has a place for tags."""
    envelope_keys: tuple[str, ...] = ()
    """Which of `request_path`, `request_fields`, `column_paths` and `reply_format` apply."""
    reply_format: ReplyFormat = "json"
    """Where the endpoint names none. Only a protocol that takes `reply_format` can have another."""
    declares_datatypes: bool = False
    """Whether a reply states its datatypes. Otherwise they are an accident of decoding."""
    can_stream: bool = False
    """Whether the target's `[stream]` applies to it."""

    @property
    def default_encodings(self) -> tuple[str, ...]:
        return tuple(name for name in self.encodings if name not in self.optional_encodings)


WHOLE_MESSAGES = ("binData", "strData", "jsonData")
"""Seldon's payloads that are not arrays."""
_OTHER_FRAMES = ("list", "split", "dict", "index", "values", "column")
_ONE_JSON_ROW = ("record", "row", "value")
_OWN_SHAPE = ("request_path", "request_fields", "reply_format")


def _body(name: str, stem: str, *encodings: str, keys: tuple[str, ...] = _OWN_SHAPE) -> Traits:
    """A route of the user's own, whose request is not one JSON document."""
    return Traits(
        family="bodies",
        transport="http",
        codec=f"harness.clients.bodies:{stem}Codec",
        discovery=f"harness.init.discovery.bodies:{stem}Discovery",
        encodings=encodings,
        optional_encodings=encodings[1:],
        one_row_encodings=_ONE_JSON_ROW,
        takes_gateway=False,
        takes_tags=False,
        envelope_keys=keys,
        reply_format="csv" if name == "csv" else "json-lines" if name == "json-lines" else "json",
    )


# `init` tries a route in this order. A server of raw files may take JSON for a file as well.
TRAITS: dict[Protocol, Traits] = {
    "v2-rest": Traits(
        family="v2",
        transport="http",
        codec="harness.clients.v2.rest:V2RestCodec",
        client="harness.clients.v2:V2RestClient",
        discovery="harness.init.discovery.v2:V2RestDiscovery",
        encodings=("json", "binary"),
        optional_encodings=("binary",),
        needs_model=True,
        declares_datatypes=True,
        can_stream=True,
    ),
    "v2-grpc": Traits(
        family="v2",
        transport="grpc",
        codec="harness.clients.v2.grpc:V2GrpcCodec",
        client="harness.clients.v2:V2GrpcClient",
        discovery="harness.init.discovery.v2:V2GrpcDiscovery",
        encodings=("typed", "raw"),
        needs_model=True,
        declares_datatypes=True,
        can_stream=True,
    ),
    "seldon-rest": Traits(
        family="seldon",
        transport="http",
        codec="harness.clients.seldon.codec:SeldonRestCodec",
        client="harness.clients.seldon:SeldonClient",
        discovery="harness.init.discovery.seldon:SeldonRestDiscovery",
        encodings=("ndarray", "tensor", "tftensor", *WHOLE_MESSAGES),
        # tftensor needs TensorFlow in the server.
        optional_encodings=("tftensor", *WHOLE_MESSAGES),
        one_row_encodings=WHOLE_MESSAGES,
    ),
    "seldon-grpc": Traits(
        family="seldon",
        transport="grpc",
        codec="harness.clients.seldon.codec:SeldonGrpcCodec",
        client="harness.clients.seldon.client:SeldonGrpcClient",
        discovery="harness.init.discovery.seldon:SeldonGrpcDiscovery",
        encodings=("ndarray", "tensor", "tftensor", *WHOLE_MESSAGES),
        optional_encodings=("tftensor", *WHOLE_MESSAGES),
        one_row_encodings=WHOLE_MESSAGES,
    ),
    "dataframe": Traits(
        family="dataframe",
        transport="http",
        codec="harness.clients.json.dataframe:DataFrameCodec",
        client="harness.clients.json.dataframe_client:DataFrameClient",
        discovery="harness.init.discovery.dataframe:DataFrameDiscovery",
        encodings=("dict", "list", "records", "split", "index"),
        # An app reads only the orients that its author chose.
        optional_encodings=("list", "records", "split", "index"),
        takes_gateway=False,
    ),
    "mlflow": Traits(
        family="mlflow",
        transport="http",
        codec="harness.clients.json.mlflow:MlflowCodec",
        discovery="harness.init.discovery.mlflow:MlflowDiscovery",
        encodings=("dataframe_split", "dataframe_records", "instances", "inputs", "values"),
        # The model's signature decides which of these reach it in a form that it can read.
        optional_encodings=("dataframe_records", "instances", "inputs", "values"),
        takes_gateway=False,
        takes_tags=False,
        envelope_keys=("request_fields",),
    ),
    "v1-rest": Traits(
        family="v1",
        transport="http",
        codec="harness.clients.json.v1:V1Codec",
        client="harness.clients.json.v1_client:V1Client",
        discovery="harness.init.discovery.v1:V1Discovery",
        encodings=("instances", "values", "records", "inputs"),
        # KServe hands the body to the model's own code, which usually reads one form.
        optional_encodings=("values", "records", "inputs"),
        needs_model=True,
        takes_gateway=False,
        takes_tags=False,
        envelope_keys=("request_fields",),
    ),
    "raw": _body("raw", "Raw", "value", keys=("reply_format",)),
    "multipart": _body("multipart", "Multipart", "record", "header"),
    "json": Traits(
        family="json",
        transport="http",
        codec="harness.clients.json.codec:JsonCodec",
        discovery="harness.init.discovery.json:JsonDiscovery",
        encodings=("records", *_OTHER_FRAMES, *_ONE_JSON_ROW),
        optional_encodings=(*_OTHER_FRAMES, *_ONE_JSON_ROW),
        one_row_encodings=_ONE_JSON_ROW,
        takes_gateway=False,
        takes_tags=False,
        envelope_keys=(*_OWN_SHAPE, "column_paths"),
    ),
    "csv": _body("csv", "Csv", "values", "header", keys=("reply_format",)),
    "json-lines": _body("json-lines", "JsonLines", "records", "values", "column"),
    "form": _body("form", "Form", "record"),
    "embeddings": Traits(
        family="embeddings",
        transport="http",
        codec="harness.clients.json.retrieval:EmbeddingsCodec",
        discovery="harness.init.discovery.retrieval:EmbeddingsDiscovery",
        encodings=("input", "inputs"),
        optional_encodings=("inputs",),
        takes_gateway=False,
        takes_tags=False,
        envelope_keys=("request_fields",),
    ),
    "rerank": Traits(
        family="rerank",
        transport="http",
        codec="harness.clients.json.retrieval:RerankCodec",
        discovery="harness.init.discovery.retrieval:RerankDiscovery",
        encodings=("documents", "texts"),
        optional_encodings=("texts",),
        one_row_encodings=("documents", "texts"),
        takes_gateway=False,
        takes_tags=False,
        envelope_keys=("request_fields",),
    ),
}
PROTOCOLS = tuple(TRAITS)
ENCODINGS = {protocol: traits.encodings for protocol, traits in TRAITS.items()}
