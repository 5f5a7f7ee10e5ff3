"""Text from users and servers, made safe to show."""

import re
import traceback

_CONTROL = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_secrets: set[str] = set()


def keep_secret(value: str) -> str:
    """Have `shown` mask this value from now on."""
    if value:
        _secrets.add(value)
    return value


def masked(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def shown(text: str | bytes, limit: int | None = 600) -> str:
    """Masked, trimmed, and with control characters spelled out rather than obeyed."""
    if isinstance(text, bytes):
        text = text.decode(errors="backslashreplace")
    text = masked(text)
    if limit is not None and len(text) > limit:
        text = f"{text[:limit]}... ({len(text) - limit:,} more characters)"
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def own_fault(error: BaseException) -> str:
    """An exception that nothing expected, in one line."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{frame.filename.rpartition('/')[2]}:{frame.lineno}"
    return f"a fault in the harness, not in the server: {error!r} at {where}"
