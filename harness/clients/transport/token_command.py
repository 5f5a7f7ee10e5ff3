"""Tokens that a command prints: bare, or as kubectl's `ExecCredential`."""

import base64
import json
import re
import shlex
import subprocess
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from harness.clients.transport.secrets import hide
from harness.clients.transport.tokens import ASSUMED_LIFE_S
from harness.errors import CallError

_DEADLINE_S = 60.0
_LONGEST_TOKEN = 2**14
_LAST_SECOND_S = 1.0


class TokenCommand:
    """Its arguments and its output may hold secrets, so messages name only the program."""

    key = "auth.bearer_command"

    def __init__(self, command: str, folder: Path | None) -> None:
        self._words, self._folder = shlex.split(command), folder
        self.name = self._words[0].partition("=")[0]  # `KEY=secret program` is a likely mistake.

    def grant(self) -> tuple[str, float]:
        began = time.time()
        token, expires_at = _read(self._output())
        if expires_at is None:
            return hide(token), ASSUMED_LIFE_S
        return hide(token), expires_at - began if expires_at - time.time() > _LAST_SECOND_S else 0

    def _output(self) -> bytes:
        try:
            done = subprocess.run(
                self._words,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                timeout=_DEADLINE_S,
            )
        except OSError as error:
            raise CallError.because(f"it cannot be run ({error.strerror})") from None
        except subprocess.TimeoutExpired:
            raise CallError.because(f"it did not end within {_DEADLINE_S:g} s") from None
        if done.returncode:
            raise CallError.because(
                f"it ended with status {done.returncode} (run it yourself to see why)"
            )
        return done.stdout


def _read(output: bytes) -> tuple[str, float | None]:
    """The token, and when it expires if that is known, in seconds since the epoch."""
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        token, stated = output.decode().strip().removeprefix("Bearer "), None
        if token.startswith("{"):
            credential = json.loads(token)["status"]
            token, stated = credential["token"], credential.get("expirationTimestamp")
        if re.fullmatch("[!-~]+", token) and len(token) <= _LONGEST_TOKEN:
            return token, datetime.fromisoformat(stated).timestamp() if stated else _jwt_exp(token)
    raise CallError.because("it printed neither one token nor an ExecCredential")


def _jwt_exp(token: str) -> float | None:
    with suppress(ValueError, KeyError, TypeError):
        _, claims, _ = token.split(".")
        return float(json.loads(base64.urlsafe_b64decode(claims + "=="))["exp"])
    return None
