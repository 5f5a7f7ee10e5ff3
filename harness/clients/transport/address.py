"""Where a server is, how to verify it, and the headers that every request to it carries."""

import re
import ssl
from collections.abc import Callable, Mapping
from urllib.parse import parse_qsl, quote, urlsplit

from harness.clients.transport.secrets import hide_if_secret
from harness.errors import TargetError
from harness.target.access import Tls

_HEADER_NAME = re.compile(r"[a-z0-9_.-]+")
_HEADER_VALUE = re.compile(r"([!-~]([ -~]*[!-~])?)?")
_AUTHORITY = re.compile(r"([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d+)?", re.ASCII)


class Address:
    def __init__(
        self,
        whole_url: str,
        name: str,
        *,
        tls: Tls | None = None,
        authority: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """`name` is what messages call it. The names of `headers` are in lower case."""
        url = urlsplit(whole_url)
        self.name, self.tls, self._headers = name, tls or Tls(), dict(headers or {})
        host_header = self._headers.pop("host", None)
        self.token_headers: Callable[[], dict[str, str]] | None = None
        self.secure = url.scheme.endswith("s")
        self.host = url.hostname or ""
        self.port = url.port or (443 if self.secure else 80)
        self.origin = f"{url.scheme}://{url.netloc}"
        self.authority = authority or host_header or url.netloc
        if not _AUTHORITY.fullmatch(self.authority):
            raise TargetError(
                f"{self.authority!r} cannot be a host's name; write `url` and `authority` "
                "in ASCII, and `authority` like models.example.com"
            )
        self.server_name = urlsplit(f"//{self.authority}").hostname or self.host
        self.path = quote(url.path, safe="/%:@!$&'()*+,;=")
        self.prefix = self.path.rstrip("/")
        self.query = f"?{url.query}" if url.query else ""
        self.whole_route = (self.path or "/") + self.query
        for name, value in (*parse_qsl(url.query), *self._headers.items()):
            hide_if_secret(name, value)
        for name, value in self._headers.items():
            if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
                raise TargetError(f"header {name!r} must be printable ASCII on one line")

    def headers(self) -> dict[str, str]:
        """To send with every request. They change when an OAuth token is renewed."""
        return self._headers | self.token_headers() if self.token_headers else self._headers

    def ssl_context(self) -> ssl.SSLContext:
        """A fresh context that verifies the server."""
        tls = self.tls
        for key, path in tls:
            if path and not path.is_file():
                raise TargetError(f"`tls.{key}` of {self.name}: there is no file {path}")
        problem = f"`tls.ca` must hold PEM certificates, but {tls.ca} does not"
        try:
            context = ssl.create_default_context(cafile=tls.ca)
            problem = "`tls.cert` and `tls.key` must be a matching PEM pair without a passphrase"
            if tls.cert:
                context.load_cert_chain(tls.cert, tls.key, password="")
        except OSError as error:
            raise TargetError(f"{self.name}: {problem} ({error.strerror})") from None
        return context
