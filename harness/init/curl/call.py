"""The HTTP call that a curl command's options describe."""

import base64
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote_plus

from harness._util.text import sanitize
from harness.clients.transport.secrets import hide
from harness.init.curl.words import UNRUN, ShellWords, mistake

MOST_BYTES = 16 * 2**20
"""Of a command, or of a file that it sends as text."""

_LONG = {
    "A": "user-agent",
    "b": "cookie",
    "d": "data",
    "e": "referer",
    "E": "cert",
    "F": "form",
    "H": "header",
    "T": "upload-file",
    "u": "user",
    "U": "proxy-user",
    "x": "proxy",
    "X": "request",
    "o": "output",
    "w": "write-out",
    "m": "max-time",
    "D": "dump-header",
    "c": "cookie-jar",
    "K": "config",
    "k": "insecure",
    "L": "location",
    "G": "get",
    "I": "head",
    "s": "silent",
    "S": "show-error",
    "v": "verbose",
    "i": "include",
    "f": "fail",
    "n": "netrc",
    "g": "globoff",
    "N": "no-buffer",
    "#": "progress-bar",
    "O": "remote-name",
    "r": "range",
}
_BODIES = ("data", "data-ascii", "data-raw", "data-binary", "data-urlencode", "json")
_SETTINGS = "url request user proxy proxy-user cacert cert key aws-sigv4 resolve upload-file"
_HEADERS = {"user-agent": "{}", "referer": "{}", "cookie": "{}", "oauth2-bearer": "Bearer {}"}
# These concern only what curl prints, or how long it waits.
_IDLE = (
    "silent show-error verbose include show-headers fail fail-with-body globoff no-buffer "
    "progress-bar no-progress-meter remote-name compressed http1.1 basic"
)
_IDLE_WITH_VALUE = (
    "output write-out max-time connect-timeout dump-header cookie-jar retry retry-delay "
    "retry-max-time trace trace-ascii stderr"
)
_OTHERS_WITH_VALUE = (
    "capath cert-type key-type pass ciphers limit-rate max-redirs noproxy proxy-header range "
    "tls-max pinnedpubkey interface keepalive-time expect100-timeout proxy-cacert"
)
# Without one of these, the call would go somewhere else, or as someone else.
_DECISIVE = (
    "get head config connect-to unix-socket abstract-unix-socket socks4 socks4a socks5 "
    "socks5-hostname preproxy digest ntlm negotiate netrc netrc-file variable next request-target"
)
_WITH_VALUE = {
    *_BODIES,
    *_HEADERS,
    *f"{_SETTINGS} {_IDLE_WITH_VALUE} {_OTHERS_WITH_VALUE}".split(),
    *("header", "form", "form-string", "url-query"),
}
_INSTEAD = {
    "insecure": "the server's certificate is always verified, so name its CA with --ca",
    "location": "redirects are not followed",
}


@dataclass
class CurlCall:
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    """The value of each option that is given once, by its long name."""
    body: bytes | None = None
    file: Path | None = None
    """The file that is the whole body."""
    form: dict[str, str | Path] = field(default_factory=dict)
    """The parts of a multipart body."""
    notes: list[str] = field(default_factory=list)
    """Sentences about what is not done as curl does it."""

    def sign_in(self, user: str) -> None:
        if ":" not in user:
            raise mistake("the user has no password", 'write it like -u "name:$PASSWORD"')
        hide(user.partition(":")[2] if len(user.partition(":")[2]) > 3 else user)
        pair = base64.b64encode(user.encode()).decode()
        self.headers.setdefault("authorization", f"Basic {pair}")


def read_call(words: ShellWords, folder: Path) -> CurlCall:
    """Files are looked for in the working folder, as curl does, and then in `folder`."""
    call, files = CurlCall(), _Files(words, folder)
    urls, pieces, query = [], [], []
    for option, value in _options(words.arguments):
        if UNRUN in value and option not in ("header", "oauth2-bearer"):
            raise never_run(f"--{option}")
        if option == "url":
            urls.append(re.sub(r"\\([\[\]{}])", r"\1", value))
        elif option in _BODIES:
            pieces.append(_piece(option, value, files, call))
        elif option == "header":
            lines = files.read(value[1:]).decode(errors="replace") if value[:1] == "@" else value
            for name, _, text in (line.partition(":") for line in lines.splitlines()):
                _add_header(call, name, text)
        elif option in _HEADERS and (option != "cookie" or "=" in value):
            name = "authorization" if option == "oauth2-bearer" else option
            _add_header(call, name, _HEADERS[option].format(value))
        elif option in ("form", "form-string"):
            name, _, part = value.partition("=")
            call.form[name] = _part(part, files) if option == "form" else part
        elif option == "url-query":
            query.append(_url_encoded(value))
        elif option in _SETTINGS.split():
            call.settings[option] = value
        elif option not in f"{_IDLE} {_IDLE_WITH_VALUE}".split():
            why = f": {_INSTEAD[option]}" if option in _INSTEAD else ""
            call.notes.append(f"curl's {_spelled(option)} is not honoured{why}.")
    if len(urls) != 1:
        advice = " ".join(call.notes) if urls else ""
        raise mistake(f"the command must have one address, and it has {len(urls)}", advice)
    call.url = urls[0] + "".join(
        ("&" if place or "?" in urls[0] else "?") + each for place, each in enumerate(query)
    )
    if upload := call.settings.get("upload-file"):
        call.file, pieces = files.path(upload), [files.read(upload)]
        call.url += call.file.name if call.file and call.url.endswith("/") else ""
    call.body = b"&".join(pieces) if pieces else None
    call.file = call.file if len(pieces) == 1 else None
    _finish(call)
    return call


