"""OAuth client credentials: one token, renewed before it expires."""

import threading
import time

import requests

from harness.errors import HarnessError
from harness.sections.access import OAuth, Tls
from harness.text import keep_secret, shown

_RENEW_AT = 0.75  # of a token's life, so that none expires on its way to the server
_ASSUMED_LIFE_S = 300.0


class TokenSource:
    def __init__(self, oauth: OAuth, secret: str, tls: Tls | None, timeout: float) -> None:
        self._oauth, self._secret, self._tls, self._timeout = oauth, secret, tls or Tls(), timeout
        self._token, self._renew_at = "", 0.0
        self._lock = threading.Lock()

    def token(self) -> str:
        with self._lock:
            if (now := time.monotonic()) >= self._renew_at:
                self._token, life = self._fetch()
                self._renew_at = now + life * _RENEW_AT
            return self._token

    def _fetch(self) -> tuple[str, float]:
        oauth, tls = self._oauth, self._tls
        try:
            with requests.Session() as session:
                session.trust_env = False
                reply = session.post(
                    oauth.token_url,
                    data={"grant_type": "client_credentials", "scope": oauth.scope},
                    auth=(oauth.client_id, self._secret),
                    verify=str(tls.ca) if tls.ca else True,
                    cert=(str(tls.cert), str(tls.key or tls.cert)) if tls.cert else None,
                    timeout=self._timeout,
                    allow_redirects=False,
                )
            reply.raise_for_status()
            grant = reply.json()
            life = float(grant.get("expires_in") or _ASSUMED_LIFE_S)
            return keep_secret(str(grant["access_token"])), life
        except (OSError, ValueError, KeyError, AttributeError) as error:
            raise HarnessError(f"no token from {oauth.token_url}: {shown(str(error))}") from None
