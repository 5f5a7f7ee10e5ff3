"""AWS Signature Version 4, by botocore."""

import re
from collections.abc import Mapping
from typing import Any

from harness.clients.transport.secrets import hide
from harness.errors import TargetError
from harness.reasons import Reason
from harness.target.access import Aws

_REGION = re.compile(r"\.([a-z]{2}(?:-[a-z]+)+-\d+)\.(?:vpce\.)?(?:amazonaws\.com|(?:on|api)\.aws)")
_SIGNED = ("host", "content-type", "x-amz")  # A proxy may change any other.


def _mistake(sentence: str, quote: object = "", *, advice: str = "") -> TargetError:
    return TargetError(Reason("aws", f"`auth.aws` {sentence}", quote, advice=advice))


class Signer:
    def __init__(self, aws: Aws, authority: str) -> None:
        try:
            from botocore.exceptions import BotoCoreError, ClientError
            from botocore.session import Session
        except ImportError:
            raise _mistake("needs botocore", advice="install serving-harness[aws]") from None
        self._errors = BotoCoreError, ClientError
        in_host = _REGION.search(authority)
        try:
            session = Session(profile=aws.profile)
            region = aws.region or (in_host and in_host[1]) or session.get_config_variable("region")
            self._credentials = session.get_credentials()
        except self._errors as error:
            raise _mistake("found no credentials", error) from None
        if self._credentials is None:
            advice = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or name a `profile`"
            raise _mistake("found no credentials", advice=advice)
        if not region:
            raise _mistake("cannot tell the region", advice="set its `region`")
        self.region, self.service = str(region), aws.service
        self.keys: Any = None

    def refresh(self) -> None:
        """Call this before `signed`. It may wait for new keys, which `signed` never does."""
        try:
            keys = self._credentials.get_frozen_credentials()
        except (*self._errors, RuntimeError) as error:  # The last is for keys that stay expired.
            raise _mistake("cannot renew its credentials", error) from None
        if keys != self.keys:
            for secret in filter(None, (keys.access_key, keys.secret_key, keys.token)):
                hide(secret)
            self.keys = keys

    def signed(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> dict[str, str]:
        """The headers, which include `host`, with a signature of this moment."""
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        covered = {name: v for name, v in headers.items() if name.lower().startswith(_SIGNED)}
        request = AWSRequest(method, f"https://{headers['host']}{path}", covered, body)
        SigV4Auth(self.keys, self.service, self.region).add_auth(request)
        return {name.lower(): v for name, v in (*headers.items(), *request.headers.items())}
