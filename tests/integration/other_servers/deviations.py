"""What the two servers get wrong. The tests hold them to this, and the findings page lists it."""

from typing import NamedTuple


class Deviation(NamedTuple):
    server: str
    reason: str
    checks: tuple[str, ...] = ()
    """Those that fail or warn in a default run. Without any, a test of its own shows it."""


DEVIATIONS = [
    Deviation(
        "TorchServe",
        "V2 over REST has no model metadata and no model readiness.",
        ("v2.metadata.model", "v2.health.model_ready"),
    ),
    Deviation(
        "TorchServe",
        "Server metadata spells `extensions` as `extenstion`.",
        ("v2.metadata.server",),
    ),
    Deviation("TorchServe", "A failed metadata call has no `error`.", ("v2.metadata.error",)),
    Deviation(
        "TorchServe",
        "A reply names the model's version, but a request for that version gets 501.",
        ("v2.versions.reported",),
    ),
    Deviation("TorchServe", "A missing or expired token gets 400, not 401."),
    Deviation("llama.cpp", "A text of more than 512 tokens, or broken JSON, gets 500."),
    Deviation("llama.cpp", "What shares a batch changes a vector by more than float32 rounding."),
]
