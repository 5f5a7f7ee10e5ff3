"""Text from users and servers, made safe to show."""

import functools
import json
import re
import reprlib
import traceback

from harness.reasons import Reason

_CONTROL = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_WORTH_CUTTING = 16
_secrets: set[str] = set()
"""Patterns, whose first group is masked. No match is longer than its pattern."""
_compiled = functools.cache(re.compile)

_HTML_NAMES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos"}
# A parameter's name starts a word, or follows an escaped `?` or `&`.
_BEFORE_NAME = r"(?:(?<![A-Za-z0-9_])|(?<=%3[Ff])|(?<=%26)|(?<=\\u0026))"
# From a name to its value: in a query, in JSON, in a header, and in V2's protobuf as text or bytes.
_TO_VALUE = (
    r"""(?:=|%3[Dd]|\\u003[Dd]|\\?["'][:,] ?\[?b?\\?["']|: |":\{ string_param: "|\x12.\x1a.)"""
)


def keep_secret(value: str) -> str:
    """Have `sanitize` mask this value from now on, however a URL, JSON or HTML escapes it."""
    if value:
        _secrets.add(f"({_any_spelling(value)})")
    return value


def keep_parameter_secret(name: str, value: str) -> None:
    """As `keep_secret`, but only where the value follows its name, as in a query or a header."""
    if value:
        named = f"{_BEFORE_NAME}(?i:{_any_spelling(name)}){_TO_VALUE}"
        _secrets.add(f"(?s){named}({_any_spelling(value)})(?![A-Za-z0-9])")


def _any_spelling(text: str) -> str:
    return "".join(c if c.isascii() and c.isalnum() else _any_escape(c) for c in text)


@functools.cache
def _any_escape(character: str) -> str:
    forms = []
    for c in "+ " if character in "+ " else character:  # A query writes a space as a plus.
        code, utf8 = ord(c), c.encode(errors="surrogatepass")
        # A URL inside another URL's query is escaped twice.
        forms += ["".join(f"%(?:25)?{byte:02x}" for byte in utf8), f"&#x{code:x};", f"&#{code};"]
        forms += [f"&{_HTML_NAMES[c]};"] if c in _HTML_NAMES else []
        forms += map(re.escape, (f"\\u{code:04x}", json.dumps(c)[1:-1], f"\\{c}", c))
    return f"(?i:{'|'.join(dict.fromkeys(forms))})"


def _secret_spans(text: str) -> list[tuple[int, int]]:
    # The copy lets another thread add a secret meanwhile.
    return sorted(m.span(1) for s in _secrets.copy() for m in _compiled(s).finditer(text))


def _longest_secret() -> int:
    return max(map(len, _secrets.copy()), default=0)


def split_at_secrets(text: str) -> list[str]:
    """The text in pieces, of which the second, the fourth and so on are what would be masked."""
    pieces, done = [], 0
    for start, end in _secret_spans(text):
        if start >= done:
            pieces += [text[done:start], text[start:end]]
        else:
            pieces[-1] += text[done:end]
        done = max(done, end)
    return [*pieces, text[done:]]


def masked(text: str) -> str:
    return _masked_start(text, len(text))[0]


def _masked_start(text: str, limit: int) -> tuple[str, int]:
    """The text up to `limit`, or to the end of a secret that this splits, and where it ends."""
    pieces, done = [], 0
    for start, end in _secret_spans(text[: limit + _longest_secret()]):
        if start >= limit:
            break
        if start >= done:  # Secrets that overlap share one mask.
            pieces += [text[done:start], "***"]
        done = max(done, end)
    return "".join([*pieces, text[done:limit]]), max(done, limit)


def _masked_end(text: str, done: int) -> str:
    """The text from `done` on. A secret that starts earlier is masked too."""
    pieces = []
    for start, end in _secret_spans(text):
        if end > done:
            pieces += [text[done:start], "***"]
            done = end
    return "".join([*pieces, text[done:]])


def sanitize(text: str | bytes, limit: int | None = 600) -> str:
    """Masked, trimmed, and with control characters spelled out rather than obeyed."""
    unread = 0
    if isinstance(text, bytes):
        # A reply may be huge, so only what could be shown is decoded.
        enough = len(text) if limit is None else 4 * (limit + _longest_secret())
        text, unread = text[:enough].decode(errors="backslashreplace"), max(len(text) - enough, 0)
    start, end = _masked_start(text, len(text) if limit is None else limit)
    more = max(len(text) - end, 0) + unread
    text = start + (f"... ({more:,} more characters)" if more > 0 else "")
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def both_ends(text: str | bytes, limit: int, *, safe: bool = True) -> str:
    """As `sanitize`, but it is the middle of a long text that is left out.

    Without `safe`, control characters stay, for a caller that escapes them in its own way.
    """
    half, margin = limit // 2, _longest_secret()
    reach = 4 * (half + margin)  # A reply may be huge, so only what could be shown is decoded.
    unread = max(len(text) - 2 * reach, 0)
    pieces = (text[:reach], text[-reach:]) if unread else (text,)
    whole = "".join(p if isinstance(p, str) else p.decode(errors="surrogateescape") for p in pieces)
    if len(whole) + unread <= limit + _WORTH_CUTTING:
        short = masked(whole)
    else:
        start, end = _masked_start(whole, half)
        resume = max(len(whole) - half, end)
        short = f"{start}...{resume - end + unread} more...{_masked_end(whole, resume)}"
    if isinstance(text, bytes):
        short = short.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return sanitize(short, None) if safe else short


def glimpse(value: object, limit: int = 80) -> str:
    """The start of a value's repr, safe to show, at a cost that does not grow with the value."""
    return sanitize(_Glimpse().repr(value), limit)


class _Glimpse(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlevel, self.maxother = 3, 200

    def repr_str(self, x: str, level: int) -> str:
        return repr(_masked_start(x, self.maxother)[0])


def numbered(number: int, name: str | None) -> str:
    """A number, with the name of what it counts to if that has one: "3 (tom.png)"."""
    return f"{number:,}" + (f" ({name})" if name and name != f"line {number}" else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def own_fault(error: BaseException) -> Reason:
    """An exception that nothing expected, in one line."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{frame.filename.rpartition('/')[2]}:{frame.lineno}"
    whose = "a fault in the harness, not in the server"
    return Reason("own-fault", f"{whose}: {type(error).__name__} at {where}", error)
