"""The key that callers must show when TAXI_API_KEY is set."""

import hmac
import os

REFUSAL = "the authorization header does not hold the key"


def admits(authorization: str) -> bool:
    """The header may hold the key alone, or as a bearer token."""
    key = os.environ.get("TAXI_API_KEY", "").strip()
    return not key or any(
        hmac.compare_digest(authorization.encode(), form.encode())
        for form in (key, f"Bearer {key}")
    )
