"""How to get through an ingress. Secrets are named by environment variable, never written."""

from typing import Self

from pydantic import model_validator

from harness.sections.base import EnvironmentName, FilePath, Section


class Tls(Section):
    ca: FilePath | None = None
    """Trust this CA bundle instead of the system's."""
    cert: FilePath | None = None
    """The client certificate, for mutual TLS."""
    key: FilePath | None = None
    """Its private key, unless `cert` holds it too."""


class OAuth(Section):
    token_url: str
    client_id: str
    client_secret_env: EnvironmentName
    scope: str | None = None


class Auth(Section):
    bearer_env: EnvironmentName | None = None
    """The variable that holds a bearer token."""
    api_key_env: EnvironmentName | None = None
    """The variable that holds an API key."""
    api_key_header: str = "x-api-key"
    oauth: OAuth | None = None
    """OAuth client credentials."""

    @model_validator(mode="after")
    def _names_one_credential(self) -> Self:
        if not (self.bearer_env or self.api_key_env or self.oauth):
            raise ValueError("name bearer_env, api_key_env or oauth")
        if self.bearer_env and self.oauth:
            raise ValueError("bearer_env and oauth both set the authorization header; keep one")
        return self


class Gateway(Section):
    """Seldon's gateway routing."""

    deployment: str
    namespace: str | None = None
