"""A network namespace that has only loopback. As a program, it says why there can be none.

TensorFlow's workers listen on every interface, take no password, and have no setting for either.
"""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

_CLONE_NEWUSER = 0x10000000
_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1


def enter() -> None:
    """Move this process and its future children there, or raise OSError. Start no thread before."""
    if sys.platform != "linux":
        raise OSError("only Linux has network namespaces")
    try:
        _unshare(_CLONE_NEWNET)
    except PermissionError:
        # A user who is not root has the right inside a user namespace of their own.
        user, group = os.geteuid(), os.getegid()
        _unshare(_CLONE_NEWUSER | _CLONE_NEWNET)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def _unshare(flags: int) -> None:
    # Python has os.unshare only from 3.12 on.
    if ctypes.CDLL(None, use_errno=True).unshare(flags):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), "unshare")


if __name__ == "__main__":
    try:
        enter()
    except OSError as error:
        sys.exit(str(error))
