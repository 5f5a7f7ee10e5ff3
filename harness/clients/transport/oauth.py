"""OAuth client credentials: one token, renewed before it expires."""

import base64
import re
import threading
import time
from collections.abc import Callable
from urllib.parse import urlencode

from harness._util.text import sanitize
from harness.clients.transport.exchange import Response
from harness.clients.transport.secrets import hide, secret_from
from harness.codecs import strict_json
from harness.errors import CallError, HarnessError, LimitExceeded, MalformedReply, Refused
from harness.target.access import OAuth
from harness.target.model import Limits

Post = Callable[[bytes, dict[str, str]], Response]
"""Sends a body and headers to the token url."""

_RENEW_AT = 0.75  # of a token's life, so that none expires on its way to the server
_ASSUMED_LIFE_S = 300.0


class TokenSource:
    def __init__(self, oauth: OAuth, post: Post) -> None:
        self._url, self._post = oauth.token_url.partition("?")[0], post
        secret = secret_from(oauth.client_secret_env, "auth.oauth.client_secret_env")
        form = {
            "grant_type": "client_credentials",
            "scope": oauth.scope,
            "audience": oauth.audience,
        }
        self._headers = {"content-type": "application/x-www-form-urlencoded"}
        if oauth.send_as == "form":
            form |= {"client_id": oauth.client_id, "client_secret": secret}
        else:
            basic = hide(base64.b64encode(f"{oauth.client_id}:{secret}".encode()).decode())
            self._headers["authorization"] = f"Basic {basic}"
        self._form = urlencode({key: value for key, value in form.items() if value}).encode()
        self._token, self._renew_at, self._expires_at = "", 0.0, 0.0
        self._lock = threading.Lock()

    def token(self) -> str:
        if time.monotonic() < self._renew_at:
            return self._token
        # While one caller renews, the others go on with the token that is still good.
        if self._lock.acquire(blocking=time.monotonic() >= self._expires_at):
            try:
                self._renew()
            finally:
                self._lock.release()
        return self._token

    def _renew(self) -> None:
        if (now := time.monotonic()) < self._renew_at:
            return
        try:
            self._token, life = self._fetch()
        except (CallError, LimitExceeded) as error:
            if (left := self._expires_at - time.monotonic()) <= 0:
                raise HarnessError(
                    f"no token from {self._url}: {error}; check the endpoint's `auth.oauth`"
                ) from None
            self._renew_at = self._expires_at - (left / 2 if left > 1 else 0)
        else:
            self._renew_at, self._expires_at = now + life * _RENEW_AT, now + life

    def _fetch(self) -> tuple[str, float]:
        response = self._post(self._form, self._headers)
        if not response.ok:
            detail = "redirects are not followed" if "location" in response.headers else ""
            raise Refused(response.status, detail or sanitize(response.body, 200))
        try:
            grant = strict_json.parse(response.body, Limits())
            token, life = grant["access_token"], float(grant.get("expires_in") or _ASSUMED_LIFE_S)
            if re.fullmatch("[!-~]+", token) and life > 0:
                return hide(token), life
        except (MalformedReply, ValueError, KeyError, TypeError):
            pass
        # The body is not shown, since a token may be somewhere in it.
        raise MalformedReply("its reply is not JSON with a usable `access_token` and `expires_in`")
