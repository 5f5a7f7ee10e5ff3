"""How to get through an ingress. Secrets are named by environment variable, never written."""

import shlex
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
    form: dict[str, str] = Field(default_factory=dict)
    """Further fields for the token server, such as `authorization_details` or `resource`."""
    send_as: Literal["basic", "form"] = "basic"
    """Whether the id and the secret travel as Basic authentication or in the form. For Basic they
    are form-encoded, as RFC 6749 (2.3.1) says, and sent as written if that is refused."""

    @field_validator("token_url")
    @classmethod
    def _is_http(cls, url: str) -> str:
        return http_url(url, "client_id and client_secret_env", "https://host/oauth/token")


class Aws(Section):
    region: str | None = None
    """If left out, the region in the host's name, or else that of your AWS configuration."""
    service: str = "sagemaker"
    """The service's name in a signature, such as `execute-api` or `lambda`."""
    profile: str | None = None
    """The profile of your AWS configuration. If left out, keys are found as AWS's own tools find
    them."""


class Auth(Section):
    bearer_env: EnvironmentName | None = None
    """The variable that holds a bearer token."""
    bearer_command: str | None = None
    """A command that prints a bearer token, or kubectl's `ExecCredential`. It is split into words
    as a shell would, and runs without one, in the target file's folder. It runs again before the
    token expires, and when the server refuses the token."""
    api_key_env: EnvironmentName | None = None
    """The variable that holds an API key."""
    api_key_header: str = "x-api-key"
    """The header that carries the API key."""
    headers_env: dict[str, EnvironmentName] = Field(default_factory=dict)
    """Any other secret headers, each with the variable that holds its whole value."""
    oauth: OAuth | None = None
    """The client-credentials grant. Its token is sent as a bearer token, and on gRPC also as
    `oauth_token`. It is renewed after three quarters of its `expires_in`, or of 300 s if the server
    gives none, and when the model's server refuses it. If renewal fails, the old token serves for
    nine tenths of its life, and then the run ends as an error."""
    aws: Aws | None = None
    """Signs each HTTP request with AWS Signature Version 4. It needs `serving-harness[aws]`."""

    @field_validator("bearer_command")
    @classmethod
    def _has_words(cls, command: str | None) -> str | None:
        if command is not None and not shlex.split(command):
            raise ValueError('write it like "gcloud auth print-access-token"')
        return command

    @model_validator(mode="after")
    def _names_one_credential(self) -> Self:
        rivals = [k for k in ("bearer_env", "bearer_command", "oauth", "aws") if getattr(self, k)]
        if not (rivals or self.api_key_env or self.headers_env):
            raise ValueError(
                "no credential is declared; set bearer_env, bearer_command, api_key_env, "
                "headers_env, oauth or aws"
            )
        if len(rivals) > 1:
            raise ValueError(
                f"{rivals[0]} and {rivals[1]} both set the authorization header; keep one"
            )
        return self
