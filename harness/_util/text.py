"""Text from users and servers, made safe to show."""

import re
import reprlib
import traceback

_CONTROL = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_secrets: set[str] = set()


def keep_secret(value: str) -> str:
    """Have `sanitize` mask this value from now on."""
    if value:
        _secrets.add(value)
    return value


def masked(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def sanitize(text: str | bytes, limit: int | None = 600) -> str:
    """Masked, trimmed, and with control characters spelled out rather than obeyed."""
    unread = 0
    if isinstance(text, bytes):
        # A reply may be huge, so only what could be shown is decoded.
        enough = len(text) if limit is None else 4 * (limit + max(map(len, _secrets), default=0))
        text, unread = text[:enough].decode(errors="backslashreplace"), max(len(text) - enough, 0)
    end = len(text) if limit is None else _cut(text, limit)
    more = len(text) - end + unread
    text = masked(text[:end]) + (f"... ({more:,} more characters)" if more > 0 else "")
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def _cut(text: str, limit: int) -> int:
    """`limit`, or later where that would split a secret and so leave its start unmasked."""
    spans = ((text.rfind(secret, 0, limit + len(secret) - 1), len(secret)) for secret in _secrets)
    return max([limit, *(start + size for start, size in spans if start >= 0)])


def glimpse(value: object, limit: int = 80) -> str:
    """The start of a value's repr, safe to show, at a cost that does not grow with the value."""
    return sanitize(_Glimpse().repr(value), limit)


class _Glimpse(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlevel, self.maxother = 3, 200

    def repr_str(self, x: str, level: int) -> str:
        return repr(masked(x[: _cut(x, self.maxother)]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def own_fault(error: BaseException) -> str:
    """An exception that nothing expected, in one line."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{frame.filename.rpartition('/')[2]}:{frame.lineno}"
    return f"a fault in the harness, not in the server: {error!r} at {where}"