def never_run(where: str) -> Exception:
    advice = "put its output in a variable; if it prints a bearer token, give --bearer-command"
    return mistake(f"{where} holds a command in `$(...)`, which is never run", advice)


def _finish(call: CurlCall) -> None:
    method = call.settings.get("request", "PUT" if "upload-file" in call.settings else "POST")
    if call.body is None and not call.form:
        raise mistake("the command sends no body", "give one that asks for a prediction")
    if method.upper() != "POST":
        if "request" in call.settings and "upload-file" not in call.settings:
            raise mistake(f"-X {sanitize(method, 20)} cannot be honoured, since rows go by POST")
        call.notes.append("curl's -T sends with PUT, and the harness sends with POST.")
    if (user := call.settings.get("user")) and "aws-sigv4" not in call.settings:
        call.sign_in(user)


def _options(arguments: list[str]) -> Iterator[tuple[str, str]]:
    """Each option by its long name, with its value. An address is the value of `url`."""
    waiting = arguments[::-1]
    while waiting:
        word = waiting.pop()
        if not word.startswith("-"):
            yield from [("url", word)] if word.strip() else []
            continue
        if word.startswith("--"):
            option, _, rest = word[2:].partition("=")
        else:
            option, rest = _LONG.get(word[1:2], word[1:2]), word[2:]
        if option in _DECISIVE.split():
            raise mistake(f"{_spelled(option)} cannot be honoured, and the call depends on it")
        if option not in _WITH_VALUE:
            waiting += [f"-{rest}"] if rest and not word.startswith("--") else []
            yield option, ""
        elif rest or waiting:
            yield option, rest or waiting.pop()
        else:
            raise mistake(f"{_spelled(option)} has no value")


def _spelled(option: str) -> str:
    return sanitize(f"--{option}" if len(option) > 1 else f"-{option}", 40)


def _add_header(call: CurlCall, name: str, value: str) -> None:
    name, value = name.strip().lower(), value.strip()
    if value and name == "cookie" and name in call.headers:
        call.headers[name] += f"; {value}"
    elif value:
        call.headers[name] = value


def _piece(option: str, value: str, files: "_Files", call: CurlCall) -> bytes:
    if option == "json":
        call.headers.setdefault("content-type", "application/json")
    if option == "data-urlencode":
        return _url_encoded(value).encode()
    if option == "data-raw" or not value.startswith("@"):
        return value.encode(errors="surrogateescape")
    call.file, content = files.path(value[1:]), files.read(value[1:])
    return content if option in ("data-binary", "json") else re.sub(rb"[\r\n]", b"", content)


def _url_encoded(value: str) -> str:
    name, sign, text = value.partition("=")
    return f"{name}={quote_plus(text)}".lstrip("=") if sign else quote_plus(value)


def _part(value: str, files: "_Files") -> str | Path:
    text = re.split(r";\s*(?:type|filename|headers|encoder)=", value)[0]
    if text[:1] not in ("@", "<"):
        return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text
    name = text[1:].strip('"')
    return files.read(name).decode(errors="replace") if text[0] == "<" else files.path(name) or ""


class _Files:
    def __init__(self, words: ShellWords, folder: Path) -> None:
        self._words, self._folder = words, folder

    def path(self, name: str) -> Path | None:
        """None for a here-document."""
        if name in ("-", "/dev/stdin"):
            if self._words.standard_input is not None:
                return None
            if not (name := self._words.input_file or ""):
                raise mistake("the body comes from a pipe", "save it, and write -d @FILE")
        path = Path(name).expanduser() if name.startswith("~/") else Path(name)
        return path if path.exists() or not (self._folder / path).exists() else self._folder / path

    def read(self, name: str) -> bytes:
        if (path := self.path(name)) is None:
            if UNRUN in (text := self._words.standard_input or ""):
                raise never_run("the here-document")
            return text.encode()
        if not path.is_file():
            raise mistake(
                f"the command sends the file {sanitize(str(path), 200)}, which is not there"
            )
        if path.stat().st_size > MOST_BYTES:
            raise mistake(f"{path} is larger than {MOST_BYTES // 2**20} MB")
        return path.read_bytes()
