"""A real nginx on loopback, with files of its own, in front of any target."""

import os
import shutil
import subprocess
import time
import tomllib
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import tomli_w

from harness.reference import ports
from tests.support.pki import certificates

_FRAME = """
daemon off;
master_process off;
pid nginx.pid;
error_log error.log;
events {{ worker_connections 1000; }}
http {{
    access_log access.log;
    log_format connections '$connection $status';
    access_log connections.log connections;
    limit_req_zone $binary_remote_addr zone=callers:1m rate=20r/s;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    client_max_body_size 0;
    underscores_in_headers on;
    proxy_http_version 1.1;
    {servers}
}}
"""

API_KEY, TOKEN = "key-of-the-ingress-test", "token-of-the-ingress-test"


@contextmanager
def nginx(folder, servers):
    """Runs nginx with these `server` blocks. Relative paths and the logs are in `folder`."""
    program = shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    assert program, "these tests need nginx: apt-get install nginx"
    folder = Path(folder)
    (folder / "nginx.conf").write_text(_FRAME.format(servers=servers))
    command = [program, "-p", f"{folder}/", "-c", "nginx.conf", "-e", "error.log"]
    with subprocess.Popen(command) as process:
        try:
            deadline = time.monotonic() + 30
            while not (folder / "nginx.pid").exists():  # written once every port listens
                is_starting = process.poll() is None and time.monotonic() < deadline
                assert is_starting, (folder / "error.log").read_text()
                time.sleep(0.02)
            yield
        finally:
            process.kill()
            (folder / "nginx.pid").unlink(missing_ok=True)


@dataclass
class Gate:
    """What the ingress demands of each request."""

    tls: bool = False
    mutual: bool = False
    prefix: str = ""
    authority: str = ""
    headers: dict = field(default_factory=dict)
    """Routing headers, which the target file states. Without them, 404."""
    secrets: dict = field(default_factory=dict)
    """Headers that `auth` must produce. Without them, 401."""
    auth: dict | None = None
    """The `auth` table of each endpoint."""
    gateway: dict | None = None
    token_check: str = ""
    """A url that nginx asks whether a request's token is good."""
    directives: str = ""
    """Anything else for each `server` block."""


@contextmanager
def ingress(folder, target, gate, **keys):
    """Puts each of the target's endpoints behind `gate`, and yields a target file that passes it.

    The file keeps the model and its first data. `keys` add to it.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if gate.tls:
        certificates(folder, gate.authority)
    original = tomllib.loads(target.file.read_text())
    kept = ("model", "version", "outputs", "max_batch", "missing", "tags", "data")
    table = {"name": "ingress"} | {key: original[key] for key in kept if key in original}
    table["data"] = [
        data | {"file": str(target.file.parent / data["file"])} for data in table["data"][:1]
    ]
    with ExitStack() as stack:
        listening = [(endpoint, ports.reserve(stack)) for endpoint in target.endpoints]
        table["endpoints"] = [_endpoint(endpoint, port, gate) for endpoint, port in listening]
        (folder / "target.toml").write_text(tomli_w.dumps(table | keys))
        with nginx(folder, "".join(_server(e, port, gate) for e, port in listening)):
            yield folder / "target.toml"


def _endpoint(endpoint, port, gate):
    scheme = ("grpc" if endpoint.is_grpc else "http") + "s" * gate.tls
    route = urlsplit(endpoint.url).path or "/" * (endpoint.protocol == "dataframe")
    client = {"cert": "client.pem", "key": "client.key"} if gate.mutual else {}
    table = {
        "protocol": endpoint.protocol,
        "name": endpoint.name,
        "url": f"{scheme}://127.0.0.1:{port}{gate.prefix}{route}",
        "authority": gate.authority,
        "headers": gate.headers,
        "tls": gate.tls and {"ca": "ca.pem"} | client,
        "auth": gate.auth,
        "gateway": gate.gateway,
    }
    return {key: value for key, value in table.items() if value}


def _server(endpoint, port, gate):
    prefix, routing = gate.prefix, dict(gate.headers)
    if gate.gateway and endpoint.is_grpc:
        routing |= {"seldon": gate.gateway["deployment"], "namespace": gate.gateway["namespace"]}
    elif gate.gateway:
        prefix += "/seldon/{namespace}/{deployment}".format(**gate.gateway)
    options = " ssl" * gate.tls + " http2" * (endpoint.is_grpc or gate.tls)
    lines = [f"listen 127.0.0.1:{port}{options};", gate.directives]
    if gate.tls:
        lines += ["ssl_certificate server.pem; ssl_certificate_key server.key;"]
    if gate.mutual:
        lines += ["ssl_client_certificate ca.pem; ssl_verify_client on;"]
    if gate.authority:
        lines += [f'if ($host != "{gate.authority}") {{ return 404; }}']
    if gate.authority and gate.tls:
        lines += [f'if ($ssl_server_name != "{gate.authority}") {{ return 404; }}']
    for status, headers in ((404, routing), (401, gate.secrets)):
        for name, value in headers.items():
            lines += [f'if ($http_{name.replace("-", "_")} != "{value}") {{ return {status}; }}']
    upstream = urlsplit(endpoint.url).netloc
    inside = f"grpc_pass {upstream};" if endpoint.is_grpc else f"proxy_pass http://{upstream};"
    if gate.token_check:
        inside += " auth_request /token-check;"
        lines += [
            f"location = /token-check {{ internal; proxy_pass {gate.token_check};",
            'proxy_pass_request_body off; proxy_set_header Content-Length ""; }',
        ]
    strip = f"rewrite ^{prefix}(/.*)$ $1 break;" if prefix else ""
    lines += [f"location {prefix}/ {{ {strip} {inside} }}"]
    if prefix:
        lines += ["location / { return 404; }"]
    return "server {\n" + "\n".join(lines) + "\n}\n"
