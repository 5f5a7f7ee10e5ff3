"""An HTTP proxy. It forwards plain HTTP, and opens a tunnel by CONNECT for all else."""

import base64
import os
import re
import socket
from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

from harness._util.text import sanitize
from harness.clients.transport.secrets import hide

END_OF_HEAD = b"\r\n\r\n"
LONGEST_HEAD = 2**14
_VARIABLES = ("https_proxy", "http_proxy", "all_proxy", "grpc_proxy")
_SQUID_STOPPED = ("ERR_CONNECT_FAIL", "ERR_DNS_FAIL", "ERR_ACCESS_DENIED")
_TINYPROXY_STOPPED = ("Unable to connect", "Access denied", "Filtered")


class Proxy:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self.host, self.port = parts.hostname or "", parts.port or 80
        self.host_and_port = parts.netloc.rpartition("@")[2] + ("" if parts.port else ":80")
        self.user, self.password = unquote(parts.username or ""), unquote(parts.password or "")
        self.headers: dict[str, str] = {}
        if self.user:
            hide(self.password or self.user)
            login = base64.b64encode(f"{self.user}:{self.password}".encode()).decode()
            self.headers["proxy-authorization"] = f"Basic {hide(login)}"

    def tunnel_request(self, host_and_port: str) -> bytes:
        fields = "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
        return f"CONNECT {host_and_port} HTTP/1.1\r\nhost: {host_and_port}\r\n{fields}\r\n".encode()

    def open_tunnel(self, sock: socket.socket, host_and_port: str) -> None:
        """Returns once `sock`, which is connected to the proxy, leads to that host."""
        sock.sendall(self.tunnel_request(host_and_port))
        head = b""
        # A byte at a time, since an HTTP/2 server's first frame may follow at once.
        while not head.endswith(END_OF_HEAD) and len(head) < LONGEST_HEAD:
            if not (byte := sock.recv(1)):
                break
            head += byte
        require_tunnel(head)


def require_tunnel(head: bytes) -> None:
    """Raise OSError unless this answer to a CONNECT grants it."""
    if not (re.match(rb"HTTP/1\.[01] 2\d\d\b", head) and head.endswith(END_OF_HEAD)):
        answer = sanitize(head.partition(b"\r")[0], 80) or "nothing"
        raise OSError(0, f"the proxy answered {answer}")


def is_from_proxy(status: int, phrase: str, headers: Mapping[str, str]) -> bool:
    """Whether a reply says that the proxy did not pass the request on."""
    return (
        status == 407
        or headers.get("x-squid-error", "").startswith(_SQUID_STOPPED)
        or (headers.get("server", "").startswith("tinyproxy") and phrase in _TINYPROXY_STOPPED)
    )


def unread_variable_advice() -> str:
    """For a connection that failed without a proxy, where other programs would have used one."""
    name = next((n for v in _VARIABLES for n in (v, v.upper()) if os.environ.get(n)), None)
    return f"{name} is not read, so if this host needs a proxy, set `proxy`" if name else ""
