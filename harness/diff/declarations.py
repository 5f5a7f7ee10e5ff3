"""What two target files declare differently, which breaks callers whatever the answers are."""

from collections.abc import Callable, Iterator

from harness.target import Target

# How to read a declaration, which is None where a target has none, and the note on a change.
_DECLARATIONS: list[tuple[Callable[[Target], str | None], str]] = [
    (
        lambda target: target.tracing and target.tracing.propagation,
        "OLD continues traces from the header `{old}` and NEW from `{new}`, so callers' traces "
        "break at NEW until they send `{new}`",
    ),
]


def changed_declarations(old: object, new: object) -> Iterator[str]:
    """A note for each thing that both sides declare, and differently. A recording declares none."""
    if isinstance(old, Target) and isinstance(new, Target):
        for read, note in _DECLARATIONS:
            before, after = read(old), read(new)
            if before and after and before != after:
                yield note.format(old=before, new=after)
