"""A real HAProxy and a real forward proxy, each on loopback with files of its own."""

import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

from harness._util.polling import wait_until
from harness.reference import ports


@contextmanager
def _running(program, options, file, settings):
    """`settings` gives the text of `file` for a port. Yields that port once it listens."""
    path = shutil.which(program, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    assert path, f"these tests need {program}; .ci/run installs it"
    with ExitStack() as stack:
        file.write_text(settings(port := ports.reserve(stack)))
        process = stack.enter_context(subprocess.Popen([path, *options, file]))
        stack.callback(process.kill)

        def listens():
            assert process.poll() is None
            with socket.socket() as trial:
                return trial.connect_ex(("127.0.0.1", port)) == 0

        assert wait_until(listens, 30)
        yield port


@contextmanager
def haproxy(folder, url, *directives):
    """Yields the url of an HAProxy in front of `url`."""

    def settings(port):
        timeouts = [f"timeout {kind} 30s" for kind in ("connect", "client", "server")]
        front = ["listen front", "mode http", f"bind 127.0.0.1:{port}", *timeouts, *directives]
        return "\n".join(["global", "maxconn 200", *front, f"server one {urlsplit(url).netloc}\n"])

    with _running("haproxy", ["-db", "-f"], folder / "haproxy.cfg", settings) as port:
        yield f"http://127.0.0.1:{port}{urlsplit(url).path}"


@contextmanager
def tinyproxy(folder, user, password):
    """Yields its host and port. Its log is `proxy.log`."""

    def settings(port):
        lines = [f"Port {port}", "Listen 127.0.0.1", "Timeout 60", f"BasicAuth {user} {password}"]
        return "\n".join([*lines, f'LogFile "{folder}/proxy.log"', "LogLevel Connect\n"])

    with _running("tinyproxy", ["-d", "-c"], folder / "tinyproxy.conf", settings) as port:
        yield f"127.0.0.1:{port}"
