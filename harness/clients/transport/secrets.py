"""Secrets come from the environment, and are masked in whatever is shown afterwards."""

import os
import re
from urllib.parse import unquote

from harness._util.text import keep_parameter_secret, keep_secret
from harness.errors import TargetError
from harness.reasons import Reason

CREDENTIAL_HEADERS = frozenset(
    {"authorization", "cookie", "x-api-key", "api-key", "apikey", "x-auth-token", "oauth_token"}
)
_SECRET_NAME = re.compile("auth|cookie|token|secret|password|key|sig", re.IGNORECASE)
# Masking `x-routing-key = "eu"` would blot those letters out of every message.
SHORTEST_GUESSED_SECRET = 8


def hide(secret: str) -> str:
    """Mask it as it is written, and as a server that decodes it would echo it."""
    keep_secret(unquote(secret))
    return keep_secret(secret)


def name_and_value(parameter: str) -> tuple[str, str]:
    """Of one parameter in a query. A bare token, perhaps with Base64's padding, has no name."""
    name, _, value = parameter.partition("=")
    return (name, value) if value.strip("=") else ("", parameter)


def hide_query(query: str) -> None:
    """Mask every value, since any name may hold a key. A short one is masked after its name."""
    for parameter in query.split("&"):
        name, value = name_and_value(parameter)
        if len(unquote(value)) >= SHORTEST_GUESSED_SECRET:
            hide(value)
        elif name:
            for spelling in (value, unquote(value)):
                keep_parameter_secret(unquote(name), spelling)


def has_secret_name(header: str) -> bool:
    return bool(_SECRET_NAME.search(header))


def hide_if_secret(name: str, value: str) -> None:
    """For a header that is written in the target file."""
    for part in (value, value.rpartition(" ")[2]):  # with and without a scheme, such as Bearer
        if has_secret_name(name) and len(part) >= SHORTEST_GUESSED_SECRET:
            hide(part)


def secret_from(variable: str, key: str) -> str:
    """The value of the variable that the target's `key` names."""
    if secret := os.environ.get(variable, "").strip():
        return hide(secret)
    # What is not spelled like a variable may be the secret itself, put there by mistake.
    is_name = re.fullmatch(r"[A-Z][A-Z0-9]{0,15}(_[A-Z0-9]{1,15})*|[a-z]{1,12}(_[a-z]+)*", variable)
    which = (
        f"the environment variable {variable}, which" if is_name else "an environment variable that"
    )
    advice = "export it" if is_name else "give its name, not its value"
    raise TargetError(Reason("no-secret", f"`{key}` names {which} is not set", advice=advice))
