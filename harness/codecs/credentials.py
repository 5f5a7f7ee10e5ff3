"""Tells which fields of a body hold a credential, by their names and by the form of a value."""

import re
from functools import lru_cache
from typing import Literal

from harness.codecs.fields import last_name

_SURELY = re.compile(
    r"(\w*_)?((api|access|secret|private|app|auth|license|subscription)_?key|client_?secret"
    r"|(access|o?auth|api|bearer|refresh|session|security|id|hf|jwt|[cx]srf)_?token"
    r"|pass(word|wd|phrase)|pwd|jwt)|auth|authorization|bearer|credentials?|(set_)?cookies?"
)
_PERHAPS = re.compile(
    r"(\w*_)?(\w*token|secret|credentials?|auth|authorization|sig|signature|bearer)|key"
)
ISSUED = re.compile(
    r"(sk|pk|rk|hf|ghp|xox\w|glpat)[-_][\w-]{16,}|eyJ[\w-]+\.[\w.-]+|AIza[\w-]{30,}"
)
"""The forms of well-known keys and tokens."""


@lru_cache(4096)
def names_a_credential(name: str) -> Literal["surely", "perhaps"] | None:
    """A model's input may be called `token`, `key` or `signature` too."""
    plain = last_name(name)
    return (
        "surely" if _SURELY.fullmatch(plain) else "perhaps" if _PERHAPS.fullmatch(plain) else None
    )
