"""One address and the protocol spoken there."""

from contextlib import suppress
from typing import Any, Literal, Self
from urllib.parse import urlsplit

import orjson
from pydantic import Field, JsonValue, field_validator, model_validator

from harness.protocols import ENCODINGS, PROTOCOLS, TRAITS, Protocol, ReplyFormat, Traits
from harness.target.access import Auth, Tls
from harness.target.base import Section, suggestion
from harness.target.seldon import Gateway

__all__ = ["ENCODINGS", "PROTOCOLS", "Endpoint", "Protocol"]


class Endpoint(Section):
    protocol: Protocol
    """What is spoken at this address."""
    url: str
    """`http://` or `https://`, or for gRPC `grpc://` or `grpcs://`. Its path goes in front of every
    route or method, and its query goes with every REST call. For V2, Seldon, `mlflow` and
    `v1-rest`, give the server's root. For the others, give the whole route."""
    name: str = ""
    """Tells apart two endpoints of one protocol. The protocol, if left out."""
    encodings: tuple[str, ...] = ()
    """The forms in which rows are sent. The first that can carry the rows is used where one is
    enough. The protocol's defaults, if left out."""
    request_path: str = ""
    """`json`, `json-lines`: the dotted path to the rows in a request, such as `input.rows`. If left
    out, they are the whole body or line. `multipart`, `form`: the field for a row's one file, or
    its one column."""
    request_fields: dict[str, JsonValue] = Field(default_factory=dict)
    """Constant fields that every JSON request or form has beside the rows. Write a credential as
    `${NAME}`."""
    column_paths: dict[str, str] = Field(default_factory=dict)
    """`json`: for a column that is not a key of its own, its dotted path within a record, such as
    `{ age = "applicant.age" }`. It applies to the encodings `record`, `records` and `list`."""
    reply_format: ReplyFormat | None = None
    """For a route of your own. If left out, `csv` and `json-lines` are answered in kind, and the
    others in JSON."""
    reply_path: str | None = None
    """JSON servers: the dotted path to the answers, in which a number is a place in a list. If left
    out, `predictions` if the reply has it, or else the whole reply."""
    service: Literal["Seldon", "Model"] = "Seldon"
    """Seldon: the external API (`/api/v1.0/predictions`, `Seldon/Predict`), or a bare component
    (`/predict`, `Model/Predict`)."""
    ready_path: str | None = None
    """A path on this host that gives 200 when ready, in place of the protocol's own. A route of
    your own has no other."""
    adapter: str | None = None
    """Tells reports that the protocol comes from this adapter, not from the server itself."""
    headers: dict[str, str] = Field(default_factory=dict)
    """Extra HTTP headers or gRPC metadata. Write the value of a gRPC key that ends in `-bin` in
    Base64. `User-Agent` is `serving-harness/VERSION` unless it is set here."""
    authority: str | None = None
    """The Host header, the gRPC authority, and the name that the server's certificate must bear."""
    proxy: str | None = None
    """An HTTP proxy, such as `http://proxy:3128` or `http://user:${PASSWORD}@proxy:3128`. HTTPS and
    gRPC pass through it by CONNECT. OAuth's `token_url` is reached through it too."""
    tls: Tls | None = None
    """The server is always verified, by default against the system's roots or those of
    `SSL_CERT_FILE` and `SSL_CERT_DIR`. Files are PEM, and a private key has no passphrase."""
    auth: Auth | None = None
    """Credentials. The file names environment variables, never their values."""
    gateway: Gateway | None = None
    """Seldon's gateway routing. It adds `/seldon/NAMESPACE/DEPLOYMENT` to REST paths, and the
    metadata `seldon` and `namespace` to gRPC calls."""

    @property
    def traits(self) -> Traits:
        return TRAITS[self.protocol]

    @property
    def is_grpc(self) -> bool:
        return self.traits.transport == "grpc"

    @property
    def family(self) -> str:
        return self.traits.family

    @model_validator(mode="before")
    @classmethod
    def _fill_from_protocol(cls, table: Any) -> Any:
        if not isinstance(table, dict) or table.get("protocol") not in PROTOCOLS:
            return table
        protocol = table["protocol"]
        return table | {
            "name": table.get("name") or protocol,
            "encodings": table.get("encodings") or TRAITS[protocol].default_encodings,
        }

    @field_validator("url")
    @classmethod
    def _names_a_host(cls, url: str) -> str:
        parts = urlsplit(url)
        if "@" in parts.netloc:
            raise ValueError("keep credentials out of the url; name their variable under `auth`")
        try:
            has_host = parts.hostname and parts.port != 0
        except ValueError:  # Its message would quote the port, which may be part of a secret.
            raise ValueError("its port must be a number up to 65535") from None
        if not has_host:
            raise ValueError("write it like http://host:8080 or grpc://host:8081")
        return url

    @field_validator("proxy")
    @classmethod
    def _is_http_proxy(cls, proxy: str | None) -> str | None:
        if proxy is None:
            return None
        with suppress(ValueError):  # Its message would quote the port, which may be a password.
            parts = urlsplit(proxy)
            is_bare = parts.path in ("", "/") and not (parts.query or parts.fragment)
            if parts.scheme == "http" and parts.hostname and parts.port != 0 and is_bare:
                return proxy
        raise ValueError("write it like http://proxy:3128, with any password percent-encoded")

    @field_validator("request_fields")
    @classmethod
    def _fit_json(cls, fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
        try:
            is_kept = orjson.loads(orjson.dumps(fields)) == fields
        except orjson.JSONEncodeError:
            is_kept = False
        if not is_kept:
            raise ValueError("a request cannot carry nan, inf or an integer of over 64 bits")
        return fields

    @model_validator(mode="after")
    def _fits_protocol(self) -> Self:
        plain, secure = self.traits.transport, f"{self.traits.transport}s"
        scheme = urlsplit(self.url).scheme
        if scheme not in (plain, secure):
            raise ValueError(f"the url of {self.protocol} starts with {plain}:// or {secure}://")
        if self.tls and scheme != secure:
            raise ValueError(f"`tls` needs a url that starts with {secure}://")
        if self.auth and self.auth.aws and self.is_grpc:
            raise ValueError("`auth.aws` signs HTTP requests, and not gRPC calls")
        for key in ("request_path", "request_fields", "column_paths", "reply_format"):
            if getattr(self, key) and key not in self.traits.envelope_keys:
                takers = (name for name, traits in TRAITS.items() if key in traits.envelope_keys)
                raise ValueError(f"{self.protocol} takes no `{key}`; it is for {', '.join(takers)}")
        known = self.traits.encodings
        for encoding in self.encodings:
            if encoding not in known:
                raise ValueError(
                    f"encodings: {self.protocol} has no {encoding!r}; {suggestion(encoding, known)}"
                )
        return self
