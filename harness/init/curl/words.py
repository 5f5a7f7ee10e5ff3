"""Splits the text of a curl command into words as its shell would, but runs nothing."""

import codecs
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from harness.errors import HarnessError
from harness.reasons import Reason

UNRUN = "\0"
"""Stands in a word for `$(...)`. A real argument cannot hold this character."""

_CURL = re.compile(r"(?i)(.*[/\\])?curl(\.exe)?")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_VARIABLE = r"\$(?P<name>[A-Za-z_]\w*)|\$\{(?P<braced>[A-Za-z_]\w*)(?::?-(?P<default>[^}]*))?\}"
_SUBSTITUTION = r"(?P<run>\$\((?:[^()]|\([^()]*\))*+\)|`[^`]*+`)"
_IN_QUOTES = re.compile(rf"\\(?P<escaped>[\\$`\"\n])|{_VARIABLE}|{_SUBSTITUTION}")
_PIECE = re.compile(
    r"(?P<space>[ \t\xa0]+)|(?P<joint>\\[ \t]*\n)|(?P<end>[\n;|&])"
    r"|<<-?[ \t]*(?P<quote>['\"]?)(?P<until>\w+)(?P=quote)|(?P<redirect>\d?>>?&?|<)"
    r"|'(?P<single>[^']*+)'|\$'(?P<ansi>(?:[^'\\]++|\\.)*+)'"
    r'|"(?P<double>(?:[^"\\$]++|\\.|\$\((?:[^()]|\([^()]*\))*+\)|\$)*+)"'
    rf"|\\(?P<escaped>.)|{_VARIABLE}|{_SUBSTITUTION}|(?P<plain>[^\s'\"\\$`;|&<>]+|[^'\"])",
    re.DOTALL,
)
_ANSI_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[0-7]{1,3}|.)")
_ANSI_LETTERS = dict(zip("abefnrtv\\'\"?", "\a\b\x1b\f\n\r\t\v\\'\"?", strict=True))
_WINDOWS = re.compile(r'(?m)\s\^$|\s\^"|%[A-Z_]{3,}%')


@dataclass
class ShellWords:
    arguments: list[str] = field(default_factory=list)
    """Those that follow `curl`."""
    variables: dict[str, str] = field(default_factory=dict)
    """The value of each variable that was filled in."""
    standard_input: str | None = None
    """A here-document."""
    input_file: str | None = None


def mistake(sentence: str, advice: str = "") -> HarnessError:
    """It never quotes the command, which may hold a secret."""
    return HarnessError(Reason("bad-curl", f"--curl: {sentence}", advice=advice))


def split(text: str, environment: Mapping[str, str]) -> ShellWords:
    text = text.replace("\r\n", "\n").replace(UNRUN, "")
    text = re.sub(r"(?m)^```\w*$", "", text)
    text = re.sub(r"\s`\n", " ", text)  # PowerShell continues a line so.
    shell = _Shell(environment)
    is_cmd = _WINDOWS.search(re.sub(r"(?s)(?<=\s)\$?'.*'", "", text))
    for command in shell.windows(text) if is_cmd else shell.commands(text):
        while command and (command[0] in ("$", "export", "set", "env") or shell.assign(command[0])):
            del command[0]
        if command and _CURL.fullmatch(command[0]):
            shell.words.arguments = command[1:]
            if shell.unset:
                raise mistake(f"the command uses ${shell.unset[0]}, which is not set", "export it")
            return shell.words
        shell.unset.clear()
    raise mistake("there is no curl command in it")


