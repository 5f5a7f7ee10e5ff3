"""What a check can need from a target. Without it, the check is `unsupported`."""

from functools import reduce
from typing import Any

from harness.suite.kit.context import BOTH_TRANSPORTS, DATA, DETERMINISTIC, Context, Need


def key(path: str) -> Need:
    """The key with this dotted path, such as `metrics.gauge`, is set and is not false or empty."""

    def value(ctx: Context[Any]) -> object:
        return reduce(
            lambda table, name: table and getattr(table, name), path.split("."), ctx.target
        )

    return Need(f"`{path}`", value, f"the target does not set `{path}`")


def encoding(*names: str) -> Need:
    """The endpoint's `encodings` hold at least one of these."""
    wanted = " or ".join(f"`{name}`" for name in names)
    return Need(f"the encoding {wanted}", lambda ctx: set(names) & set(ctx.endpoint.encodings))


def _not_disclaimed(name: str) -> Need:
    return Need(f"`{name}`", key(name).holds, f"the target says {name} = false")


data, deterministic, both_transports = DATA, DETERMINISTIC, BOTH_TRANSPORTS
batch_axis = _not_disclaimed("batch_axis")
rowwise = _not_disclaimed("rowwise")
named_columns = _not_disclaimed("named_columns")
plain_call = Need(
    "a call that does not stream",
    lambda ctx: not ctx.target.streams,
    "the target says that the model only streams",
)
request_tags = Need(
    "request tags", lambda ctx: ctx.endpoint.traits.takes_tags, "a request has no place for tags"
)
