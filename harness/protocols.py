"""The table of protocols. Shared code looks facts up here, and never names a protocol itself."""

from dataclasses import dataclass
from typing import Literal

Protocol = Literal[
    "v2-rest", "v2-grpc", "seldon-rest", "seldon-grpc", "dataframe", "mlflow", "v1-rest", "json"
]


@dataclass(frozen=True)
class Traits:
    family: str
    """Protocols of one family carry the same messages over different transports."""
    transport: Literal["http", "grpc"]
    """Also the scheme of its URLs, with an `s` added for TLS."""
    client: str
    """The import path of its subclass of `Client`."""
    encodings: tuple[str, ...]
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
    """Which of an endpoint's `request_path` and `request_fields` apply."""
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

TRAITS: dict[Protocol, Traits] = {
    "v2-rest": Traits(
        family="v2",
        transport="http",
        client="harness.clients.v2:V2RestClient",
        encodings=("json", "binary"),
        optional_encodings=("binary",),
        needs_model=True,
        declares_datatypes=True,
        can_stream=True,
    ),
    "v2-grpc": Traits(
        family="v2",
        transport="grpc",
        client="harness.clients.v2:V2GrpcClient",
        encodings=("typed", "raw"),
        needs_model=True,
        declares_datatypes=True,
        can_stream=True,
    ),
    "seldon-rest": Traits(
        family="seldon",
        transport="http",
        client="harness.clients.seldon:SeldonRestClient",
        encodings=("ndarray", "tensor", "tftensor", *WHOLE_MESSAGES),
        # tftensor needs TensorFlow in the server.
        optional_encodings=("tftensor", *WHOLE_MESSAGES),
        one_row_encodings=WHOLE_MESSAGES,
    ),
    "seldon-grpc": Traits(
        family="seldon",
        transport="grpc",
        client="harness.clients.seldon:SeldonGrpcClient",
        encodings=("ndarray", "tensor", "tftensor", *WHOLE_MESSAGES),
        optional_encodings=("tftensor", *WHOLE_MESSAGES),
        one_row_encodings=WHOLE_MESSAGES,
    ),
    "dataframe": Traits(
        family="dataframe",
        transport="http",
        client="harness.clients.dataframe:DataFrameClient",
        encodings=("dict", "list", "records", "split", "index"),
        # An app reads only the orients that its author chose.
        optional_encodings=("list", "records", "split", "index"),
        takes_gateway=False,
    ),
    "mlflow": Traits(
        family="mlflow",
        transport="http",
        client="harness.clients.mlflow:MlflowClient",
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
        client="harness.clients.v1:V1RestClient",
        encodings=("instances", "values", "records", "inputs"),
        # KServe hands the body to the model's own code, which usually reads one form.
        optional_encodings=("values", "records", "inputs"),
        needs_model=True,
        takes_gateway=False,
        takes_tags=False,
        envelope_keys=("request_fields",),
    ),
    "json": Traits(
        family="json",
        transport="http",
        client="harness.clients.json:AnyShapeClient",
        encodings=("records", *_OTHER_FRAMES, *_ONE_JSON_ROW),
        optional_encodings=(*_OTHER_FRAMES, *_ONE_JSON_ROW),
        one_row_encodings=_ONE_JSON_ROW,
        takes_gateway=False,
        takes_tags=False,
        envelope_keys=("request_path", "request_fields"),
    ),
}
PROTOCOLS = tuple(TRAITS)
ENCODINGS = {protocol: traits.encodings for protocol, traits in TRAITS.items()}
