"""Secrets come from the environment, and are masked in whatever is shown afterwards."""

import os
import re
from collections.abc import Iterator
from urllib.parse import quote_plus, unquote

from harness._util.text import keep_parameter_secret, keep_secret
from harness.errors import TargetError
from harness.reasons import Reason
from harness.target import Endpoint, Target

CREDENTIAL_HEADERS = frozenset(
    {"authorization", "cookie", "x-api-key", "api-key", "apikey", "x-auth-token", "oauth_token"}
)
_SECRET_NAME = re.compile(
    r"(?i)auth|cookie|token(?!iz)|secret|pass(?!age)|pwd|key(?!word)|credential|session|licen[cs]e"
    r"|(?<![a-z])(sig|signature|pin|otp)(?![a-z])"
)
_HARMLESS_HEADER = re.compile(
    r"(?i)accept(-.*)?|content-.*|cache-control|pragma|connection|host|user-agent|origin|sec-ch-.*"
    r"|sec-fetch-.*|seldon(-model)?|namespace|mm-v?model-id|serve_multiplexed_model_id"
    r"|azureml-model-deployment|x-amzn-sagemaker-(target-.*|inference-component)"
)
_HARMLESS_FIELD = re.compile(
    r"(?i)(.*_)?(model|version|type|format|task|mode|lang|language|name|prompt|query|direction)"
)
_HARMLESS_VALUE = re.compile(
    r"(?i)[01]?|true|false|yes|no|on|off|none|json|(application|text|image)/[a-z.+-]+"
)
_WORD = re.compile("[A-Za-z][a-z]{0,11}")
# Masking `x-routing-key = "eu"` would blot those letters out of every message.
SHORTEST_GUESSED_SECRET = 8


def hide(secret: str) -> str:
    """Mask it as it is written, and as a server that decodes it would echo it."""
    keep_secret(unquote(secret))
    keep_secret(quote_plus(secret, errors="replace"))  # A form carries it so.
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


def hide_constants(target: Target, endpoint: Endpoint) -> None:
    """Mask what the target file adds to every request, unless it is plainly harmless."""
    hide_query((endpoint.ready_path or "").partition("?")[2])
    public = {target.name, target.model, target.version}  # Every report shows these.
    for name, value in endpoint.headers.items():
        if not (value in public or _HARMLESS_HEADER.fullmatch(name)):
            _hide_header(name, value)
    form = endpoint.auth.oauth.form if endpoint.auth and endpoint.auth.oauth else {}
    for name, value in _leaves("", [target.parameters, endpoint.request_fields, form]):
        if not (value in public or _HARMLESS_FIELD.fullmatch(name)):
            _hide_field(name, value)


def _hide_header(name: str, value: str) -> None:
    if _HARMLESS_VALUE.fullmatch(value):
        return
    if _stands_out(name, value):
        hide(value)
    else:
        keep_parameter_secret(name, value)
    # A server may echo a token without its scheme, or one cookie of several.
    for part in re.findall(r"(?:^\w+ |=)([^\s;,]+)", value):
        if _stands_out(name, part):
            hide(part)


def _hide_field(name: str, value: str) -> None:
    """A field mostly sets an option or holds a prompt, which a reader needs to see."""
    if _SECRET_NAME.search(name) or (" " not in value and _stands_out(name, value)):
        _hide_header(name, value)
    elif variable_holding(value) and not _HARMLESS_VALUE.fullmatch(value):
        keep_parameter_secret(name, value)
        if len(value) >= SHORTEST_GUESSED_SECRET:
            hide(value)


def _stands_out(name: str, value: str) -> bool:
    """Whether the value can be masked wherever it occurs, without blotting out unrelated text."""
    is_word = _WORD.fullmatch(value) and not _SECRET_NAME.search(name)
    return len(value) >= SHORTEST_GUESSED_SECRET and not is_word


def _leaves(name: str, value: object) -> Iterator[tuple[str, str]]:
    """Each text in a JSON value with the key above it, and each number that may be a secret."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(key, item)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(name, item)
    elif isinstance(value, str):
        yield name, value
    elif type(value) is int and _SECRET_NAME.search(name) and _stands_out(name, str(value)):
        yield name, str(value)


def variable_holding(value: str) -> str | None:
    """The environment variable that a value came from, as far as can be told."""
    names = (name for name, held in sorted(os.environ.items()) if held.strip() == value)
    return next((name for name in names if name.isascii() and name.isidentifier()), None)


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
