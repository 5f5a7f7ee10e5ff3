"""Finds the credentials in a call, and gives each the name of an environment variable."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from harness.clients.transport.secrets import SHORTEST_GUESSED_SECRET, hide, variable_holding
from harness.codecs.credentials import ISSUED, names_a_credential
from harness.init.address import Keys
from harness.target.base import with_values
from harness.target.outside import TAKE_VARIABLES, literal
from harness.target.root import Target

_NAMED_IN_A_HEADER = re.compile(
    r"auth(?!ority)|cookie|token|secret|pass|key|credential|session|sig"
)
_RANDOM = re.compile(r"(?=.*\d.*\d)(?=.*[A-Za-z])(\w+ )?[\w%+/=.~-]*[A-Za-z0-9]{12}[\w%+/=.~-]*")
_PUBLIC_HEADER = re.compile(
    r"user-agent|accept.*|content-.*|origin|host|.*(model|version|variant).*"
)


class Credentials:
    def __init__(self, prefix: str, variables: Mapping[str, str]) -> None:
        """New names start with `prefix`. `variables` are those that the command itself used."""
        self._prefix, self._used = prefix, variables
        self._values: dict[str, str] = {}
        self._origins: dict[str, str] = {}
        """For each variable that is not set yet, where its value is."""

    def is_one(self, name: str, value: str) -> bool:
        """Whether a field of the body or of the query holds a credential."""
        secret = (v for n, v in self._used.items() if _NAMED_IN_A_HEADER.search(n.lower()))
        known = (v for v in (*secret, *self._values.values()) if len(v) >= SHORTEST_GUESSED_SECRET)
        is_plain = names_a_credential(name) or ISSUED.fullmatch(value)
        return bool(value.strip() and (is_plain or any(each in value for each in known)))

    def name(self, value: str, hint: str, origin: str) -> str:
        """The variable for this value: one that holds it already, or else a new one."""
        value = value.strip()
        if len(value) >= SHORTEST_GUESSED_SECRET // 2:
            hide(value)
        known = (n for n, v in (self._values | dict(self._used)).items() if v.strip() == value)
        name = next(known, None)
        if not name and len(value) >= SHORTEST_GUESSED_SECRET:
            name = variable_holding(value)
        if not name:
            name = re.sub(r"[^A-Z0-9]+", "_", f"{self._prefix}_{hint}".upper()).strip("_")
            name = name if name[0].isalpha() else f"MODEL_{name}"
            while name in os.environ or name in self._values:
                name += "_2"
        self.keep(name, value, origin)
        return name

    def keep(self, name: str, value: str, origin: str) -> None:
        self._values[name] = value
        if os.environ.get(name, "").strip() != value:
            self._origins.setdefault(name, origin)

    def sort_headers(self, headers: Mapping[str, str]) -> Keys:
        """An endpoint's `headers` and `auth`."""
        plain, secret, auth = {}, {}, dict[str, Any]()
        for name, value in headers.items():
            scheme, _, token = value.partition(" ")
            if name == "authorization" and scheme.lower() == "bearer":
                auth["bearer_env"] = self.name(token, "token", "the bearer token")
            elif self._is_secret_header(name, value):
                for part in re.findall(rf"[^\s;,=]{{{SHORTEST_GUESSED_SECRET},}}", value):
                    hide(part)
                is_basic = name == "authorization" and scheme == "Basic"
                origin = f"the whole value of the header {name}"
                origin += ', which is "Basic " and then user:password in Base64' * is_basic
                secret[name] = self.name(value, name.removeprefix("x-"), origin)
            else:
                plain[name] = value
        return {"headers": plain, "auth": auth | ({"headers_env": secret} if secret else {})}

    def _is_secret_header(self, name: str, value: str) -> bool:
        if self.is_one(name, value) or _NAMED_IN_A_HEADER.search(name):
            return True
        is_unclear = _RANDOM.fullmatch(value) or value in self._used.values() or "?" in value
        return bool(is_unclear and not _PUBLIC_HEADER.fullmatch(name))

    def find_in_address(self, url: str) -> None:
        parts = urlsplit(url)
        for name, _, value in (each.partition("=") for each in parts.query.split("&")):
            name, value = (name, value) if value.strip("=") else ("", name)
            is_random = _RANDOM.fullmatch(value) and not _PUBLIC_HEADER.fullmatch(name.lower())
            if is_random or self.is_one(name, value):
                self.name(value, name or "key", f"the value of {name or 'the key'} in the query")
        for step in parts.path.split("/"):
            if self.is_one("", step):
                self.name(step, "key", "the key in the path")

    def find_in_proxy(self, proxy: str) -> str:
        """Returns the address with any `${NAME}` filled in."""
        if found := re.search(r"://[^:/@]*:(.+)@", proxy):
            password = os.path.expandvars(found[1])
            self.name(password, "proxy_password", "the proxy's password, percent-encoded")
            return proxy[: found.start(1)] + password + proxy[found.end(1) :]
        return proxy

    def find_in(self, value: Any, key: str = "") -> bool:
        """Whether a part of a body holds any."""
        if isinstance(value, dict):
            return sum(self.find_in(inner, name) for name, inner in value.items()) > 0
        if isinstance(value, list):
            return sum(self.find_in(inner, key) for inner in value) > 0
        if is_one := isinstance(value, str) and self.is_one(key, value):
            self.name(value, key or "key", f"the value of {key} in the body")
        return is_one

    def written(self, table: Keys) -> Keys:
        """The keys of a target with `${NAME}` in place of each credential."""
        names = {value: name for name, value in self._values.items()}
        longest_first = sorted(map(re.escape, names), key=len, reverse=True) or ["(?!)"]
        # A short one could occur by chance, so it counts only between the marks of an address.
        pattern = re.compile(rf"(?:^|(?<=[=:/?&]))(?:{'|'.join(longest_first)})(?=$|[&@/?])")

        def change(section: Any, key: str, field: Any, text: str) -> str:
            if key not in TAKE_VARIABLES:
                return text
            # An address keeps its host and its port, whatever they look like.
            head = re.match(r"(\w+://[^/@?]*(?=[/?]|$))?", text)
            start, text = head.end() if head else 0, literal(text)
            rest = pattern.sub(lambda found: f"${{{names[found[0]]}}}", text[start:])
            return text[:start] + rest

        return with_values(Target, table, change)

    def to_export(self) -> list[str]:
        return [f"First export {name}, with {origin}." for name, origin in self._origins.items()]

    @contextmanager
    def exported(self) -> Iterator[None]:
        """They are in the environment during this block, so that the trials can use them."""
        before = {name: os.environ.get(name) for name in self._origins}
        os.environ.update({name: self._values[name] for name in before})
        try:
            yield
        finally:
            for name, value in before.items():
                del os.environ[name]
                os.environ.update({} if value is None else {name: value})
