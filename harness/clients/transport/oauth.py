"""OAuth client credentials: one token, renewed before it expires."""

import base64
import re
import threading
import time
from collections.abc import Callable
from urllib.parse import quote_plus, urlencode

from harness._util.text import sanitize
from harness.clients.transport.secrets import hide, secret_from
from harness.codecs import strict_json
from harness.errors import CallError, HarnessError, LimitExceeded, MalformedReply, Refused
from harness.exchange import Response
from harness.target.access import OAuth
from harness.target.model import Limits

Post = Callable[[bytes, dict[str, str]], Response]
"""Sends a body and headers to the token url."""

# These two are shares of a token's life, so that none expires on its way to the server.
_RENEW_AT = 0.75
_LAST_USE_AT = 0.9  # while the renewal fails or is still under way
_ASSUMED_LIFE_S = 300.0
_LAST_SECOND_PAUSES_S = (0.25,) * 5
_BAD_CLIENT = (400, 401)


class TokenSource:
    def __init__(self, oauth: OAuth, post: Post) -> None:
        self._url, self._post = oauth.token_url.partition("?")[0], post
        secret = secret_from(oauth.client_secret_env, "auth.oauth.client_secret_env")
        form = {
            "grant_type": "client_credentials",
            "scope": oauth.scope,
            "audience": oauth.audience,
        }
        self._logins: list[dict[str, str]] = [{}]
        if oauth.send_as == "form":
            form |= {"client_id": oauth.client_id, "client_secret": secret}
        else:
            # RFC 6749, 2.3.1 has both parts form-encoded, but some issuers do not decode them.
            encoded = f"{quote_plus(oauth.client_id)}:{quote_plus(secret)}"
            self._logins = [
                {"authorization": f"Basic {hide(base64.b64encode(pair.encode()).decode())}"}
                for pair in dict.fromkeys([encoded, f"{oauth.client_id}:{secret}"])
            ]
        self._form = urlencode({key: value for key, value in form.items() if value}).encode()
        self._token, self._renew_at = "", 0.0
        self.expires_at = 0.0
        """When the latest token must no longer be sent, on time.monotonic."""
        self._lock = threading.Lock()

    def token(self) -> str:
        if time.monotonic() < self._renew_at:
            return self._token
        # While one caller renews, the others go on with the token that is still good.
        if self._lock.acquire(blocking=time.monotonic() >= self.expires_at):
            try:
                self._renew()
            finally:
                self._lock.release()
        return self._token

    def _renew(self) -> None:
        if time.monotonic() < self._renew_at:
            return
        try:
            self._token, asked_at, life = self._fetch_with_time_left()
        except (CallError, LimitExceeded) as error:
            if (left := self.expires_at - time.monotonic()) <= 0:
                advice = "check the endpoint's `auth.oauth`"
                raise HarnessError(
                    error.reason.within(
                        f"no token from {self._url}", code="no-token", advice=advice
                    )
                ) from None
            self._renew_at = self.expires_at - (left / 2 if left > 1 else 0)
        else:
            self._renew_at = asked_at + life * _RENEW_AT
            self.expires_at = asked_at + life * _LAST_USE_AT

    def _fetch_with_time_left(self) -> tuple[str, float, float]:
        """A token, when it was asked for, and its life.

        Spring's issuer repeats a token with the whole seconds that remain, down to 0, and grants
        the next only once it has expired. An issuer that goes on saying 0 means no limit.
        """
        for pause_s in (0, *_LAST_SECOND_PAUSES_S):
            if pause_s:
                time.sleep(pause_s)
            asked_at = time.monotonic()
            token, life = self._fetch()
            if life:
                break
        return token, asked_at, life or _ASSUMED_LIFE_S

    def _log_in(self) -> Response:
        for login in self._logins:
            headers = {"content-type": "application/x-www-form-urlencoded"} | login
            response = self._post(self._form, headers)
            if response.ok:
                self._logins = [login]
            if response.status not in _BAD_CLIENT:
                break
        return response

    def _fetch(self) -> tuple[str, float]:
        response = self._log_in()
        if not response.ok:
            detail = "redirects are not followed" if "location" in response.headers else ""
            raise Refused(response.status, detail or sanitize(response.body, 200))
        try:
            grant = strict_json.parse(response.body, Limits())
            token, stated = grant["access_token"], grant.get("expires_in")
            life = _ASSUMED_LIFE_S if stated in (None, "") else float(stated)
            if re.fullmatch("[!-~]+", token) and life >= 0:
                return hide(token), life
        except (MalformedReply, ValueError, KeyError, TypeError):
            pass
        # The body is not shown, since a token may be somewhere in it.
        raise MalformedReply.because(
            "its reply is not JSON with a usable `access_token` and `expires_in`", code="no-token"
        )
