"""Where an endpoint is, and what it takes to get through its ingress."""

import os
import re
import ssl
from urllib.parse import quote, urlsplit

from harness.clients.oauth import TokenSource
from harness.errors import TargetError
from harness.sections.endpoint import Endpoint
from harness.text import keep_secret

_HEADER_NAME = re.compile(r"[a-z0-9_.-]+")
_HEADER_VALUE = re.compile(r"([!-~]([ -~]*[!-~])?)?")
_SECRET_HEADER = re.compile("authorization|cookie|token|secret|password|key")


def secret_from(variable: str) -> str:
    secret = keep_secret(os.environ.get(variable, "").strip())
    if not secret:
        raise TargetError(f"the target takes a secret from ${variable}, which is not set")
    return secret


class Access:
    def __init__(self, endpoint: Endpoint, timeout: float, *, anonymous: bool = False) -> None:
        url = urlsplit(endpoint.url)
        self.endpoint = endpoint
        self.secure = url.scheme.endswith("s")
        self.host = url.hostname or ""
        self.port = url.port or (443 if self.secure else 80)
        self.origin = f"{url.scheme}://{url.netloc}"
        self.authority = endpoint.authority or url.netloc
        self.server_name = urlsplit(f"//{self.authority}").hostname or self.host
        self.path = quote(url.path, safe="/%:@!$&'()*+,;=")
        self.prefix = self.path.rstrip("/")
        self.query = f"?{url.query}" if url.query else ""
        self.anonymous = anonymous
        """Leaves out credentials and the client certificate, to see that they are enforced."""
        self._headers = {name.lower(): value for name, value in endpoint.headers.items()}
        self._tokens: TokenSource | None = None
        self._route_through_gateway()
        if not anonymous:
            self._add_credentials(timeout)
        for name, value in self._headers.items():
            if _SECRET_HEADER.search(name):
                keep_secret(value)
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
            self.prefix += "".join(f"/{quote(part, safe='')}" for part in parts)

    def _add_credentials(self, timeout: float) -> None:
        auth = self.endpoint.auth
        if auth is None:
            return
        if auth.bearer_env:
            self._headers["authorization"] = f"Bearer {secret_from(auth.bearer_env)}"
        if auth.api_key_env:
            self._headers[auth.api_key_header.lower()] = secret_from(auth.api_key_env)
        if auth.oauth:
            secret = secret_from(auth.oauth.client_secret_env)
            self._tokens = TokenSource(auth.oauth, secret, self.endpoint.tls, timeout)

    def headers(self) -> dict[str, str]:
        """To send with every request. They change when an OAuth token is renewed."""
        if self._tokens is None:
            return self._headers
        token = self._tokens.token()
        legacy = {"oauth_token": token} if self.endpoint.is_grpc else {}
        return self._headers | {"authorization": f"Bearer {token}"} | legacy

    def ssl_context(self) -> ssl.SSLContext:
        """A fresh context that verifies the server."""
        tls = self.endpoint.tls
        try:
            context = ssl.create_default_context(cafile=tls.ca if tls else None)
            if tls and tls.cert and not self.anonymous:
                context.load_cert_chain(tls.cert, tls.key, password="")
        except OSError as error:
            raise TargetError(
                f"cannot load the `tls` files of {self.endpoint.name}, "
                f"which must be PEM without a passphrase: {error}"
            ) from None
        return context
