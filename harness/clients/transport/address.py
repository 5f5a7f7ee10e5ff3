"""Where a server is, how to verify it, and the headers that every request to it carries."""

import base64
import math
import re
import socket
import ssl
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, urlsplit

from harness import __version__
from harness.clients.transport.aws import Signer
from harness.clients.transport.proxy import Proxy, unread_variable_advice
from harness.clients.transport.secrets import hide_query
from harness.clients.transport.tokens import TokenSource
from harness.errors import TargetError, Unreachable
from harness.exchange import Exchange, Request
from harness.reasons import Reason
from harness.target.access import Tls

USER_AGENT = f"serving-harness/{__version__}"
"""Web firewalls refuse a request that has none."""
_HEADER_NAME = re.compile(r"[a-z0-9_.-]+")
_HEADER_VALUE = re.compile(r"([!-~]([ -~]*[!-~])?)?")
_AUTHORITY = re.compile(r"([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d+)?", re.ASCII)


class Address:
    def __init__(
        self,
        whole_url: str,
        name: str,
        *,
        tls: Tls | None = None,
        authority: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """`name` is what messages call it. The names of `headers` are in lower case."""
        url = urlsplit(whole_url)
        self.name, self.tls, self.fixed_headers = name, tls or Tls(), dict(headers or {})
        host_header = self.fixed_headers.pop("host", None)
        self.user_agent = self.fixed_headers.setdefault("user-agent", USER_AGENT)
        self.tokens: TokenSource | None = None
        self.token_headers: dict[str, str] = {}
        """The headers that carry the token, each with the text that goes before it."""
        self.signer: Signer | None = None
        self.proxy: Proxy | None = None
        self.header_variables: dict[str, str] = {}
        """The environment variable behind each secret header."""
        self.connection = 0
        """A `ConnectionSpread` has a numbered copy of the address for each connection."""
        self.is_grpc = url.scheme.startswith("grpc")
        self.secure = url.scheme.endswith("s")
        self.host = url.hostname or ""
        self.port = url.port or (443 if self.secure else 80)
        self.origin = f"{url.scheme}://{url.netloc}"
        self.authority = authority or host_header or url.netloc
        if not _AUTHORITY.fullmatch(self.authority):
            raise TargetError(
                Reason(
                    "bad-address",
                    f"{self.authority!r} cannot be a host's name",
                    advice="write `url` and `authority` in ASCII, and `authority` like "
                    "models.example.com",
                )
            )
        self.server_name = urlsplit(f"//{self.authority}").hostname or self.host
        self.path = quote(url.path, safe="/%:@!$&'()*+,;=")
        self.prefix = self.path.rstrip("/")
        self.query = f"?{url.query}" if url.query else ""
        self.whole_route = (self.path or "/") + self.query
        hide_query(url.query)
        for name, value in self.fixed_headers.items():
            if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
                raise TargetError(
                    Reason("bad-header", f"header {name!r} must be printable ASCII on one line")
                )
        if self.is_grpc:
            grpc_metadata(self.fixed_headers)

    @property
    def host_and_port(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def tunnel(self) -> Proxy | None:
        """The proxy, if it is passed by CONNECT."""
        return self.proxy if self.secure or self.is_grpc else None

    @property
    def forwarder(self) -> Proxy | None:
        """The proxy, if it is sent each request with its whole url."""
        return None if self.tunnel else self.proxy

    def open_socket(self, timeout: float) -> socket.socket:
        """A connection to the server or its proxy, on which TLS or the first request can begin."""
        peer = self.proxy or self
        sock = socket.create_connection((peer.host, peer.port), timeout)
        try:
            if self.tunnel:
                self.tunnel.open_tunnel(sock, self.host_and_port)
        except BaseException:
            sock.close()
            raise
        return sock

    def unreachable(self, cause: object, *, code: str = "", advice: str = "") -> Unreachable:
        """The error for a connection that could not be made."""
        way = f" through the proxy {self.proxy.host_and_port}" if self.proxy else ""
        advice = advice or ("" if self.proxy else unread_variable_advice())
        sentence = f"cannot connect to {self.origin}{way}"
        return Unreachable.because(sentence, cause, code=code, advice=advice)

    def request_head(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> tuple[str, dict[str, str]]:
        """An HTTP/1.1 request's target, and its headers with `host` and any signature."""
        headers = {"host": self.authority, **headers}
        if self.signer:
            headers = self.signer.signed(method, path, headers, body)
        if self.forwarder:
            host = self.host_and_port.removesuffix(":80")
            return f"http://{host}{path}", headers | self.forwarder.headers
        return path, headers

    def begin(self, request: Request) -> Exchange:
        """The exchange of a request that is about to be sent here."""
        return Exchange(self.origin, replace(request, address=self), connection=self.connection)

    def headers(self) -> dict[str, str]:
        """To send with every request. They change when a token is renewed, which may take time."""
        if self.signer:
            self.signer.refresh()
        if self.tokens is None:
            return self.fixed_headers
        token = self.tokens.token()
        return self.fixed_headers | {n: lead + token for n, lead in self.token_headers.items()}

    @property
    def headers_expire_at(self) -> float:
        """When the latest `headers` must no longer be sent, on time.monotonic."""
        return self.tokens.expires_at if self.tokens else math.inf

    def trusted_roots(self) -> bytes:
        """The certificates that `ssl_context` trusts, as PEM, for grpcio, which has its own."""
        if self.tls.ca:
            return self.tls.ca.read_bytes()
        paths = ssl.get_default_verify_paths()  # follows SSL_CERT_FILE and SSL_CERT_DIR
        files = [Path(paths.cafile)] if paths.cafile else []
        # In a folder, OpenSSL reads only the files that are named after a subject's hash.
        files += Path(paths.capath).glob("????????.[0-9]") if paths.capath else []
        return b"\n".join(file.read_bytes() for file in files if file.is_file())

    def ssl_context(self) -> ssl.SSLContext:
        """A fresh context that verifies the server."""
        tls = self.tls
        for key, path in tls:
            if path and not path.is_file():
                raise TargetError(
                    Reason("bad-tls-file", f"`tls.{key}` of {self.name}: there is no file {path}")
                )
        problem = f"`tls.ca` must hold PEM certificates, but {tls.ca} does not"
        try:
            context = ssl.create_default_context(cafile=tls.ca)
            problem = "`tls.cert` and `tls.key` must be a matching PEM pair without a passphrase"
            if tls.cert:
                context.load_cert_chain(tls.cert, tls.key, password="")
        except OSError as error:
            raise TargetError(
                Reason("bad-tls-file", f"{self.name}: {problem} ({error.strerror})")
            ) from None
        # These are grpcio's rules. Python's own change with its version: from 3.13 on, it refuses
        # a CA that was made by a plain `openssl req -x509`.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        return context


def grpc_metadata(headers: Mapping[str, str]) -> tuple[tuple[str, str | bytes], ...]:
    """Headers as grpcio takes them. A `-bin` value is written as it travels, in Base64."""
    return tuple(
        (name, _decoded(name, value) if name.endswith("-bin") else value)
        for name, value in headers.items()
    )


def _decoded(name: str, value: str) -> bytes:
    try:
        return base64.b64decode(value + "=" * (-len(value) % 4), validate=True)
    except ValueError:
        raise TargetError(
            Reason(
                "bad-header",
                "gRPC metadata that ends in -bin carries bytes",
                advice=f"write the value of {name!r} in Base64",
            )
        ) from None
