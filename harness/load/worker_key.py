"""The secret that a master and its workers share, and how it travels between processes."""

import os
import secrets

from harness.errors import HarnessError
from harness.reasons import Reason

VARIABLE = "HARNESS_WORKER_KEY"
_SHORTEST = 32
"""In characters. One recorded handshake lets an eavesdropper try guesses at leisure."""
_MAKE_ONE = (
    f"make one with `openssl rand -hex 32`, and set {VARIABLE} to it for the master and every "
    "worker"
)
_SAME_EVERYWHERE = f"give the master and every worker the same {VARIABLE}"

TURNED_AWAY = Reason(
    "worker-turned-away",
    "a process without this run's key was turned away",
    advice=_SAME_EVERYWHERE,
)
WRONG_KEY = Reason(
    "worker-key-wrong", "the master does not have this worker's key", advice=_SAME_EVERYWHERE
)
WRONG_KEY_STATUS = 77
"""What a worker of the generator exits with for that reason. It is EX_NOPERM."""

_given = ""


def withdraw_key() -> str:
    """The user's key, or "". It leaves the environment, so that no child command inherits it."""
    global _given
    _given = os.environ.pop(VARIABLE, _given).strip()
    return _given


def given_key() -> str:
    """The user's key, for a link to processes that we do not start."""
    if not (key := withdraw_key()):
        sentence = f"a master and its workers need a shared key, and {VARIABLE} is not set"
        raise HarnessError(Reason("worker-key-missing", sentence, advice=_MAKE_ONE))
    if len(key) < _SHORTEST:
        sentence = f"{VARIABLE} is too short to be safe, with fewer than {_SHORTEST} characters"
        raise HarnessError(Reason("worker-key-short", sentence, advice=_MAKE_ONE))
    return key


def fresh_key() -> str:
    return secrets.token_hex(32)


def environment_with(key: str) -> dict[str, str]:
    """For a process of the generator, and for no other child. Anyone can read a command line."""
    return os.environ | {VARIABLE: key}
