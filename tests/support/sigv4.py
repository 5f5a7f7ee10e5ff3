"""Verifies AWS Signature Version 4 from its specification, without botocore."""

import hashlib
import hmac
import re
from urllib.parse import quote

KEYS = {
    "AWS_ACCESS_KEY_ID": "AKIDEXAMPLE12345",
    "AWS_SECRET_ACCESS_KEY": "made-up/secret+key0123456789",
    "AWS_SESSION_TOKEN": "made-up-session-token",
}
_AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
)


def is_signed(call, region, service="sagemaker"):
    if not (found := _AUTHORIZATION.fullmatch(call.headers.get("authorization", ""))):
        return False
    key_id, stated_scope, names, signature = found.groups()
    date = call.headers.get("x-amz-date", "")
    scope = f"{date[:8]}/{region}/{service}/aws4_request"
    path, _, query = call.path.partition("?")
    canonical = [
        call.method,
        quote(path),
        "&".join(sorted(query.split("&"))),
        "".join(f"{name}:{call.headers[name]}\n" for name in names.split(";")),
        names,
        hashlib.sha256(call.body).hexdigest(),
    ]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    key = f"AWS4{KEYS['AWS_SECRET_ACCESS_KEY']}".encode()
    for part in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{date}\n{scope}\n{digest}"):
        key = hmac.digest(key, part.encode(), "sha256")
    return (
        (key_id, stated_scope, signature) == (KEYS["AWS_ACCESS_KEY_ID"], scope, key.hex())
        and {"host", "x-amz-date", "x-amz-security-token"} <= set(names.split(";"))
        and call.headers["x-amz-security-token"] == KEYS["AWS_SESSION_TOKEN"]
    )
