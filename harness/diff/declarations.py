"""What two sides declare differently, which breaks callers whatever the answers are."""

from collections.abc import Iterator

from harness.reasons import Reason
from harness.results.diff import Side
from harness.target import Target

_CHANGES = {
    "stream": "OLD streams in the dialect {old} and NEW in the dialect {new}, so callers who "
    "stream must change: the REST routes differ, and gRPC replies would be misread",
    "tracing": "OLD continues traces from the header `{old}` and NEW from `{new}`, so callers' "
    "traces break at NEW until they send `{new}`",
}


def declared_by(target: Target) -> dict[str, str]:
    """What `Side.declared` keeps of a target, so that a recording has it too."""
    declared: dict[str, str] = {}
    if target.stream:
        declared["stream"] = target.stream.dialect
    if target.tracing:
        declared["tracing"] = target.tracing.propagation
    return declared


def uncompared_streams(old: Side, new: Side) -> Iterator[Reason]:
    """A server may get its plain answers right and its streamed ones wrong."""
    if "stream" in new.declared and not new.streamed:
        how = "record it with --stream" if new.recording else "give --stream"
        advice = f"for its streamed ones, {how}"
        yield Reason("streams", "only NEW's plain answers were compared", advice=advice)


def changed_declarations(old: Side, new: Side) -> Iterator[Reason]:
    """A note for each thing that both sides declare, and differently."""
    for table, note in _CHANGES.items():
        before, after = old.declared.get(table), new.declared.get(table)
        if before and after and before != after:
            yield Reason(table, note.format(old=before, new=after))
