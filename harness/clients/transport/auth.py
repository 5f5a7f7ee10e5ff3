"""Adds an endpoint's credentials and gateway routing to its address."""

import ssl
from pathlib import Path
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

from harness.clients.transport.address import Address
from harness.clients.transport.aws import Signer
from harness.clients.transport.http import RestTransport
from harness.clients.transport.oauth import OAuthClient, Post
from harness.clients.transport.proxy import Proxy
from harness.clients.transport.secrets import CREDENTIAL_HEADERS, secret_from
from harness.clients.transport.token_command import TokenCommand
from harness.clients.transport.tokens import TokenSource
from harness.exchange import Request, Response
from harness.target.access import Auth, Aws
from harness.target.endpoint import Endpoint
from harness.target.model import Limits

# Clients that are open together share these, since getting credentials may take seconds.
_commands = WeakValueDictionary[tuple[str, Path | None], TokenSource]()
_signers = WeakValueDictionary[tuple[Aws, str], Signer]()


def address_of(
    endpoint: Endpoint, timeout: float, *, anonymous: bool = False, file: Path | None = None
) -> Address:
    """`anonymous` leaves out credentials and the client certificate, to see them enforced.

    `file` is the target file, in whose folder a token command runs.
    """
    auth, tls, gateway = endpoint.auth, endpoint.tls, endpoint.gateway
    headers = {name.lower(): value for name, value in endpoint.headers.items()}
    if gateway and endpoint.is_grpc:
        headers |= gateway.metadata
    if anonymous:
        auth, tls = None, tls and tls.model_copy(update={"cert": None, "key": None})
        headers = {name: value for name, value in headers.items() if name not in CREDENTIAL_HEADERS}
    headers |= secret_headers(auth) if auth else {}
    address = Address(
        endpoint.url, endpoint.name, tls=tls, authority=endpoint.authority, headers=headers
    )
    address.proxy = Proxy(endpoint.proxy) if endpoint.proxy else None
    address.header_variables = _header_variables(auth) if auth else {}
    # The url may spell out the gateway's route already.
    if gateway and not endpoint.is_grpc and not address.prefix.endswith(gateway.route):
        address.prefix += gateway.route
    if auth and auth.oauth:
        post = _token_post(address, auth.oauth.token_url, timeout)
        address.tokens = TokenSource(OAuthClient(auth.oauth, post))
        address.token_headers |= {"oauth_token": ""} if endpoint.is_grpc else {}
    if auth and auth.bearer_command:
        # A worker on another machine may lack that folder.
        folder = file.absolute().parent if file and file.parent.is_dir() else None
        tokens = TokenSource(TokenCommand(auth.bearer_command, folder))
        address.tokens = _commands.setdefault((auth.bearer_command, folder), tokens)
    if address.tokens:
        address.token_headers["authorization"] = "Bearer "
    if auth and auth.aws:
        key = auth.aws, address.authority
        address.signer = _signers[key] = _signers.get(key) or Signer(*key)
    return address


def secret_headers(auth: Auth) -> dict[str, str]:
    """The headers whose values come from the environment."""
    headers = {}
    if auth.bearer_env:
        token = secret_from(auth.bearer_env, "auth.bearer_env").removeprefix("Bearer ")
        headers["authorization"] = f"Bearer {token}"
    if auth.api_key_env:
        headers[auth.api_key_header.lower()] = secret_from(auth.api_key_env, "auth.api_key_env")
    for name, variable in auth.headers_env.items():
        headers[name.lower()] = secret_from(variable, "auth.headers_env")
    return headers


def _header_variables(auth: Auth) -> dict[str, str]:
    named = [("authorization", auth.bearer_env), (auth.api_key_header, auth.api_key_env)]
    return {n.lower(): variable for n, variable in (*named, *auth.headers_env.items()) if variable}


def _token_post(model: Address, token_url: str, timeout: float) -> Post:
    is_same_ingress = urlsplit(token_url).netloc == urlsplit(model.origin).netloc
    authority = model.authority if is_same_ingress else None
    agent = {"user-agent": model.user_agent}
    issuer = _IssuerAddress(
        token_url, model.name, tls=model.tls, authority=authority, headers=agent
    )
    issuer.proxy = model.proxy
    transport = RestTransport(issuer, timeout, Limits(reply_mb=1))

    def post(body: bytes, headers: dict[str, str]) -> Response:
        try:
            return transport.send(Request(issuer.whole_route, body, headers))
        finally:
            transport.close()

    return post


class _IssuerAddress(Address):
    def ssl_context(self) -> ssl.SSLContext:
        """A model behind a private CA often takes its tokens from a public issuer."""
        context = super().ssl_context()
        context.load_default_certs()
        return context
