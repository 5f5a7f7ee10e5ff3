"""An OAuth token server for the client-credentials grant."""

import base64
import time
from urllib.parse import parse_qsl, unquote_plus

from tests.support.fakes.serving import Reply, json_reply

CLIENT_ID, CLIENT_SECRET = "harness", "s3cr3t/of+the=client"


class Issuer:
    """POST /token grants a token. /check says whether a request carries one that was granted.

    A token is taken even past its stated life, so that no test depends on the machine's speed.
    """

    def __init__(self, life_s=3600, decode=unquote_plus):
        self.life_s, self.decode, self.forms = life_s, decode, []
        self.granted, self.checked = [], []

    def __call__(self, call):
        if call.path == "/check":
            token = call.headers.get("authorization", "").removeprefix("Bearer ")
            self.checked.append(token)
            return Reply(200 if token in self.granted else 401)
        form = dict(parse_qsl(call.body.decode()))
        self.forms.append(form)
        basic = base64.b64decode(call.headers.get("authorization", "").removeprefix("Basic "))
        given = (
            self.decode(basic.decode()) or f"{form.get('client_id')}:{form.get('client_secret')}"
        )
        if given != f"{CLIENT_ID}:{CLIENT_SECRET}" or form["grant_type"] != "client_credentials":
            return json_reply({"error": "invalid_client", "heard": given}, 401)
        token = f"issued-token-{len(self.granted):04}"
        self.granted.append(token)
        return json_reply({"access_token": token, "expires_in": self.life_s})


class CountingDown:
    """Like Spring's issuer: repeats a token, with its whole seconds left, until it expires."""

    def __init__(self, life_s, clock=time):
        self._life_s, self._clock, self._expires_at, self.granted = life_s, clock, 0, 0

    def __call__(self, call):
        if (now := self._clock.monotonic()) >= self._expires_at:
            self.granted, self._expires_at = self.granted + 1, now + self._life_s
        left = int(self._expires_at - now)
        return json_reply({"access_token": f"counted-token-{self.granted}", "expires_in": left})

    def accepts(self, headers):
        is_latest = headers["authorization"] == f"Bearer counted-token-{self.granted}"
        return is_latest and self._clock.monotonic() < self._expires_at


def oauth(url, **keys):
    """The `auth` table for the issuer at `url`. Its secret is read from $CLIENT_SECRET."""
    client = {"client_id": CLIENT_ID, "client_secret_env": "CLIENT_SECRET"}
    return {"oauth": {"token_url": f"{url}/token"} | client | keys}
