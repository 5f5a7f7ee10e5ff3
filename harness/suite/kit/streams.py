"""Rules that hold for any streamed reply, whether its parts are lines or events."""

from collections.abc import Callable, Sequence

from harness.clients import Client
from harness.errors import ConnectionLost, Refused
from harness.suite.kit.context import Context
from harness.suite.kit.endings import Violation

# On a busy machine a short pause can go unseen, so a long one is tried before the check fails.
_PAUSES_S = (0.25, 2.0)


def require_not_held_back(
    ctx: Context[Client], arrivals: Callable[[float], Sequence[float]], part: str
) -> None:
    """`arrivals` has a probe make two parts with a pause of so many seconds between them, and
    returns how long after the request each one came."""
    for pause in _PAUSES_S:
        first, *_, last = arrivals(pause)
        if last < pause:
            raise Violation("the probe did not pause", expected=f"{pause} s", received=f"{last} s")
        if first < pause or last - first > pause / 2:
            ctx.note(pause_s=pause, gap_s=round(last - first, 3))
            return
    raise Violation(
        f"the first {part} was held back until the last was made; look for a proxy that buffers",
        expected=f"{part}s {pause:g} s apart",
        received=f"{part}s {last - first:.3f} s apart",
    )


def require_failure_shows(
    ctx: Context[Client], good: Callable[[], object], failing: Callable[[], object], sign: str
) -> Refused | ConnectionLost:
    """How the `failing` stream ended. A `good` one goes before and after it.

    `failing` returns what it read if the stream ended well, and `sign` is what it should have held.
    """
    good()
    try:
        read = failing()
    except (Refused, ConnectionLost) as error:
        ctx.for_reference(good)
        return error
    raise Violation(
        "a stream that failed ended as if it were complete", expected=sign, received=read
    )
