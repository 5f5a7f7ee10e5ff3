"""How to get through an ingress. Secrets are named by environment variable, never written."""

from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from harness.target.base import EnvironmentName, FilePath, Section


def http_url(url: str, credential_keys: str, example: str) -> str:
    """The url, if it is one of HTTP and holds no credentials."""
    parts = urlsplit(url)
    if "@" in parts.netloc:
        raise ValueError(f"keep credentials out of the url; use {credential_keys}")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"write it like {example}")
    return url


class Tls(Section):
    ca: FilePath | None = None
    """Trust this bundle instead of the default roots. It may hold any certificate of the server's
    chain, or a self-signed one."""
    cert: FilePath | None = None
    """The client certificate, for mutual TLS."""
    key: FilePath | None = None
    """Its private key, unless `cert` holds it too."""

    @model_validator(mode="after")
    def _key_has_certificate(self) -> Self:
        if self.key and not self.cert:
            raise ValueError("`key` needs its certificate; add `cert`")
        return self


class OAuth(Section):
    token_url: str
    """Where tokens are granted. That server is verified against both the endpoint's `ca` and the
    default roots."""
    client_id: str
    """The client's id."""
    client_secret_env: EnvironmentName
    """The variable that holds the client secret."""
    scope: str | None = None
    """Passed on to the token server."""
    audience: str | None = None
    """Passed on to the token server."""
    send_as: Literal["basic", "form"] = "basic"
    """Whether the id and the secret travel as Basic authentication or in the form. For Basic they
    are form-encoded, as RFC 6749 (2.3.1) says, and sent as written if that is refused."""

    @field_validator("token_url")
    @classmethod
    def _is_http(cls, url: str) -> str:
        return http_url(url, "client_id and client_secret_env", "https://host/oauth/token")


class Auth(Section):
    bearer_env: EnvironmentName | None = None
    """The variable that holds a bearer token."""
    api_key_env: EnvironmentName | None = None
    """The variable that holds an API key."""
    api_key_header: str = "x-api-key"
    """The header that carries the API key."""
    headers_env: dict[str, EnvironmentName] = Field(default_factory=dict)
    """Any other secret headers, each with the variable that holds its whole value."""
    oauth: OAuth | None = None
    """The client-credentials grant. Its token is sent as a bearer token, and on gRPC also as
    `oauth_token`. It is renewed after three quarters of its `expires_in`, or of 300 s if the server
    gives none. If renewal fails, the old token serves for nine tenths of its life, and then the run
    ends as an error."""

    @model_validator(mode="after")
    def _names_one_credential(self) -> Self:
        if not (self.bearer_env or self.api_key_env or self.headers_env or self.oauth):
            raise ValueError(
                "no credential is declared; set bearer_env, api_key_env, headers_env or oauth"
            )
        if self.bearer_env and self.oauth:
            raise ValueError("bearer_env and oauth both set the authorization header; keep one")
        return self
