"""Where an endpoint is, and what it takes to get through its ingress."""

import re
import ssl
from urllib.parse import parse_qsl, quote, urlsplit

from harness.clients.transport.exchange import Request, Response
from harness.clients.transport.oauth import Post, TokenSource
from harness.clients.transport.secrets import CREDENTIAL_HEADERS, hide_if_secret, secret_from
from harness.errors import TargetError
from harness.target.access import Tls
from harness.target.endpoint import Endpoint
from harness.target.model import Limits

_HEADER_NAME = re.compile(r"[a-z0-9_.-]+")
_HEADER_VALUE = re.compile(r"([!-~]([ -~]*[!-~])?)?")
_AUTHORITY = re.compile(r"([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d+)?", re.ASCII)


class Access:
    def __init__(self, endpoint: Endpoint, timeout: float, *, anonymous: bool = False) -> None:
        url = urlsplit(endpoint.url)
        self._headers = {name.lower(): value for name, value in endpoint.headers.items()}
        host_header = self._headers.pop("host", None)
        self.endpoint = endpoint
        self.secure = url.scheme.endswith("s")
        self.host = url.hostname or ""
        self.port = url.port or (443 if self.secure else 80)
        self.origin = f"{url.scheme}://{url.netloc}"
        self.authority = endpoint.authority or host_header or url.netloc
        if not _AUTHORITY.fullmatch(self.authority):
            raise TargetError(
                f"{self.authority!r} cannot be a host's name; write `url` and `authority` "
                "in ASCII, and `authority` like models.example.com"
            )
        self.server_name = urlsplit(f"//{self.authority}").hostname or self.host
        self.path = quote(url.path, safe="/%:@!$&'()*+,;=")
        self.prefix = self.path.rstrip("/")
        self.query = f"?{url.query}" if url.query else ""
        self.anonymous = anonymous
        """Leaves out credentials and the client certificate, to see that they are enforced."""
        self._tokens: TokenSource | None = None
        self._route_through_gateway()
        if anonymous:
            self._headers = {n: v for n, v in self._headers.items() if n not in CREDENTIAL_HEADERS}
        else:
            self._add_credentials(timeout)
        for name, value in (*parse_qsl(url.query), *self._headers.items()):
            hide_if_secret(name, value)
        for name, value in self._headers.items():
            if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
                raise TargetError(f"header {name!r} must be printable ASCII on one line")

    def _route_through_gateway(self) -> None:
        gateway = self.endpoint.gateway
        if gateway is None:
            return
        if self.endpoint.is_grpc:
            self._headers["seldon"] = gateway.deployment
            if gateway.namespace:
                self._headers["namespace"] = gateway.namespace
        else:
            parts = filter(None, ("seldon", gateway.namespace, gateway.deployment))
            route = "".join(f"/{quote(part, safe='')}" for part in parts)
            if not self.prefix.endswith(route):  # the url may spell it out as well
                self.prefix += route

    def _add_credentials(self, timeout: float) -> None:
        auth = self.endpoint.auth
        if auth is None:
            return
        if auth.bearer_env:
            token = secret_from(auth.bearer_env, "auth.bearer_env").removeprefix("Bearer ")
            self._headers["authorization"] = f"Bearer {token}"
        if auth.api_key_env:
            key = secret_from(auth.api_key_env, "auth.api_key_env")
            self._headers[auth.api_key_header.lower()] = key
        for name, variable in auth.headers_env.items():
            self._headers[name.lower()] = secret_from(variable, "auth.headers_env")
        if auth.oauth:
            self._tokens = TokenSource(auth.oauth, self._token_post(auth.oauth.token_url, timeout))

    def _token_post(self, token_url: str, timeout: float) -> Post:
        from harness.clients.transport.http import RestTransport  # which imports this module

        url = urlsplit(token_url)
        is_same_ingress = url.netloc == urlsplit(self.origin).netloc
        issuer = Endpoint(
            protocol="dataframe",
            name=self.endpoint.name,
            url=token_url,
            tls=self.endpoint.tls if url.scheme == "https" else None,
            authority=self.authority if is_same_ingress else None,
        )
        access = _IssuerAccess(issuer, timeout)
        transport = RestTransport(access, timeout, Limits(reply_mb=1))

        def post(body: bytes, headers: dict[str, str]) -> Response:
            try:
                return transport.send(Request((access.path or "/") + access.query, body, headers))
            finally:
                transport.close()

        return post

    def headers(self) -> dict[str, str]:
        """To send with every request. They change when an OAuth token is renewed."""
        if self._tokens is None:
            return self._headers
        token = self._tokens.token()
        legacy = {"oauth_token": token} if self.endpoint.is_grpc else {}
        return self._headers | {"authorization": f"Bearer {token}"} | legacy

    def ssl_context(self) -> ssl.SSLContext:
        """A fresh context that verifies the server."""
        tls = self.endpoint.tls or Tls()
        for key, path in tls:
            if path and not path.is_file():
                raise TargetError(f"`tls.{key}` of {self.endpoint.name}: there is no file {path}")
        problem = f"`tls.ca` must hold PEM certificates, but {tls.ca} does not"
        try:
            context = ssl.create_default_context(cafile=tls.ca)
            problem = "`tls.cert` and `tls.key` must be a matching PEM pair without a passphrase"
            if tls.cert and not self.anonymous:
                context.load_cert_chain(tls.cert, tls.key, password="")
        except OSError as error:
            raise TargetError(f"{self.endpoint.name}: {problem} ({error.strerror})") from None
        return context


class _IssuerAccess(Access):
    def ssl_context(self) -> ssl.SSLContext:
        """A model behind a private CA often takes its tokens from a public issuer."""
        context = super().ssl_context()
        context.load_default_certs()
        return context
