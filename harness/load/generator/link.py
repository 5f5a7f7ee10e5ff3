"""Authenticates and encrypts the link between Locust's master and its workers, with CURVE.

Both key pairs come from one secret. A worker talks only to the holder of the master's private key,
and the master admits only the holder of the workers'. See https://rfc.zeromq.org/spec/26/.
"""

import hashlib
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import gevent
import zmq
from locust.rpc.zmqrpc import BaseSocket
from zmq.utils import z85
from zmq.utils.monitor import recv_monitor_message

_REFUSED = zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL | zmq.EVENT_HANDSHAKE_FAILED_AUTH
_FAILED = _REFUSED | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
_MOST_HANG_UPS = 10
"""ZeroMQ tries several times a second, so a wrong key shows within about two seconds."""
_GREETING_WITHIN_S = 5.0


class KeyPair(NamedTuple):
    """In Z85, as ZeroMQ takes them."""

    public: bytes
    private: bytes


def key_pairs(key: str) -> tuple[KeyPair, KeyPair]:
    """The master's and the workers'. scrypt slows the guessing of a key that a person chose."""
    seed = hashlib.scrypt(os.fsencode(key), salt=b"harness worker link", n=2**14, r=8, p=1)
    master, worker = z85.encode(seed[:32]), z85.encode(seed[32:])
    return KeyPair(zmq.curve_public(master), master), KeyPair(zmq.curve_public(worker), worker)


def secure_link(
    key: Callable[[], str], *, on_stranger: Callable[[], object], on_wrong_key: Callable[[], object]
) -> None:
    """Secures each socket that Locust opens from now on, also after it resets a connection.

    `key` is called only if a socket is opened. A master calls `on_stranger` for the first
    connection that it turns away. A worker calls `on_wrong_key` if it cannot join its master.
    """
    open_plain: Callable[..., None] = BaseSocket.__init__

    def open_secure(self: Any, kind: int, *others: Any, **named: Any) -> None:
        master, worker = key_pairs(key())
        open_plain(self, kind, *others, **named)
        link = self.socket
        if kind == zmq.ROUTER:
            # Without a socket at this address, ZeroMQ admits all who know the master's public key.
            # It is kept on `self`, so that it stays open even if its greenlet dies.
            self.zap = link.context.socket(zmq.REP)
            self.zap.bind("inproc://zeromq.zap.01")
            gevent.spawn(_admit_only, worker.public, self.zap)
            link.curve_secretkey, link.curve_server = master.private, True
            gevent.spawn(_watch_workers, link.get_monitor_socket(_FAILED), on_stranger)
        else:
            link.curve_publickey, link.curve_secretkey = worker
            link.curve_serverkey = master.public
            events = link.get_monitor_socket(_FAILED | zmq.EVENT_HANDSHAKE_SUCCEEDED)
            gevent.spawn(_watch_master, link, events, on_wrong_key)

    # Locust has no hook between making a socket and binding or connecting it.
    BaseSocket.__init__ = open_secure  # type: ignore[method-assign,assignment]


def _admit_only(public: bytes, requests: Any) -> None:
    """Answers ZAP, https://rfc.zeromq.org/spec/27/. pyzmq's own answerer would block gevent."""
    credentials = [b"CURVE", z85.decode(public)]
    while True:
        version, number, _domain, _address, _identity, *shown = requests.recv_multipart()
        status = b"200" if shown == credentials else b"400"
        requests.send_multipart([version, number, status, b"", b"", b""])


def _watch_workers(failures: Any, on_stranger: Callable[[], object]) -> None:
    failures.recv_multipart()
    on_stranger()
    while True:  # ZeroMQ stops all its traffic once unread events fill their queue.
        failures.recv_multipart()


def _watch_master(link: Any, events: Any, on_wrong_key: Callable[[], object]) -> None:
    hang_ups = 0
    while (seen := recv_monitor_message(events))["event"] != zmq.EVENT_HANDSHAKE_SUCCEEDED:
        # A master with another key just hangs up, but so does a tunnel with no master behind it.
        hang_ups = hang_ups + 1 if _speaks_zeromq(seen["endpoint"].decode()) else 0
        if seen["event"] & _REFUSED or hang_ups >= _MOST_HANG_UPS:
            on_wrong_key()
    link.disable_monitor()
    events.close()


def _speaks_zeromq(endpoint: str) -> bool:
    host, _, port = endpoint.removeprefix("tcp://").rpartition(":")
    address = host.strip("[]"), int(port)
    with suppress(OSError), socket.create_connection(address, _GREETING_WITHIN_S) as peer:
        return peer.recv(1) == b"\xff"
    return False
