"""OAuth client credentials: asks an issuer for a token."""

import base64
import re
from collections.abc import Callable
from urllib.parse import quote_plus, urlencode

from harness._util.text import sanitize
from harness.clients.transport.secrets import hide, secret_from
from harness.clients.transport.tokens import ASSUMED_LIFE_S
from harness.codecs import strict_json
from harness.errors import MalformedReply, Refused
from harness.exchange import Response
from harness.target.access import OAuth
from harness.target.model import Limits

Post = Callable[[bytes, dict[str, str]], Response]
"""Sends a body and headers to the token url."""

_BAD_CLIENT = (400, 401)


class OAuthClient:
    key = "auth.oauth"

    def __init__(self, oauth: OAuth, post: Post) -> None:
        self.name, self._post = oauth.token_url.partition("?")[0], post
        secret = secret_from(oauth.client_secret_env, "auth.oauth.client_secret_env")
        form = {
            "grant_type": "client_credentials",
            "scope": oauth.scope,
            "audience": oauth.audience,
        } | oauth.form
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

    def _log_in(self) -> Response:
        for login in self._logins:
            headers = {"content-type": "application/x-www-form-urlencoded"} | login
            response = self._post(self._form, headers)
            if response.ok:
                self._logins = [login]
            if response.status not in _BAD_CLIENT:
                break
        return response

    def grant(self) -> tuple[str, float]:
        response = self._log_in()
        if not response.ok:
            detail = "redirects are not followed" if "location" in response.headers else ""
            raise Refused(response.status, detail or sanitize(response.body, 200))
        try:
            grant = strict_json.parse(response.body, Limits())
            token, stated = grant["access_token"], grant.get("expires_in")
            life = ASSUMED_LIFE_S if stated in (None, "") else float(stated)
            if re.fullmatch("[!-~]+", token) and life >= 0:
                return hide(token), life
        except (MalformedReply, ValueError, KeyError, TypeError):
            pass
        # The body is not shown, since a token may be somewhere in it.
        raise MalformedReply.because(
            "its reply is not JSON with a usable `access_token` and `expires_in`", code="no-token"
        )
