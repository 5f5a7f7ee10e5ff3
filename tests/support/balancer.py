"""A layer-4 balancer on loopback, which deals connections out in turn."""

import itertools
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit


@contextmanager
def balancer(urls, host="127.0.0.1", port=0):
    """Yields the port at which the servers behind `urls` take turns."""
    turns = itertools.cycle(urlsplit(url).port for url in urls)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", next(turns))) as back:
                other = {self.request: back, back: self.request}
                for end in other:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while True:
                    for end in select.select(list(other), [], [])[0]:
                        if not (data := end.recv(2**16)):
                            return
                        other[end].sendall(data)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads, request_queue_size = True, 64

    with Server((host, port), Relay) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def aimed_at(target, host, port):
    endpoint = target.endpoints[0]
    url = f"{urlsplit(endpoint.url).scheme}://{host}:{port}"
    return target.model_copy(update={"endpoints": (endpoint.model_copy(update={"url": url}),)})
