"""What a curl command adds to the options of `harness init`."""

import os
import re
import sys
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from harness._util.text import sanitize
from harness.clients.transport.secrets import hide
from harness.init.address import Keys, read_address
from harness.init.curl.bodies import example_of
from harness.init.curl.call import MOST_BYTES, CurlCall, never_run, read_call
from harness.init.curl.credentials import Credentials
from harness.init.curl.words import UNRUN, mistake, split
from harness.init.discovery import discovery_class
from harness.init.run import Wishes

# The harness sets the first few itself, and the rest only describe a browser.
_DROPPED = re.compile(
    r"content-length|accept-encoding|connection|transfer-encoding|expect|te|sec-.*|priority|dnt"
)
# A server may answer all requests with one of these from its cache, or join them into one trace.
_OF_ONE_CALL = re.compile(
    r"(x-)?(idempotency-key|(request|correlation)-id)|traceparent|tracestate|x-b3-.*|sentry-trace"
)
_TLS = {"cacert": "ca", "cert": "cert", "key": "key"}
_AUTHORIZING = {"bearer_env", "bearer_command", "oauth"}


def with_curl(wishes: Wishes, source: Path) -> Wishes:
    """What the user gave as an option stands above what the command says."""
    try:
        words = split(_read(source), os.environ)
        call = read_call(words, source.parent)
        credentials = Credentials(wishes.out.stem, words.variables)
        url, access = _address(call, credentials)
    except (OSError, ValueError) as error:  # Their own messages may quote the command.
        why = error.strerror if isinstance(error, OSError) else "its text is malformed"
        raise mistake(f"{source} cannot be read: {why}") from None
    given = wishes.access.get("auth", {})
    if given.keys() & _AUTHORIZING:
        call.headers.pop("authorization", None)
    aws = _aws(call, credentials)
    access |= credentials.sort_headers(_headers(call))
    access["auth"] |= aws
    for key, value in wishes.access.items():
        access[key] = access.get(key, {}) | value if isinstance(value, dict) else value
    protocol, example = example_of(call, credentials.find_in)
    if kind := _content_type(call, protocol):
        access["headers"] = {"content-type": kind} | access["headers"]
    likeliest = discovery_class(read_address(url, None, {}).endpoints[0]["protocol"])
    is_open = protocol == "json" and (example.is_standard or likeliest.takes_texts)
    return replace(
        wishes,
        urls=[url],
        protocol=wishes.protocol or (None if is_open else protocol),
        access={key: value for key, value in access.items() if value},
        example=example,
        credentials=credentials,
        notes=[*call.notes, *example.notes()],
    )


def _read(source: Path) -> str:
    with sys.stdin.buffer if str(source) == "-" else source.open("rb") as file:
        raw = file.read(MOST_BYTES + 1)
    if len(raw) > MOST_BYTES:
        raise mistake(f"{source} is larger than {MOST_BYTES // 2**20} MB")
    return raw.decode("utf-16" if raw.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")


def _address(call: CurlCall, credentials: Credentials) -> tuple[str, Keys]:
    settings = call.settings
    url = urlsplit(call.url if "://" in call.url else f"http://{call.url}")
    user, _, host = url.netloc.rpartition("@")
    if user:
        call.sign_in(unquote(user))
    tls = {ours: Path(settings[n]) for n, ours in _TLS.items() if n in settings}
    access: Keys = {"tls": tls if url.scheme == "https" else {}}
    if authority := call.headers.pop("host", None):
        access["authority"] = authority
    port = url.port or (443 if url.scheme == "https" else 80)
    if (resolved := settings.get("resolve", "")).startswith(lead := f"{url.hostname}:{port}:"):
        access.setdefault("authority", host)
        host = f"{resolved.removeprefix(lead).partition(',')[0]}:{port}"
    if proxy := settings.get("proxy"):
        scheme, _, rest = proxy.rpartition("://")
        name, colon, password = settings.get("proxy-user", "").partition(":")
        user = f"{quote(name, safe='')}{colon}{quote(password, safe='')}@" if name else ""
        access["proxy"] = f"{scheme or 'http'}://{user}{rest}"
    whole = url._replace(netloc=host, fragment="").geturl()
    credentials.find_in_address(whole)
    return whole, access


def _aws(call: CurlCall, credentials: Credentials) -> Keys:
    """The keys go where AWS's own tools look for them."""
    if (signing := call.settings.get("aws-sigv4")) is None:
        return {}
    provider, _, region, service = [*signing.split(":"), "", "", ""][:4]
    if provider.lower() != "aws":
        raise mistake("--aws-sigv4 is honoured only for the provider aws")
    key, _, secret = call.settings.get("user", "").partition(":")
    token = call.headers.pop("x-amz-security-token", "")
    for name, value, origin in (
        ("AWS_ACCESS_KEY_ID", key, "the first half of -u"),
        ("AWS_SECRET_ACCESS_KEY", secret, "the second half of -u"),
        ("AWS_SESSION_TOKEN", token, "the header x-amz-security-token"),
    ):
        if value:
            credentials.keep(name, hide(value), origin)
    return {"aws": {k: v for k, v in {"region": region, "service": service}.items() if v}}


def _content_type(call: CurlCall, protocol: str) -> str:
    """Empty where the harness sends the same by itself, or one that fits better."""
    kind = call.headers.get("content-type", "")
    if protocol == "json":
        return kind if "json" in kind and not kind.startswith("application/json") else ""
    return "" if call.form or kind.startswith("application/x-www-form") else kind


def _headers(call: CurlCall) -> dict[str, str]:
    kept = {}
    for name, value in call.headers.items():
        if UNRUN in value:
            raise never_run(f"the header {sanitize(name, 40)}")
        is_usual = (name, value) == ("accept", "*/*") or name == "content-type"
        if _OF_ONE_CALL.fullmatch(name):
            call.notes.append(f"The header {name} is left out, since it belongs to one call.")
        elif not (is_usual or _DROPPED.fullmatch(name)):
            kept[name] = value
    return kept