class _Shell:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.words, self._environment = ShellWords(), dict(environment)
        self.unset: list[str] = []

    def assign(self, word: str) -> bool:
        if found := _ASSIGNMENT.fullmatch(word):
            self._environment[found[1]] = found[2]
        return bool(found)

    def _value(self, name: str, default: str | None = None) -> str:
        if value := self._environment.get(name):
            self.words.variables[name] = value
        elif default is None:
            self.unset.append(name)
        return value or default or ""

    def _expanded(self, piece: re.Match[str]) -> str:
        if piece["escaped"] is not None:
            return piece["escaped"].strip("\n")
        if piece["run"]:
            return UNRUN
        return self._value(piece["name"] or piece["braced"], piece["default"])

    def commands(self, text: str) -> Iterator[list[str]]:
        """The words of each simple command in a bash script."""
        command: list[str] = []
        word: str | None = None
        at, redirect, text = 0, "", text + "\n"
        while at < len(text):
            if word is None and text[at] == "#":
                at = text.index("\n", at)
            if not (piece := _PIECE.match(text, at)):
                raise mistake("a quote is not closed")
            at = piece.end()
            # An address that was pasted without quotes keeps its whole query.
            is_in_query = piece[0] == "&" and "?" in (word or "") and text[at].isalnum()
            if piece["space"] or piece["until"] or piece["redirect"] or piece["end"]:
                if is_in_query:
                    word = f"{word}&"
                    continue
                if word is not None:
                    command += [] if redirect else [word]
                    self.words.input_file = word if redirect == "<" else self.words.input_file
                    word, redirect = None, ""
                redirect = piece["redirect"] or redirect
            elif not piece["joint"]:
                word = (word or "") + self._text_of(piece)
            if piece["until"]:
                text = self._without_here_document(text, piece)
            if piece["end"]:
                yield command
                command, redirect = [], ""

    def _text_of(self, piece: re.Match[str]) -> str:
        if piece["ansi"] is not None:
            parts = _ANSI_ESCAPE.split(piece["ansi"])
            raw = (_unescaped(p) if n % 2 else _encoded(p) for n, p in enumerate(parts))
            # Chrome writes a character outside the first plane as two escapes.
            text = b"".join(raw).decode(errors="surrogatepass")
            return text.encode("utf-16", "surrogatepass").decode("utf-16")
        if piece["double"] is not None:
            return _IN_QUOTES.sub(self._expanded, piece["double"])
        literal = piece["plain"] or piece["single"]
        return self._expanded(piece) if literal is None else literal

    def _without_here_document(self, text: str, piece: re.Match[str]) -> str:
        body = re.compile(rf"(?s)(?<!\\)\n(.*?)\n[ \t]*{piece['until']}[ \t]*(?=\n)")
        if not (found := body.search(text, piece.end())):
            raise mistake("a here-document is not closed")

        def expanded(inner: re.Match[str]) -> str:
            return inner[0] if inner["escaped"] == '"' else self._expanded(inner)

        self.words.standard_input = (
            found[1] if piece["quote"] else _IN_QUOTES.sub(expanded, found[1])
        )
        return text[: found.start()] + text[found.end() :]

    def windows(self, text: str) -> Iterator[list[str]]:
        """The same for cmd.exe, which removes each `^` before a program splits its line."""
        for line in re.findall(r"(?s)(?:\^\n\n?|\^.|[^\n])+", text):
            line = re.sub(r"%([A-Za-z_]\w{2,})%", lambda found: self._value(found[1]), line)
            line = re.sub(r"(?s)\^\n(\n?)|\^(.)", lambda found: found[1] or found[2] or "", line)
            words = re.findall(r'(?s)(?:"(?:\\.|[^"\\])*+"|\\.|[^\s"])+', line)
            yield [re.sub(r'(\\*)"', _windows_quote, word) for word in words]


def _windows_quote(found: re.Match[str]) -> str:
    pairs, is_literal = divmod(len(found[1]), 2)
    return "\\" * pairs + '"' * is_literal


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _unescaped(escape: str) -> bytes:
    if len(escape) > 1 and escape[0] in "uU":
        return _encoded(codecs.decode(f"\\{escape}", "unicode_escape"))
    if len(escape) > 1 and escape[0] == "x":
        return bytes([int(escape[1:], 16)])
    if escape[0] in "01234567":
        return bytes([int(escape, 8) % 256])
    return _encoded(_ANSI_LETTERS.get(escape, f"\\{escape}"))
